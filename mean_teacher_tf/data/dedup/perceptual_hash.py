"""A picture's signature: a short vector that saving again, scaling or a shake hardly changes."""

import functools

import numpy as np

from mean_teacher_tf.base.hashing import digest

# How many half waves across the picture are kept, of its brightness and of its colour.
BRIGHTNESS_WAVES, COLOUR_WAVES = 12, 4
FAINTEST = 0.05  # in levels of 255. A picture with no stronger wave is flat, and like no other.


def _kept(waves: int) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the waves to keep, and their frequencies. The mean is not among them."""
    frequency = np.hypot(*np.indices((BRIGHTNESS_WAVES, BRIGHTNESS_WAVES)))
    mask = (frequency > 0) & (frequency < waves)
    return mask, frequency[mask]


_CHANNELS = [_kept(BRIGHTNESS_WAVES), _kept(COLOUR_WAVES), _kept(COLOUR_WAVES)]
SIZE = sum(len(frequencies) for _, frequencies in _CHANNELS)
SIZE_WITH_DIGEST = 8 + SIZE


@functools.cache
def _cosines(side: int) -> np.ndarray:
    """The first rows of a discrete cosine transform, as far as `side` pixels can show them."""
    waves = np.arange(BRIGHTNESS_WAVES)[:, None]
    cosines = np.cos(np.pi * waves * (np.arange(side) + 0.5) / side) * np.where(waves, 2**0.5, 1)
    return (cosines * (waves < side) / side).astype(np.float32)


def of(images: np.ndarray) -> np.ndarray:
    """int8 [count, SIZE] for uint8 images [count, height, width, channels]."""
    count, height, width, channels = images.shape
    down = _cosines(height) @ images.reshape(count, height, width * channels).astype(np.float32)
    waves = _cosines(width) @ down.reshape(count, BRIGHTNESS_WAVES, width, channels)
    brightness = waves.mean(-1)
    planes = brightness, waves[..., 0] - brightness, waves[..., -1] - brightness
    kept = [plane[:, mask] for plane, (mask, _) in zip(planes, _CHANNELS, strict=True)]
    strengths = np.hstack(kept)
    # Coarse waves are the strongest, and pictures of one kind share them. Scaling by frequency
    # and taking the root lets the finer ones count, in which such pictures differ.
    evened = np.sqrt(np.abs(strengths) * np.concatenate([each for _, each in _CHANNELS]))
    scale = 127 / evened.max(1, keepdims=True).clip(1e-6)
    has_detail = np.abs(strengths).max(1, keepdims=True) >= FAINTEST
    return np.round(np.sign(strengths) * evened * scale * has_detail).astype(np.int8)


def with_digest(image: np.ndarray) -> np.ndarray:
    """What the cache keeps in place of an image's pixels: their digest, and then this hash."""
    return np.concatenate(
        [np.array([digest(image.tobytes())], np.uint64).view(np.int8), of(image[None])[0]]
    )


def split_digests(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The digests and the perceptual hashes in rows from `with_digest`."""
    digests = np.ascontiguousarray(rows[:, :-SIZE]).view(np.uint64)[:, 0]
    return digests, rows[:, -SIZE:]
