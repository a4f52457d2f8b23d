"""Pipelines decide what a network is fed: pixels, or a frozen backbone's features."""

from mean_teacher_tf.pipelines.interface import Pipeline
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.registry import PIPELINES


def for_config(config: Config) -> Pipeline:
    return PIPELINES[config.pipeline].load()(config)
