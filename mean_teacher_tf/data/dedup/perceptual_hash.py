"""A perceptual hash: low DCT coefficients, which compression, scaling or a shift hardly change."""

import functools

import numpy as np

from mean_teacher_tf.base.hashing import digest

LUMA_FREQUENCIES, CHROMA_FREQUENCIES = 12, 4
MIN_AMPLITUDE = 0.05  # in levels of 255. A flatter image hashes to zeros, and matches nothing.


def _kept(limit: int) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the DCT coefficients to keep, and their frequencies. The mean is left out."""
    frequency = np.hypot(*np.indices((LUMA_FREQUENCIES, LUMA_FREQUENCIES)))
    mask = (frequency > 0) & (frequency < limit)
    return mask, frequency[mask]


_CHANNELS = [_kept(LUMA_FREQUENCIES), _kept(CHROMA_FREQUENCIES), _kept(CHROMA_FREQUENCIES)]
SIZE = sum(len(frequencies) for _, frequencies in _CHANNELS)
SIZE_WITH_DIGEST = 8 + SIZE


@functools.cache
def _cosines(side: int) -> np.ndarray:
    """The first rows of the DCT matrix. Frequencies that `side` pixels cannot show are zero."""
    k = np.arange(LUMA_FREQUENCIES)[:, None]
    cosines = np.cos(np.pi * k * (np.arange(side) + 0.5) / side) * np.where(k, 2**0.5, 1)
    return (cosines * (k < side) / side).astype(np.float32)


def of(images: np.ndarray) -> np.ndarray:
    """int8 [count, SIZE] for uint8 images [count, height, width, channels]."""
    count, height, width, channels = images.shape
    down = _cosines(height) @ images.reshape(count, height, width * channels).astype(np.float32)
    dct = _cosines(width) @ down.reshape(count, LUMA_FREQUENCIES, width, channels)
    brightness = dct.mean(-1)
    planes = brightness, dct[..., 0] - brightness, dct[..., -1] - brightness
    kept = [plane[:, mask] for plane, (mask, _) in zip(planes, _CHANNELS, strict=True)]
    coefficients = np.hstack(kept)
    # Low frequencies are the strongest, and all images of a class share them. Scaling by
    # frequency and taking the square root gives weight to the higher ones.
    evened = np.sqrt(np.abs(coefficients) * np.concatenate([each for _, each in _CHANNELS]))
    scale = 127 / evened.max(1, keepdims=True).clip(1e-6)
    has_detail = np.abs(coefficients).max(1, keepdims=True) >= MIN_AMPLITUDE
    return np.round(np.sign(coefficients) * evened * scale * has_detail).astype(np.int8)


def with_digest(image: np.ndarray) -> np.ndarray:
    """What the cache keeps in place of an image's pixels: their digest, and then this hash."""
    own_digest = np.array([digest(image.tobytes())], np.uint64)
    return np.concatenate([own_digest.view(np.int8), of(image[None])[0]])


def split_digests(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The digests and the perceptual hashes in rows from `with_digest`."""
    digests = np.ascontiguousarray(rows[:, :-SIZE]).view(np.uint64)[:, 0]
    return digests, rows[:, -SIZE:]
