"""Pictures as they are stored, and the random crops that training takes straight from them."""

import functools
import io
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import parallel, pictures
from mean_teacher_tf.data.examples import Computed, Examples, Rows
from mean_teacher_tf.data.frames import Box, Frame

CROPS = 2  # the student's and the teacher's
WIDEST = 4 / 3  # of a crop's width over its height, and the reverse
ATTEMPTS = 10  # to draw a crop that fits into the picture
GREY = 128


@dataclass(frozen=True)
class Original:
    """One picture, of which nothing has been read yet."""

    name: str  # its path, unless `contents` gives its bytes
    frame: Frame
    contents: Callable[[], bytes] | None = None
    was_decoded: bool = False  # whether it is known to have been whole

    def read(self, boxes: pictures.Boxes | None = None) -> np.ndarray:
        """[parts, height, width, channels]: the framed picture, or the parts in `boxes`.

        One that was damaged from the start is grey: to mend it would make the run another one.
        """
        try:
            source = self.contents() if self.contents else self.name
            return pictures.read_parts(source, self.frame, boxes)
        except pictures.Unreadable as problem:
            is_the_disks_fault = getattr(problem.__cause__, "errno", None)
            if self.was_decoded or is_the_disks_fault:
                advice = "Put it back, and the same command carries on."
                raise UserError(f"{self.name} cannot be read: {problem}. {advice}") from None
            messages.warn_once(f"{self.name} is taken as a grey picture: {problem}.")
            return np.full((CROPS if boxes else 1, *self.frame.shape), GREY, np.uint8)


def as_rows(count: int, original: Callable[[int], Original]) -> Rows:
    return Rows.of(Computed((count,), np.dtype(object), lambda ids: map(original, ids.tolist())))


def of_files(paths: np.ndarray, frame: Frame, were_decoded: bool) -> Rows:
    return as_rows(len(paths), lambda i: Original(paths[i], frame, was_decoded=were_decoded))


def examples_of(
    originals: Rows, frame: Frame, labels: np.ndarray, digests: np.ndarray, names: np.ndarray
) -> Examples:
    """Examples that are decoded whenever they are needed, and never before."""

    def decode(ids: np.ndarray) -> list[np.ndarray]:
        return list(parallel.in_order(lambda original: original.read()[0], originals[ids]))

    images = Rows.of(Computed((len(originals), *frame.shape), np.dtype(np.uint8), decode))
    return Examples.of(images, labels, digests, names, originals=originals)


def of_pixels(images: Rows) -> Rows:
    """Stand-ins for originals, where only the framed pictures are at hand."""

    def encoded(position: int) -> bytes:
        file = io.BytesIO()
        Image.fromarray(images[position].squeeze()).save(file, "PPM")
        return file.getvalue()

    frame = Frame(images.shape[1:])
    return as_rows(len(images), lambda i: Original(str(i), frame, functools.partial(encoded, i)))


@dataclass(frozen=True)
class RandomCrops:
    """For each row of a batch, a random resized crop for the student and one for the teacher."""

    originals: Rows
    smallest: float  # share of the picture's area

    def read(self, ids: np.ndarray, seeds: list[list[int]]) -> np.ndarray:
        """uint8 [rows, 2, height, width, channels]. Each row's seed alone decides its crops."""
        originals = self.originals[ids]
        crops = np.empty((len(ids), CROPS, *originals[0].frame.shape), np.uint8)

        def fill(row: int) -> None:
            random = np.random.default_rng(seeds[row])
            # A model that sees pictures stretched to a square learns on crops stretched alike.
            is_stretched = originals[row].frame.framing == "stretch"

            def boxes(width: int, height: int) -> list[Box]:
                aspect = 1.0 if is_stretched else width / height
                return [random_box(aspect, self.smallest, random) for _ in range(CROPS)]

            crops[row] = originals[row].read(boxes)

        parallel.for_each(fill, range(len(ids)))
        return crops


def random_box(aspect: float, smallest: float, random: np.random.Generator) -> Box:
    """A part of a picture that is `aspect` times as wide as high, in shares of its sides.

    Its area is uniform from `smallest` to 1, and the logarithm of its proportions is uniform too.
    """
    for _ in range(ATTEMPTS):
        area, proportions = random.uniform(smallest, 1), WIDEST ** random.uniform(-1, 1)
        width = math.sqrt(area * proportions / aspect)
        height = area / width
        if width <= 1 and height <= 1:
            break
    else:  # as much of a long picture as the proportions allow
        width, height = min(1.0, WIDEST / aspect), min(1.0, WIDEST * aspect)
    left, top = random.uniform(0, 1 - width), random.uniform(0, 1 - height)
    return left, top, min(left + width, 1.0), min(top + height, 1.0)
