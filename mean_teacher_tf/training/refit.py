"""Training a quick recipe again and again in memory, with one model that is traced once."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.runs import checkpoints
from mean_teacher_tf.training.build import TrainingState, batches_of, fit_quietly


def fit_again(config: Config, setup: TrainingState, data: Splits) -> None:
    """Train from the start on `data`, which has no more images than `setup` was built for."""
    model = setup.model
    for name, variable in checkpoints.state_of(model).items():
        variable.assign(setup.initial_state[name])
    # Whatever was fitted to the earlier data has seen other labels, and is replaced.
    inputs = setup.pipeline.prepare(data.train, len(data.classes))
    setup.inputs.standardize.set_weights(inputs.standardize.get_weights())
    setup.mirrored_standardize.set_weights(inputs.view_layer.get_weights())
    for network in (model.student, model.teacher):
        setup.pipeline.initialize(network, inputs, config.seed)
    if inputs.initial_targets is not None:
        model.method.start_from(inputs.initial_targets)
    fit_quietly(config, setup, batches_of(config, inputs, data))


def predict(setup: TrainingState, examples: Examples) -> np.ndarray:
    """The present teacher's predictions."""
    return setup.predictor(setup.model.teacher, setup.pipeline.plain(examples), examples)


@contextmanager
def borrowed(setup: TrainingState) -> Iterator[None]:
    """Whatever is fitted inside, the model has its present weights again afterwards."""
    variables = [
        *checkpoints.state_of(setup.model).values(),
        *setup.inputs.standardize.weights,
        *setup.mirrored_standardize.weights,
    ]
    values = [variable.numpy() for variable in variables]
    try:
        yield
    finally:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
