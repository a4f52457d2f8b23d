"""Every use of a private name of Keras or tf.distribute. A test fails if one of them changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import keras
import tensorflow as tf


class PrebuiltModel(keras.Model):
    """A model that builds itself. Keras's own build step uses up a batch, and fails on workers."""

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        pass

    def build_metrics(self, classes: int) -> None:
        """Left to their first use, metrics would make variables in a step traced for replicas."""
        self._compile_metrics.build(tf.zeros(1), tf.zeros((1, classes)))


def index_of(optimizer: keras.Optimizer, variable: Any) -> int:
    """Its position among the weights that `optimizer` was built for."""
    return optimizer._get_variable_index(variable)


def momentum_of(optimizer: keras.Optimizer, variable: Any) -> keras.Variable:
    is_sgd = isinstance(optimizer, keras.optimizers.SGD)
    momentums = optimizer.momentums if is_sgd else optimizer._momentums
    return momentums[index_of(optimizer, variable)]


class _LoneReplica(tf.distribute.ReplicaContext):
    def all_reduce(self, reduce_op: Any, value: Any, options: Any = None) -> Any:
        return value

    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        return value


@contextmanager
def without_other_replicas() -> Iterator[None]:
    """On a replica: inside, it updates its own copies of variables, and exchanges nothing.

    Keras's optimizers otherwise pause the replica to update all copies at once, which XLA cannot
    compile. The switch that stops this is the one that TensorFlow itself sets for XLA on GPUs.
    """
    if not tf.distribute.has_strategy():
        yield
        return
    context = tf.distribute.get_replica_context()
    replica = int(tf.get_static_value(context.replica_id_in_sync_group))
    with (
        mock.patch.object(context.strategy.extended, "_use_merge_call", lambda: False),
        _LoneReplica(context.strategy, replica),
    ):
        yield


def mirrored_strategy(devices: list[str]) -> tf.distribute.MirroredStrategy:
    """With its own collective keys, so that one process can hold strategies of several sizes."""

    class MirroredStrategy(tf.distribute.MirroredStrategy):
        _collective_key_base = 1000 * len(devices)

    return MirroredStrategy(devices)
