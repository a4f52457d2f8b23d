"""Methods. Each only says where the student's consistency target comes from."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf


@dataclass(frozen=True)
class Passes:
    """What one step offers a method."""

    teacher: tf.Tensor  # the teacher's logits on its own view, without gradient


Method = Callable[[Passes], tf.Tensor | None]


def mean_teacher(passes: Passes) -> tf.Tensor:
    return passes.teacher


def supervised(passes: Passes) -> None:
    """No target. The teacher is still averaged, evaluated and exported."""


METHODS: dict[str, Method] = {"mean_teacher": mean_teacher, "supervised": supervised}
