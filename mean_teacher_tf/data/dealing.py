"""Handing a batch to the replicas of a strategy, and collecting it again."""

from typing import Any

import tensorflow as tf

from mean_teacher_tf.data.batches import NAME


def deal(batches: tf.data.Dataset, strategy: tf.distribute.Strategy) -> Any:
    """Deal each batch's rows out to the replicas like cards.

    Left to itself, TensorFlow cuts contiguous slices: one replica would get every label, and a
    short batch would leave another with no rows, which turns batch norm's weights into NaN.
    """
    replicas, options = strategy.num_replicas_in_sync, _plain_iterators(batches, strategy)
    if replicas == 1 and not options:
        return batches

    def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        if replicas == 1:
            return batches
        local = replicas // context.num_input_pipelines
        mine = tf.data.Dataset.range(local).map(lambda i: i + local * context.input_pipeline_id)

        def hands(*batch: tf.Tensor) -> tf.data.Dataset:
            return mine.map(lambda replica: tuple(part[replica::replicas] for part in batch))

        return batches.filter(lambda *batch: tf.shape(batch[0])[0] >= replicas).flat_map(hands)

    return strategy.distribute_datasets_from_function(for_worker, options)


def gather(*hands: tf.Tensor) -> list[tf.Tensor]:
    """On a replica: the rows of every replica."""
    placed = [tf.identity(hand) for hand in hands]  # among workers, each must name its device
    return tf.distribute.get_replica_context().all_gather(placed, axis=0)


def _plain_iterators(
    batches: tf.data.Dataset, strategy: tf.distribute.Strategy
) -> tf.distribute.InputOptions | None:
    """Let each CPU replica read for itself, if the batches are those of `Batches`.

    The strategy's own iterator starts a tuning thread. When every core is busy, that can miss its
    signal to stop, and `fit` ends by waiting up to a minute. GPUs need the iterator's prefetching.
    """
    repeatable = batches.options().dataset_name == NAME
    mirrored = isinstance(strategy, tf.distribute.MirroredStrategy)
    if repeatable and mirrored and not tf.config.list_logical_devices("GPU"):
        return tf.distribute.InputOptions(False, tf.distribute.InputReplicationMode.PER_REPLICA)
    return None
