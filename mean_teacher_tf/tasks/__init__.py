"""Tasks: what is predicted for an image, how that is learnt, and how it is scored."""

from collections.abc import Mapping
from typing import Any

from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.recipes.registry import TASKS
from mean_teacher_tf.tasks.interface import Task


def from_record(record: Mapping[str, Any]) -> Task:
    """The task that a run's files describe. Those of format 1 name none."""
    return TASKS[record.get("task", "classification")].load().from_record(record)


def for_data(data: Splits) -> Task:
    return from_record({"classes": data.classes} | data.label_store.as_record())
