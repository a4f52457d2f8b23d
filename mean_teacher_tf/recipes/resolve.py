"""From the flags that a user gave to a whole recipe, one named layer at a time."""

import dataclasses
from collections.abc import Container
from typing import Any

import numpy as np

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.formatting import did_you_mean
from mean_teacher_tf.recipes import paths, presets, rules, variations
from mean_teacher_tf.recipes.config import FIELDS, Config, Values
from mean_teacher_tf.recipes.flagfiles import read_value
from mean_teacher_tf.runs.migrations import recipes


def resolve(**explicit: Any) -> Config:
    """The Config that the command line makes of these flags.

    It starts from a preset. Each layer below sees the recipe so far and replaces some of its
    values. The explicit flags win over all of them, as does the recipe of an earlier release's run.
    """
    for name in sorted(explicit):
        if name not in FIELDS:
            raise UserError(f"--{name} is not a flag.{did_you_mean(name, FIELDS)}")
    explicit = {name: _plain(name, value) for name, value in explicit.items()}
    if explicit.get("minutes") and "steps" in explicit:
        raise UserError("--minutes decides the steps, so it cannot go with --steps.")
    explicit = paths.locate(explicit)
    if explicit.get("task") == "auto":
        del explicit["task"]
    explicit = recipes.recipe_to_keep(explicit) | explicit
    if "task" not in explicit and paths.has_masks(explicit.get("dataset", "")):
        explicit["task"] = "segmentation"
    values = presets.choose(explicit)
    explicit["preset"] = values["preset"]

    def chosen() -> Config:
        """The recipe so far. Its labelled rows are left open until the batch size is known."""
        return Config(**Values(values, labeled_per_batch=0) | explicit)

    presets_loss = values.get("consistency", "mse")
    values |= rules.loss_for_method(values | explicit, presets_loss)
    values |= variations.of_preset(chosen())
    values |= rules.for_data(chosen())
    values |= rules.for_network(chosen())
    # The next two layers scale what the recipe would be at its own batch size and length.
    unscaled = Config(**Values(values, method="mean_teacher"))  # which goes with any loss
    values |= rules.for_batch_size(unscaled, chosen())
    values |= rules.for_shorter_run(unscaled, chosen())
    values |= rules.weight_for_loss(Config(**values | explicit), presets_loss)

    config = Config(**values | explicit)
    return labels_only(config, keep=explicit) if config.method == "supervised" else config


def _plain(name: str, value: Any) -> Any:
    """Text is read as on the command line, and NumPy's numbers become Python's."""
    value = value.item() if isinstance(value, np.generic) else value
    return read_value(name, value) if isinstance(value, str) else value


def labels_only(config: Config, keep: Container[str] = ()) -> Config:
    """The baseline for `config`: the same network, noise and EMA, on labelled rows alone."""
    # More labelled rows make a larger gradient, which must not outweigh any penalty on weights.
    labeled_fraction = config.labeled_per_batch / config.batch_size or 1.0
    scaled = {"l2_penalty": config.l2_penalty / labeled_fraction}
    if config.optimizer == "sgd":  # Adam's steps do not grow with the gradient, but SGD's would
        scaled["learning_rate"] = config.learning_rate * labeled_fraction
        scaled["weight_decay"] = config.weight_decay / labeled_fraction
    values: Values = {name: value for name, value in scaled.items() if name not in keep}
    values |= {"labeled_per_batch": config.batch_size, "consistency_weight": 0.0}
    return dataclasses.replace(config, method="supervised", **values)
