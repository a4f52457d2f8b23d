"""Images as they are stored, and the random crops that training takes straight from them."""

import functools
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mean_teacher_tf.augment.crop import RandomCrop
from mean_teacher_tf.base import messages, parallel
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import digest, file_key
from mean_teacher_tf.base.lazy_array import LazyArray, OnDemand
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.data.images.preprocessing import Box, Preprocessing

CROPS = 2  # the student's and the teacher's
GREY = 128
PUT_IT_BACK = "Put it back, and the same command carries on."


@dataclass(frozen=True)
class Original:
    """One image, of which nothing has been read yet."""

    name: str  # its path, unless `contents` gives its bytes
    preprocessing: Preprocessing
    contents: Callable[[], bytes] | None = None
    key: int | None = None  # its `file_key` when the run began, if it was decoded then
    digest: int | None = None  # and that of its preprocessed pixels

    def read(self, boxes: decode.Boxes | None = None) -> np.ndarray:
        """[regions, height, width, channels]: the preprocessed image, or the crops in `boxes`.

        A file that was damaged from the start reads as grey: repairing it would change the run.
        """
        try:
            source = self.contents() if self.contents else self.name
            parts = decode.read_regions(source, self.preprocessing, boxes)
            if self._has_changed():
                raise UserError(f"{self.name} has changed since the run began. {PUT_IT_BACK}")
            return parts
        except decode.Unreadable as problem:
            is_the_disks_fault = getattr(problem.__cause__, "errno", None)
            if self.key is not None or is_the_disks_fault:
                raise UserError(f"{self.name} cannot be read: {problem}. {PUT_IT_BACK}") from None
            messages.warn_once(f"{self.name} is replaced by a grey image: {problem}.")
            return np.full((CROPS if boxes else 1, *self.preprocessing.shape), GREY, np.uint8)

    def size(self) -> tuple[int, int]:
        """The width and height of its file, as it is seen."""
        try:
            return decode.upright_size(self.name)
        except decode.Unreadable as problem:
            raise UserError(f"{self.name} cannot be read: {problem}. {PUT_IT_BACK}") from None

    def _has_changed(self) -> bool:
        """A file that was only touched, or saved again with the same pixels, has not."""
        if self.key is None or file_key(self.name) == self.key:
            return False
        return digest(decode.read(self.name, self.preprocessing).tobytes()) != self.digest


def lazily(count: int, original: Callable[[int], Original]) -> LazyArray:
    rows = OnDemand((count,), np.dtype(object), lambda ids: map(original, ids.tolist()))
    return LazyArray.of(rows)


def of_files(paths: np.ndarray, preprocessing: Preprocessing) -> LazyArray:
    return lazily(len(paths), lambda i: Original(paths[i], preprocessing))


def preprocessed(originals: LazyArray, preprocessing: Preprocessing) -> LazyArray:
    """Their preprocessed images, which are decoded whenever they are needed and never before."""

    def decode(ids: np.ndarray) -> Iterator[np.ndarray]:
        return parallel.in_order(lambda original: original.read()[0], originals[ids])

    shape = len(originals), *preprocessing.shape
    return LazyArray.of(OnDemand(shape, np.dtype(np.uint8), decode))


def of_pixels(images: LazyArray) -> LazyArray:
    """Stand-ins for originals, where only the preprocessed images exist."""

    def encoded(position: int) -> bytes:
        file = io.BytesIO()
        Image.fromarray(images[position].squeeze()).save(file, "PPM")
        return file.getvalue()

    preprocessing = Preprocessing(images.shape[1:])
    return lazily(
        len(images), lambda i: Original(str(i), preprocessing, functools.partial(encoded, i))
    )


@dataclass(frozen=True)
class RandomCrops:
    """For each row of a batch, a random resized crop for the student and one for the teacher."""

    originals: LazyArray
    crop: RandomCrop

    def read(self, ids: np.ndarray, seeds: list[list[int]]) -> np.ndarray:
        """uint8 [rows, 2, height, width, channels]. Each row's seed alone decides its crops."""
        rows = zip(self.originals[ids], seeds, strict=True)
        return np.stack(list(parallel.in_order(lambda row: self._crops(*row), rows)))

    def _crops(self, original: Original, seed: list[int]) -> np.ndarray:
        random = np.random.default_rng(seed)

        def boxes(width: int, height: int) -> list[Box]:
            # A model that sees images stretched to a square learns on crops stretched alike.
            aspect = 1.0 if original.preprocessing.framing == "stretch" else width / height
            return [self.crop.box(random, aspect) for _ in range(CROPS)]

        return original.read(boxes)
