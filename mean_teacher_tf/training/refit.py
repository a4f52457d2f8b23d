"""Training a quick recipe again and again in memory, with one model that is traced once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import keras
import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.runs import checkpoints
from mean_teacher_tf.training import areas
from mean_teacher_tf.training.build import TrainingState, batches_of


def fit_again(state: TrainingState, train: Examples) -> None:
    """Train from the start on `train`, which has no more images than `state` was built for."""
    model, config = state.model, state.config
    for name, variable in checkpoints.variables_of(model).items():
        variable.assign(state.initial_variables[name])
    # Whatever was fitted to the earlier data has seen other labels, and is replaced.
    inputs = state.pipeline.prepare(train)
    state.inputs.standardize.set_weights(inputs.standardize.get_weights())
    view_layer = cast("keras.Layer", inputs.view.standardize)
    state.mirrored_standardize.set_weights(view_layer.get_weights())
    for network in (model.student, model.teacher):
        state.pipeline.initialize(network, inputs)
    if inputs.initial_targets is not None:
        model.method.start_from(inputs.initial_targets)
    state.fit_in_memory(batches_of(config.optimization, config.seed, inputs, train))


def cross_validate(state: TrainingState, folds: Sequence[Splits]) -> list[np.ndarray]:
    """The predictions on each fold's validation set. The model has its own weights again after."""
    progress, predictions = messages.Progress("Estimating", len(folds), "folds"), []
    with _restoring(state):
        for fold in folds:
            fit_again(state, fold.train)
            predictions.append(areas.matched(state, fold.train).predict(fold.validation))
            progress.advance()
    progress.close()
    return predictions


@contextmanager
def _restoring(state: TrainingState) -> Iterator[None]:
    variables = list(checkpoints.variables_of(state.model).values())
    variables += state.inputs.standardize.weights + state.mirrored_standardize.weights
    values = [variable.numpy() for variable in variables]
    try:
        yield
    finally:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
