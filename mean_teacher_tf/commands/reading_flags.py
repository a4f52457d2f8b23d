"""The training flags that say how files are read, for the other commands that read files."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mean_teacher_tf.commands import train
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.recipes.resolve import normalize
from mean_teacher_tf.recipes.schema import DataConfig
from mean_teacher_tf.runs.directory import Run

FOR_IMAGES = {"image_column": train.FLAGS["image_column"]}
_OF_LABELS = "label_column", "split_column", "group_column", "class_level", "masks"
FOR_LABELS = FOR_IMAGES | {name: train.FLAGS[name] for name in _OF_LABELS}


def options(given: Mapping[str, Any], source: Path, run: Run | None = None) -> DataConfig:
    """The flags that were given for `source`, and otherwise those that `run` was trained with."""
    stored = run.data_config() if run else DataConfig()
    if not (typed := {name: given[name] for name in FOR_LABELS if name in given}):
        return stored
    kept = DataConfig(class_level=stored.class_level)
    return dataclasses.replace(kept, **normalize(typed | {"dataset": source}))


def loader(given: Mapping[str, Any], source: Path, run: Run) -> RecordLoader:
    task, classes = run.description()["task"], run.description()["classes"]
    return RecordLoader(task, known_classes=classes, options=options(given, source, run))
