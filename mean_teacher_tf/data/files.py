"""Users' image files as Examples, decoded once into the cache."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import file_digest, file_key
from mean_teacher_tf.data import cache, depth, originals, parallel, pictures, previews
from mean_teacher_tf.data.examples import Examples, Problems
from mean_teacher_tf.data.frames import Frame
from mean_teacher_tf.data.legend import CLASSES, Legend
from mean_teacher_tf.data.originals import Original, Seen
from mean_teacher_tf.data.tables import Entry


def keys_of(paths: Iterable[str]) -> np.ndarray:
    """What the caches know these files by."""
    return np.array([file_key(path) for path in paths], np.uint64)


def in_order_of_bytes(examples: Examples) -> Examples:
    """Files in an order that their names, and the size at which they are read, cannot change."""

    def hash_files(todo: np.ndarray) -> Iterator[np.ndarray]:
        return (np.array(file_digest(path), np.uint64) for path in examples.names[todo])

    store = cache.Store("file-hashes", (1,), np.uint64)
    _, hashes = store.read(store.fill(keys_of(examples.names), hash_files, "Hashing"))
    return examples.take(np.argsort(hashes, kind="stable"))


def _survey(entries: Sequence[Entry]) -> np.ndarray:
    """For each file: the bits that it uses if it has 16, and whether it has further pages."""
    paths = np.array([entry.path for entry in entries if _may_be_deep(entry.path)], object)

    def look(path: str) -> np.ndarray:
        return np.array([pictures.bits_used(path), pictures.has_more_pages(path)], np.uint8)

    store = cache.Store("file-depths", (2,), np.uint8)
    keys = keys_of(paths)
    positions = store.fill(keys, lambda todo: parallel.in_order(look, paths[todo]), "Measuring")
    facts = np.zeros((len(entries), 2), np.uint8)
    facts[[_may_be_deep(entry.path) for entry in entries]] = store.read(positions)[0][:]
    return facts


def _may_be_deep(path: str) -> bool:
    return not path.lower().endswith((".jpg", ".jpeg", ".webp", ".heic"))


def bits_in_use(entries: Sequence[Entry]) -> int:
    """One range for all the 16-bit files of a set, so that a darker picture stays darker.

    A few files of a much wider range are of another kind, and do not darken all the others.
    """
    bits = _survey(entries)[:, 0]
    if not bits.any():
        return depth.FULL
    usual = np.quantile(bits[bits > 0], 0.75, method="higher")
    return int(bits[bits <= usual + 2].max())


def readable(entries: Sequence[Entry], frame: Frame) -> list[Entry]:
    """Those of the files that can be decoded, whose previews are then in the cache."""
    paths = [entry.path for entry in entries]
    _, positions = _cached(paths, keys_of(paths), frame, [], keep_pixels=False)
    return list(itertools.compress(entries, positions != cache.MISSING))


def _cached(
    paths: Sequence[str], keys: np.ndarray, frame: Frame, skipped: Problems, keep_pixels: bool
) -> tuple[cache.Store, np.ndarray]:
    """The store that holds these files' pixels or previews, and their positions in it."""

    def decode(todo: np.ndarray) -> Iterator[np.ndarray | None]:
        some = [paths[i] for i in todo]
        for path, result in zip(some, pictures.read_all(some, frame), strict=True):
            if isinstance(result, pictures.Unreadable):
                skipped.append((path, f"skipped: {result}"))
            yield None if isinstance(result, pictures.Unreadable) else result

    if keep_pixels:
        store = cache.Store(f"pixels-{frame.framing}-{frame.bits}", frame.shape, np.uint8)
        return store, store.fill(keys, decode, "Decoding")
    name = f"previews-{frame.framing}-{frame.bits}-{frame.shape[0]}x{frame.shape[2]}"
    store = cache.Store(name, previews.ROW_SHAPE, np.int8)
    return store, store.fill(keys, lambda todo: previews.of(decode(todo)), "Decoding")


def read(
    entries: Sequence[Entry],
    class_names: Sequence[str],
    frame: Frame,
    problems: Problems,
    keep_pixels: bool = True,
    legend: Legend = CLASSES,
) -> Examples:
    """Decode the files. One that cannot be read is left out and added to `problems`.

    The examples come in the order of their content, so names and locations decide nothing.
    Without `keep_pixels`, only previews are cached, and a file is decoded whenever it is needed.
    """
    paths = np.array([entry.path for entry in entries], object)
    labels = legend.numbers(entries, class_names)
    skipped: Problems = []
    keys = keys_of(paths)
    store, positions = _cached(list(paths), keys, frame, skipped, keep_pixels)
    good = positions != cache.MISSING
    if skipped and not good.any():
        raise UserError(f"No image could be read. The first, {skipped[0][0]}, was {skipped[0][1]}.")
    problems += skipped
    for path, (bits, more_pages) in zip(paths, _survey(entries).tolist(), strict=True):
        problems += [(path, remark) for remark in pictures.remarks(bits, more_pages, frame)]
    paths, keys, labels = paths[good], keys[good], labels[good]
    rows, digests = store.read(positions[good])
    signatures = None
    if not keep_pixels:
        digests, signatures = previews.unpack(rows)
    stored = originals.as_rows(
        len(paths), lambda i: Original(paths[i], frame, seen=Seen(keys[i], digests[i]))
    )
    images = rows if keep_pixels else originals.framed(stored, frame)
    examples = Examples.of(images, labels, digests, paths, signatures, originals=stored)
    return dataclasses.replace(examples, legend=legend).take(np.argsort(digests, kind="stable"))
