"""Users' image files as Examples, decoded once into the cache."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mean_teacher_tf.base import cache, parallel
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import file_digest, file_key
from mean_teacher_tf.data.dataset import Examples, Problems
from mean_teacher_tf.data.dedup import fingerprints
from mean_teacher_tf.data.images import bit_depth, decode, originals
from mean_teacher_tf.data.images.originals import Original, Seen
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.store import CLASSES, LabelStore
from mean_teacher_tf.data.records import Record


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


def _survey(records: Sequence[Record]) -> np.ndarray:
    """For each file: the bits that it uses if it has 16, and whether it has further pages."""
    paths = np.array([record.path for record in records if _may_be_deep(record.path)], object)

    def look(path: str) -> np.ndarray:
        return np.array([decode.bits_used(path), decode.has_more_pages(path)], np.uint8)

    store = cache.Store("file-depths", (2,), np.uint8)
    keys = keys_of(paths)
    positions = store.fill(keys, lambda todo: parallel.in_order(look, paths[todo]), "Measuring")
    facts = np.zeros((len(records), 2), np.uint8)
    facts[[_may_be_deep(record.path) for record in records]] = store.read(positions)[0][:]
    return facts


def _may_be_deep(path: str) -> bool:
    return not path.lower().endswith((".jpg", ".jpeg", ".webp", ".heic"))


def bits_in_use(records: Sequence[Record]) -> int:
    """One range for all the 16-bit files of a set, so that a darker picture stays darker.

    A few files of a much wider range are of another kind, and do not darken all the others.
    """
    bits = _survey(records)[:, 0]
    if not bits.any():
        return bit_depth.FULL
    usual = np.quantile(bits[bits > 0], 0.75, method="higher")
    return int(bits[bits <= usual + 2].max())


def readable(records: Sequence[Record], preprocessing: Preprocessing) -> list[Record]:
    """Those of the files that can be decoded, whose previews are then in the cache."""
    paths = [record.path for record in records]
    _, positions = _cached(paths, keys_of(paths), preprocessing, [], keep_pixels=False)
    return list(itertools.compress(records, positions != cache.MISSING))


def _cached(
    paths: Sequence[str],
    keys: np.ndarray,
    preprocessing: Preprocessing,
    skipped: Problems,
    keep_pixels: bool,
) -> tuple[cache.Store, np.ndarray]:
    """The store that holds these files' pixels or previews, and their positions in it."""

    def decode_missing(todo: np.ndarray) -> Iterator[np.ndarray | None]:
        some = [paths[i] for i in todo]
        for path, result in zip(some, decode.read_all(some, preprocessing), strict=True):
            if isinstance(result, decode.Unreadable):
                skipped.append((path, f"skipped: {result}"))
            yield None if isinstance(result, decode.Unreadable) else result

    if keep_pixels:
        store = cache.Store(
            f"pixels-{preprocessing.framing}-{preprocessing.bits}", preprocessing.shape, np.uint8
        )
        return store, store.fill(keys, decode_missing, "Decoding")
    name = f"previews-{preprocessing.framing}-{preprocessing.bits}-{preprocessing.shape[0]}x{preprocessing.shape[2]}"
    store = cache.Store(name, fingerprints.ROW_SHAPE, np.int8)
    return store, store.fill(keys, lambda todo: fingerprints.of(decode_missing(todo)), "Decoding")


def read(
    records: Sequence[Record],
    classes: Sequence[str],
    preprocessing: Preprocessing,
    problems: Problems,
    keep_pixels: bool = True,
    label_store: LabelStore = CLASSES,
) -> Examples:
    """Decode the files. One that cannot be read is left out and added to `problems`.

    The examples come in the order of their content, so names and locations decide nothing.
    Without `keep_pixels`, only previews are cached, and a file is decoded whenever it is needed.
    """
    paths = np.array([record.path for record in records], object)
    labels = label_store.numbers(records, classes)
    skipped: Problems = []
    keys = keys_of(paths)
    store, positions = _cached(list(paths), keys, preprocessing, skipped, keep_pixels)
    good = positions != cache.MISSING
    if skipped and not good.any():
        raise UserError(f"No image could be read. The first, {skipped[0][0]}, was {skipped[0][1]}.")
    problems += skipped
    for path, (bits, more_pages) in zip(paths, _survey(records).tolist(), strict=True):
        problems += [(path, remark) for remark in decode.remarks(bits, more_pages, preprocessing)]
    paths, keys, labels = paths[good], keys[good], labels[good]
    rows, digests = store.read(positions[good])
    signatures = None
    if not keep_pixels:
        digests, signatures = fingerprints.unpack(rows)
    stored = originals.as_rows(
        len(paths), lambda i: Original(paths[i], preprocessing, seen=Seen(keys[i], digests[i]))
    )
    images = rows if keep_pixels else originals.framed(stored, preprocessing)
    examples = Examples.of(images, labels, digests, paths, signatures, originals=stored)
    return dataclasses.replace(examples, label_store=label_store).take(
        np.argsort(digests, kind="stable")
    )
