"""Examples whose pixels are not kept: the cache holds only each image's hash and signature.

A frozen backbone looks at each image once, so decoding it again then costs less than storing it.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from mean_teacher_tf.base.hashing import digest
from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.dedup import perceptual_hash

HASH_BYTES = 8
ROW_SHAPE = (HASH_BYTES + perceptual_hash.SIZE,)


def of(images: Iterable[np.ndarray | None]) -> Iterator[np.ndarray | None]:
    """Each image's row for the cache."""
    for image in images:
        if image is None:
            yield None
        else:
            hash_bytes = np.array([digest(image.tobytes())], np.uint64).view(np.int8)
            yield np.concatenate([hash_bytes, perceptual_hash.of(image[None])[0]])


def unpack(previews: LazyArray) -> tuple[np.ndarray, LazyArray]:
    """The digests and the signatures in those rows."""
    rows = previews[:]
    digests = np.ascontiguousarray(rows[:, :HASH_BYTES]).view(np.uint64)[:, 0]
    return digests, LazyArray.of(rows[:, HASH_BYTES:])
