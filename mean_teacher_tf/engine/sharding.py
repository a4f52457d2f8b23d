"""Sharing a batch's rows among the replicas of a strategy, and collecting them again."""

from typing import Any

import tensorflow as tf

from mean_teacher_tf.data.batches import REPEATABLE


def shard(batches: tf.data.Dataset, strategy: tf.distribute.Strategy) -> Any:
    """Give replica r the rows r, r + replicas, r + 2 replicas and so on of each batch.

    Left to itself, TensorFlow cuts contiguous slices: one replica would get every label, and a
    short batch would leave another with no rows, which turns batch norm's weights into NaN.
    """
    replicas = strategy.num_replicas_in_sync
    options = _plain_iterators(batches, strategy)
    if replicas == 1 and not options:
        return batches

    def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        if replicas == 1:
            return batches
        local = replicas // context.num_input_pipelines
        first = local * context.input_pipeline_id

        def covers_replicas(*batch: Any) -> tf.Tensor:
            return tf.shape(tf.nest.flatten(batch)[0])[0] >= replicas

        def shards(*batch: Any) -> tf.data.Dataset:
            def rows_of(replica: tf.Tensor) -> Any:
                rows = [part[replica::replicas] for part in tf.nest.flatten(batch)]
                return tf.nest.pack_sequence_as(batches.element_spec, rows)

            return tf.data.Dataset.range(first, first + local).map(rows_of)

        return batches.filter(covers_replicas).flat_map(shards)

    return strategy.distribute_datasets_from_function(for_worker, options)


def gather(*shards: tf.Tensor) -> list[tf.Tensor]:
    """On a replica: the rows of every replica."""
    local = [tf.identity(each) for each in shards]  # among workers, each must name its device
    return tf.distribute.get_replica_context().all_gather(local, axis=0)


def _plain_iterators(
    batches: tf.data.Dataset, strategy: tf.distribute.Strategy
) -> tf.distribute.InputOptions | None:
    """Let each CPU replica read for itself, if the batches are those of `Batches`.

    The strategy's own iterator starts a tuning thread. When every core is busy, that can miss its
    signal to stop, and `fit` ends by waiting up to a minute. GPUs need the iterator's prefetching.
    """
    repeatable = batches.options().dataset_name == REPEATABLE
    mirrored = isinstance(strategy, tf.distribute.MirroredStrategy)
    if repeatable and mirrored and not tf.config.list_logical_devices("GPU"):
        return tf.distribute.InputOptions(False, tf.distribute.InputReplicationMode.PER_REPLICA)
    return None
