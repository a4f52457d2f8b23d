"""Training one recipe on several folds in memory, with one model that is traced once."""

from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from mean_teacher_tf.data.examples import Data
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.runs import checkpoints
from mean_teacher_tf.training.build import batches_of, build


def predict_folds(
    config: Config, data: Data, folds: Sequence[Data], strategy: tf.distribute.Strategy
) -> Iterator[np.ndarray]:
    """For each fold of `data`: train from the start, and predict the fold's validation set."""
    setup = build(config, data, strategy)
    model, predictor = setup.model, setup.predictor
    state = checkpoints.state_of(model)
    initial = {name: variable.numpy() for name, variable in state.items()}
    for fold in folds:
        for name, variable in state.items():
            variable.assign(initial[name])
        # Whatever was fitted to the whole of `data` has seen this fold's labels, and is replaced.
        inputs = setup.pipeline.prepare(fold.train, len(fold.classes))
        for layer in (setup.inputs.standardize, setup.mirrored_standardize):
            layer.set_weights(inputs.standardize.get_weights())
        for network in (model.student, model.teacher):
            setup.pipeline.initialize(network, inputs, config.seed)
        if inputs.first_targets is not None:
            model.method.start_from(inputs.first_targets)

        batches = batches_of(config, inputs, fold).dataset(0, config.steps)
        model.fit(batches, steps_per_epoch=config.steps, callbacks=[setup.ema], verbose=0)
        yield predictor(model.teacher, setup.pipeline.plain(fold.validation))
