"""Offsets for a segmentation model's logits, with which each class has its true area.

Class weights and coarse features both make small classes too fat, and areas are what users measure.
"""

import dataclasses
import math

import numpy as np

from mean_teacher_tf.base.lazy_array import cell_centres, evenly_spaced
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.inference.output import CalibratedOutput
from mean_teacher_tf.pipelines import tiles
from mean_teacher_tf.training.build import TrainingState

# The pixels that are counted lie on a grid in each tile.
MAX_TILES, MAX_SIDE, MAX_LOGITS = 100, 112, 2**24
ROUNDS = 40


def matched(state: TrainingState, train: Examples) -> TrainingState:
    """`state`, predicting with the offsets that fit its teacher to the masks of `train`."""
    if not state.config.algorithm.match_areas:
        return state
    labeled = tiles.labeled(train)
    labeled = labeled.take(evenly_spaced(len(labeled), MAX_TILES))
    state.float32_network.set_weights(state.model.teacher.get_weights())
    batches = state.pipeline.predict_inputs(state.inference, labeled)
    side = min(MAX_SIDE, math.isqrt(MAX_LOGITS // len(labeled) // len(state.task.classes)))
    logits = np.concatenate([_sampled(each.logits, side) for each in batches])
    masks = _sampled(labeled.values, side)
    output = CalibratedOutput(offsets=offsets(logits[masks >= 0], masks[masks >= 0]).tolist())
    return dataclasses.replace(state, inference=dataclasses.replace(state.inference, output=output))


def offsets(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """With these added, each class is the likeliest about as often as it is the label."""
    classes = logits.shape[1]
    wanted, found = np.bincount(labels, minlength=classes), np.zeros(classes, np.float32)
    for done in range(ROUNDS):
        areas = np.bincount((logits + found).argmax(1), minlength=classes)
        found += np.log((wanted + 1) / (areas + 1)).clip(-1, 1) / (1 + done / 8)
    return found


def _sampled(grids: np.ndarray, side: int) -> np.ndarray:
    centres = cell_centres(grids.shape[1], side)
    return grids[:, centres][:, :, centres]
