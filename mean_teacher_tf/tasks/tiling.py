"""Cutting a picture into overlapping tiles, and blending their predictions into one mask.

It is written in TensorFlow, so that the SavedModel runs the same code as `predict`.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from mean_teacher_tf.data.images.preprocessing import Box

MIN_OVERLAP = 6  # neighbours share at least this part of a tile: a sixth
MAX_ASPECT_RATIO = 32  # a thinner strip is stretched, or it would take any number of tiles
OVERVIEW_SIDE = 96
_MASK, _GRID = tf.TensorSpec([None, None], tf.uint8), tf.TensorSpec([None, None, None])

# One tile's probabilities [side, side, classes] and unfamiliar flag, given its top and its left.
PredictTile = Callable[[tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]


class Layout(NamedTuple):
    """Where a picture's tiles lie, in its own pixels."""

    tile: tf.Tensor  # the height and the width of each
    tops: tf.Tensor
    lefts: tf.Tensor


class Stitched(NamedTuple):
    mask: tf.Tensor  # uint8, at the picture's size
    probabilities: tf.Tensor  # on a coarse, square grid over the whole picture
    unfamiliar: tf.Tensor  # whether most tiles are


@dataclass(frozen=True)
class Tiling:
    tile_size: int | None  # in a picture's own pixels. With None, it is stretched into one tile.

    def layout(self, size: tf.Tensor) -> Layout:
        """For a picture of this height and width. A tile is no larger than its shorter side."""
        tile = size = tf.convert_to_tensor(size, tf.int32)
        if self.tile_size:
            fitting = tf.maximum(tf.reduce_min(size), tf.reduce_max(size) // MAX_ASPECT_RATIO)
            tile = tf.minimum(size, tf.minimum(self.tile_size, fitting))
        return Layout(tile, _starts(size[0], tile[0]), _starts(size[1], tile[1]))

    def boxes(self, width: int, height: int) -> list[Box]:
        """The tiles row by row, in fractions of the picture's sides."""
        return _boxes(self, width, height)

    def stitch(self, size: tf.Tensor, side: int, predict: PredictTile) -> Stitched:
        """`predict` is called row by row. Only one row of tiles is in memory at a time."""
        tile, tops, lefts = self.layout(size)
        rows, columns = (_in_cells(each, tile[i], side) for i, each in enumerate((tops, lefts)))
        overview = OVERVIEW_SIDE if self.tile_size else side

        def band(row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            def transposed_tile(column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                probabilities, unfamiliar = predict(tops[row], lefts[column])
                return _transposed(probabilities), tf.cast(unfamiliar, tf.int32)

            (whole,), flagged = _blend(columns, side, transposed_tile, lambda part, *_: [part])
            return _transposed(whole), flagged

        def reduced(part: tf.Tensor, begin: tf.Tensor, end: tf.Tensor) -> list[tf.Tensor]:
            top, bottom = (_scaled(each, size[0], rows[-1] + side) for each in (begin, end))
            mask = _upsampled_argmax(part, tf.stack([tf.maximum(bottom - top, 1), size[1]]))
            return [mask[: bottom - top], tf.image.resize(part, [end - begin, overview])]

        (mask, narrow), flagged = _blend(rows, side, band, reduced, (_MASK, _GRID))
        unfamiliar = 2 * flagged > tf.size(tops) * tf.size(lefts)
        return Stitched(mask, tf.image.resize(narrow, [overview, overview]), unfamiliar)


@functools.lru_cache(maxsize=256)
def _boxes(tiling: Tiling, width: int, height: int) -> list[Box]:
    layout = tiling.layout([height, width])
    (rows, columns), tops, lefts = (part.numpy().tolist() for part in layout)
    return [
        (left / width, top / height, (left + columns) / width, (top + rows) / height)
        for top in tops
        for left in lefts
    ]


def _starts(length: tf.Tensor, tile: tf.Tensor) -> tf.Tensor:
    """As few tiles as cover `length`, evenly spaced from one end to the other."""
    gaps = -((tile - length) // (tile - tile // MIN_OVERLAP))
    return _scaled(tf.range(gaps + 1), length - tile, tf.maximum(gaps, 1))


def _in_cells(starts: tf.Tensor, tile: tf.Tensor, side: int) -> tf.Tensor:
    """On the grid of the predictions, where tiles that would coincide are set one cell apart."""
    return tf.maximum(_scaled(starts, side, tile), tf.range(tf.size(starts)))


def _scaled(values: tf.Tensor, numerator: tf.Tensor, denominator: tf.Tensor) -> tf.Tensor:
    values, above, below = (tf.cast(each, tf.int64) for each in (values, numerator, denominator))
    return tf.cast((2 * values * above + below) // (2 * below), tf.int32)


def _transposed(grid: tf.Tensor) -> tf.Tensor:
    return tf.transpose(grid, [1, 0, 2])


def _blend(
    starts: tf.Tensor,
    side: int,
    piece: Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]],
    finish: Callable[[tf.Tensor, tf.Tensor, tf.Tensor], Sequence[tf.Tensor]],
    specs: Sequence[tf.TensorSpec] = (_GRID,),
) -> tuple[list[tf.Tensor], tf.Tensor]:
    """Join pieces that overlap along their first axis. Each weighs most at its middle.

    `piece(i)` gives its values and a count, and the counts are summed. What no later piece reaches
    goes through `finish`, with its range. Each of that function's results is concatenated.
    """
    count, ends = tf.size(starts), tf.concat([starts[1:], starts[-1:] + side], 0)
    places, centres = starts[:, None] + tf.range(side), tf.range(0.5, side)
    tents = tf.tile(tf.minimum(centres, side - centres)[None], [count, 1])
    weights = tents / tf.gather(tf.math.unsorted_segment_sum(tents, places, ends[-1]), places)

    def add(i: tf.Tensor, carried: tf.Tensor, total: tf.Tensor, results: list) -> tuple:
        values, counted = piece(i)
        values, done = carried + values * weights[i, :, None, None], ends[i] - starts[i]
        parts = finish(values[:done], starts[i], ends[i])
        results = [array.write(i, part) for array, part in zip(results, parts, strict=True)]
        return i + 1, tf.pad(values[done:], [[0, done], [0, 0], [0, 0]]), total + counted, results

    results = [
        tf.TensorArray(each.dtype, count, infer_shape=False, element_shape=each.shape)
        for each in specs
    ]
    scalar, unknown = tf.TensorShape([]), tf.TensorShape(None)
    shapes = scalar, _GRID.shape, scalar, [unknown] * len(specs)
    start = tf.constant(0), tf.zeros([1, 1, 1]), tf.constant(0), results
    *_, total, results = tf.while_loop(
        lambda i, *_: i < count, add, start, shapes, parallel_iterations=1
    )
    return [
        tf.ensure_shape(a.concat(), s.shape) for a, s in zip(results, specs, strict=True)
    ], total


@tf.function(
    input_signature=[_GRID, tf.TensorSpec([2], tf.int32)],
    autograph=False,
)
def _upsampled_argmax(probabilities: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """The likeliest class of each pixel, as uint8 [height, width].

    One class is enlarged at a time, so that memory does not grow with their number.
    """

    def with_class(label: tf.Tensor, best: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, ...]:
        plane = tf.image.resize(probabilities[:, :, label, None], size)[..., 0]
        mask = tf.where(plane > best, tf.cast(label, tf.uint8), mask)
        return label + 1, tf.maximum(best, plane), mask

    classes = tf.shape(probabilities)[2]
    start = 0, tf.zeros(size), tf.zeros(size, tf.uint8)
    return tf.while_loop(
        lambda label, *_: label < classes, with_class, start, parallel_iterations=1
    )[2]
