"""Handing batches to the replicas of a strategy."""

from typing import Any

import tensorflow as tf


def deal(batches: tf.data.Dataset, strategy: tf.distribute.Strategy) -> Any:
    """Deal each batch's rows out to the replicas like cards.

    Left to itself, TensorFlow cuts contiguous slices: one replica would get every label, and a
    short batch would leave another with no rows, which turns batch norm's weights into NaN.
    """
    replicas = strategy.num_replicas_in_sync
    if replicas == 1:
        return _on_one_replica(batches, strategy)

    def for_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        local = replicas // context.num_input_pipelines
        mine = tf.data.Dataset.range(local).map(lambda i: i + local * context.input_pipeline_id)

        def hands(*batch: tf.Tensor) -> tf.data.Dataset:
            return mine.map(lambda replica: tuple(part[replica::replicas] for part in batch))

        return batches.filter(lambda *batch: tf.shape(batch[0])[0] >= replicas).flat_map(hands)

    return strategy.distribute_datasets_from_function(for_worker)


def _on_one_replica(batches: tf.data.Dataset, strategy: tf.distribute.Strategy) -> Any:
    """On a CPU, keep batches that want no tuning thread away from the strategy's iterator.

    That starts one regardless. When every core is busy, the thread can miss its signal to stop,
    and `fit` ends by waiting up to a minute for it. A GPU needs that iterator's prefetching.
    """
    on_cpu = not tf.config.list_logical_devices("GPU")
    untuned = batches.options().autotune.enabled is False
    if not (on_cpu and untuned and isinstance(strategy, tf.distribute.MirroredStrategy)):
        return batches
    plain = tf.distribute.InputOptions(False, tf.distribute.InputReplicationMode.PER_REPLICA)
    return strategy.distribute_datasets_from_function(lambda _: batches, plain)
