"""Users' image files as Examples, decoded once into the cache."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import digest, file_digest
from mean_teacher_tf.data import cache, listing, pictures
from mean_teacher_tf.data.examples import UNLABELED, Examples, Problems


def _key(path: str) -> int:
    """Changes whenever the file does, even if its modification time is put back."""
    try:
        stat = os.stat(path)
        state = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    except (OSError, ValueError):
        state = 0, 0, 0  # reading it will say what is wrong
    return digest(os.fsencode(path), repr(state).encode())


def in_order_of_bytes(examples: Examples) -> Examples:
    """Files in an order that their names, and the size at which they are read, cannot change."""

    def hash_files(todo: np.ndarray) -> Iterator[np.ndarray]:
        return (np.array(file_digest(path), np.uint64) for path in examples.names[todo])

    store = cache.Store("file-hashes", (1,), np.uint64)
    keys = np.array([_key(path) for path in examples.names], np.uint64)
    _, hashes = store.read(store.fill(keys, hash_files, "Hashing"))
    return examples.take(np.argsort(hashes, kind="stable"))


def label_ids(entries: Sequence[listing.Entry], classes: Sequence[str]) -> np.ndarray:
    ids = {listing.class_key(name): i for i, name in enumerate(classes)} | {"": UNLABELED}
    for path, label in entries:
        if listing.class_key(label) not in ids:
            raise UserError(f"{path} has the class {label!r}, which is not among those trained on.")
    return np.array([ids[listing.class_key(label)] for _, label in entries], np.int32)


def read(
    entries: Sequence[listing.Entry],
    classes: Sequence[str],
    shape: tuple[int, ...],
    problems: Problems,
) -> Examples:
    """Decode the files. One that cannot be read is left out and added to `problems`.

    The examples come in the order of their content, so names and locations decide nothing.
    """
    paths = np.array([path for path, _ in entries], object)
    labels = label_ids(entries, classes)
    skipped: Problems = []

    def decode(todo: np.ndarray) -> Iterator[np.ndarray | None]:
        for path, result in zip(paths[todo], pictures.read_all(paths[todo], shape), strict=True):
            if isinstance(result, pictures.Unreadable):
                skipped.append((path, f"skipped: {result}"))
            yield None if isinstance(result, pictures.Unreadable) else result

    store = cache.Store("pixels", shape, np.uint8)
    positions = store.fill(np.array([_key(path) for path in paths], np.uint64), decode, "Decoding")
    good = positions != cache.MISSING
    if skipped and not good.any():
        raise UserError(f"No image could be read. The first, {skipped[0][0]}, was {skipped[0][1]}.")
    problems += skipped
    images, digests = store.read(positions[good])
    examples = Examples(images, labels[good], digests, paths[good])
    return examples.take(np.argsort(digests, kind="stable"))
