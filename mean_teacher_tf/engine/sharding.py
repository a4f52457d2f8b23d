"""Sharing a batch's rows among the replicas of a strategy, and collecting them again."""

from typing import Any

import tensorflow as tf

from mean_teacher_tf.data.batches import Steps


def shard(batches: Steps | tf.data.Dataset, strategy: tf.distribute.Strategy) -> Any:
    """Give replica r the rows r, r + replicas, r + 2 replicas and so on of each batch.

    Left to itself, TensorFlow cuts contiguous slices: one replica would get every label, and a
    short batch would leave another with no rows, which turns batch norm's weights into NaN.
    """
    replicas, are_steps = strategy.num_replicas_in_sync, isinstance(batches, Steps)
    options = _plain_iterators(strategy) if are_steps else None
    if replicas == 1 and not options:
        return batches.dataset() if are_steps else batches

    def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        count = replicas // context.num_input_pipelines
        own = range(count * context.input_pipeline_id, count * (context.input_pipeline_id + 1))
        return batches.dataset(own, replicas) if are_steps else _rows_of(batches, own, replicas)

    return strategy.distribute_datasets_from_function(for_worker, options)


def _rows_of(batches: tf.data.Dataset, own: range, replicas: int) -> tf.data.Dataset:
    """`Steps.dataset` for a user's dataset, whose batches can only be read whole."""

    def covers_replicas(*batch: Any) -> tf.Tensor:
        return tf.shape(tf.nest.flatten(batch)[0])[0] >= replicas

    def shards(*batch: Any) -> tf.data.Dataset:
        def rows_of(replica: tf.Tensor) -> Any:
            rows = [part[replica::replicas] for part in tf.nest.flatten(batch)]
            return tf.nest.pack_sequence_as(batches.element_spec, rows)

        return tf.data.Dataset.range(own.start, own.stop).map(rows_of)

    return batches.filter(covers_replicas).flat_map(shards)


def gather(*shards: tf.Tensor) -> list[tf.Tensor]:
    """On a replica: the rows of every replica."""
    local = [tf.identity(each) for each in shards]  # among workers, each must name its device
    return tf.distribute.get_replica_context().all_gather(local, axis=0)


def _plain_iterators(strategy: tf.distribute.Strategy) -> tf.distribute.InputOptions | None:
    """Let each CPU replica read for itself.

    The strategy's own iterator starts a tuning thread. When every core is busy, that can miss its
    signal to stop, and `fit` ends by waiting up to a minute. GPUs need the iterator's prefetching.
    """
    mirrored = isinstance(strategy, tf.distribute.MirroredStrategy)
    if mirrored and not tf.config.list_logical_devices("GPU"):
        return tf.distribute.InputOptions(False, tf.distribute.InputReplicationMode.PER_REPLICA)
    return None
