"""Examples whose pixels are not kept: the cache holds only each image's hash and a thumbnail.

A frozen backbone looks at each image once, so decoding it again then costs less than storing it.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from mean_teacher_tf.base.hashing import digest
from mean_teacher_tf.data.examples import THUMBNAIL_SIDE, Rows, thumbnail

HASH_BYTES = 8


def row_shape(image_shape: tuple[int, ...]) -> tuple[int]:
    return (HASH_BYTES + THUMBNAIL_SIDE**2 * image_shape[-1],)


def of(images: Iterable[np.ndarray | None]) -> Iterator[np.ndarray | None]:
    """Each image's row for the cache."""
    for image in images:
        if image is None:
            yield None
        else:
            hash_bytes = np.array([digest(image.tobytes())], np.uint64).view(np.uint8)
            yield np.concatenate([hash_bytes, thumbnail(image).ravel()])


def unpack(previews: Rows) -> tuple[np.ndarray, Rows]:
    """The digests and the thumbnails in those rows."""
    rows = previews[:]
    digests = np.ascontiguousarray(rows[:, :HASH_BYTES]).view(np.uint64)[:, 0]
    channels = (rows.shape[1] - HASH_BYTES) // THUMBNAIL_SIDE**2
    thumbnails = rows[:, HASH_BYTES:].reshape(len(rows), THUMBNAIL_SIDE, THUMBNAIL_SIDE, channels)
    return digests, Rows.of(thumbnails)
