"""Tasks: what is predicted for an image, how that is learnt, scored, written and reported."""

from collections.abc import Mapping
from typing import Any

from mean_teacher_tf.recipes.registry import TASKS
from mean_teacher_tf.tasks.interface import Task


def from_description(description: Mapping[str, Any]) -> Task:
    """From `LabelStore.describe`, with any `Task.calibration`."""
    return TASKS[description["task"]].load().from_description(description)
