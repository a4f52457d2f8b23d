"""Image files as Examples, each decoded once into the disk cache."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from mean_teacher_tf.base import cache, parallel
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import file_digest, file_keys
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.dedup import perceptual_hash
from mean_teacher_tf.data.images import bit_depth, decode, originals
from mean_teacher_tf.data.images.originals import Original
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.problems import Problem, Problems
from mean_teacher_tf.data.records import Record


def read(
    records: Sequence[Record],
    store: LabelStore,
    preprocessing: Preprocessing,
    problems: Problems,
    cache_pixels: bool = True,
) -> Examples:
    """A file that cannot be read is left out and added to `problems`.

    The examples are sorted by digest, so that file names and locations affect no result. Without
    `cache_pixels`, only hashes are cached, and a file is decoded whenever it is needed. That is
    cheaper for a frozen backbone, which reads each image once.
    """
    paths, labels = np.array([record.path for record in records], object), store.ids(records)
    keys, skipped = file_keys(paths), Problems()
    cached, positions = _fill_cache(paths, keys, preprocessing, skipped, cache_pixels)
    good = positions != cache.MISSING
    if skipped and not good.any():
        path, _, reason = skipped[0]
        raise UserError(f"No image could be read. The first is {path}: {reason}.")
    problems += skipped
    for path, facts in zip(paths, _inspect(paths).tolist(), strict=True):
        problems += decode.decoding_problems(path, facts, preprocessing)
    paths, keys, labels = paths[good], keys[good], labels[good]
    (images, digests), hashes = cached.read(positions[good]), None
    if not cache_pixels:
        digests, hashes = perceptual_hash.split_digests(images[:])
    stored = originals.lazily(
        len(paths), lambda i: Original(paths[i], preprocessing, key=keys[i], digest=digests[i])
    )
    images = images if cache_pixels else originals.preprocessed(stored, preprocessing)
    examples = Examples.of(images, labels, digests, paths, store, hashes, stored)
    return examples.take(np.argsort(digests, kind="stable"))


def readable(paths: Sequence[str], preprocessing: Preprocessing) -> list[str]:
    """The files that can be decoded. Their hashes are then in the cache."""
    _, positions = _fill_cache(np.array(paths, object), file_keys(paths), preprocessing, [], False)
    return list(itertools.compress(paths, positions != cache.MISSING))


def _fill_cache(
    paths: np.ndarray,
    keys: np.ndarray,
    preprocessing: Preprocessing,
    skipped: Problems,
    cache_pixels: bool,
) -> tuple[cache.Store, np.ndarray]:
    """The store that holds these files' pixels or hashes, and their positions in it."""

    def compute(todo: np.ndarray) -> Iterator[np.ndarray | None]:
        images = decode.read_all(paths[todo], preprocessing)
        for path, image in zip(paths[todo], images, strict=True):
            if isinstance(image, decode.Unreadable):
                skipped.append(Problem(path, "skipped", str(image)))
                yield None
            else:
                yield image if cache_pixels else perceptual_hash.with_digest(image)

    side, _, channels = preprocessing.shape
    if cache_pixels:
        store = cache.Store(f"pixels-{preprocessing.cache_key}", preprocessing.shape, np.uint8)
    else:
        name = f"previews-{preprocessing.cache_key}-{side}x{channels}"
        store = cache.Store(name, (perceptual_hash.SIZE_WITH_DIGEST,), np.int8)
    return store, store.fill(keys, compute, "Decoding")


def sorted_by_file_hash(examples: Examples) -> Examples:
    """An order that depends neither on the files' names nor on --image_size."""

    def compute(todo: np.ndarray) -> Iterator[np.ndarray]:
        return (np.array(file_digest(path), np.uint64) for path in examples.names[todo])

    store = cache.Store("file-hashes", (1,), np.uint64)
    _, hashes = store.read(store.fill(file_keys(examples.names), compute, "Hashing"))
    return examples.take(np.argsort(hashes, kind="stable"))


def bits_in_use(paths: Sequence[str]) -> int:
    """One bit depth for all the 16-bit files of a data set, so that a darker image stays darker.

    A few files with a much wider range are outliers, and do not darken all the others.
    """
    bits = _inspect(np.array(paths, object))[:, 0]
    if not bits.any():
        return bit_depth.FULL
    usual = np.quantile(bits[bits > 0], 0.75, method="higher")
    return int(bits[bits <= usual + 2].max())


def _inspect(paths: np.ndarray) -> np.ndarray:
    """For each file: `decode.bits_used`, and the three answers of `decode.unused_parts`."""
    plain_suffixes = ".jpg", ".jpeg", ".webp", ".heic"
    which = np.array([not path.lower().endswith(plain_suffixes) for path in paths], bool)
    inspected, facts = paths[which], np.zeros((len(paths), 4), np.uint8)

    def inspect(i: int) -> np.ndarray:
        return np.array([decode.bits_used(inspected[i]), *decode.unused_parts(inspected[i])])

    store = cache.Store("file-depths", (4,), np.uint8)
    positions = store.fill(
        file_keys(inspected), lambda todo: parallel.in_order(inspect, todo), "Measuring"
    )
    facts[which] = store.read(positions)[0][:]
    return facts
