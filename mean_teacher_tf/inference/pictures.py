"""The outputs for a whole picture, from a segmentation model's outputs for its tiles."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow as tf

from mean_teacher_tf.inference.model import Outputs
from mean_teacher_tf.tasks.tiling import Tiling


def stitched(
    tiling: Tiling, batches: Iterable[Outputs], sizes: Iterable[tuple[int, int]]
) -> Iterator[Outputs]:
    """A batch of one for each width and height. `batches` hold those pictures' tiles in turn."""
    tiles = (
        tile
        for each in batches
        for tile in zip(each.probabilities, each.unfamiliar, each.embeddings, strict=True)
    )
    return (_next_picture(tiling, tiles, *size) for size in sizes)


def _next_picture(tiling: Tiling, tiles: Iterator[tuple], width: int, height: int) -> Outputs:
    first, embeddings = next(tiles), []
    own = itertools.chain([first], tiles)

    def next_tile(top: tf.Tensor, left: tf.Tensor) -> tuple[np.ndarray, np.ndarray]:
        probabilities, unfamiliar, embedding = next(own)
        embeddings.append(embedding)
        return probabilities, unfamiliar

    whole = tiling.stitch(tf.constant([height, width]), len(first[0]), next_tile)
    mask, probabilities, unfamiliar = (part.numpy()[None] for part in whole)
    mean = np.mean(embeddings, axis=0, keepdims=True)
    return Outputs(probabilities, unfamiliar, np.log(probabilities + 1e-30), mean, mean, mask)
