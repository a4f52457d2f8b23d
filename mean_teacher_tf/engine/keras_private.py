"""Every use of a private Keras name. A test fails if Keras changes one."""

from typing import Any

import keras
import tensorflow as tf


class PrebuiltModel(keras.Model):
    """A model that builds itself. Keras's own build step eats a batch, and fails on workers."""

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        pass

    def build_metrics(self, classes: int) -> None:
        """Left to their first use, metrics would make variables in a step traced for replicas."""
        self._compile_metrics.build(tf.zeros(1), tf.zeros((1, classes)))


def momentum_of(optimizer: keras.Optimizer, variable: Any) -> keras.Variable:
    is_sgd = isinstance(optimizer, keras.optimizers.SGD)
    momentums = optimizer.momentums if is_sgd else optimizer._momentums
    return momentums[optimizer._get_variable_index(variable)]
