"""From the flags that a user gave to a whole config."""

import os
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.formatting import did_you_mean
from mean_teacher_tf.recipes import paths, presets, rules, variations
from mean_teacher_tf.recipes.config import FLAGS, Config, Values, check_values, flags_of
from mean_teacher_tf.recipes.flagfiles import parse_value
from mean_teacher_tf.recipes.schema import NO_GUIDE, DataConfig

SHARED_WITH_START = (
    "backbone", "guide", "decoder", "familiar_only", "logit_distance", "flip", "seed", "precision",
    "replicas", "xla", "steps_per_execution",
)  # fmt: skip
FROZEN_STEPS_PER_STEP = 10  # at most, so that a short trial of fine-tuning stays short


def normalize(flags: Values) -> Values:
    """The flags as Python values, with absolute paths. Text is parsed as on the command line."""

    def parsed(name: str, value: Any) -> Any:
        if name not in FLAGS:
            raise UserError(f"--{name} is not a flag.{did_you_mean(name, FLAGS)}")
        if name == "label_column" and isinstance(value, list | tuple):
            value = ",".join(map(str, value))
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        value = value.item() if isinstance(value, np.generic) else value
        return parse_value(name, value) if isinstance(value, str) else value

    values = {name: parsed(name, value) for name, value in flags.items()}
    check_values({name: values[name] for name in values if FLAGS[name].type.choices})
    if values.get("minutes") and "steps" in values:
        raise UserError("--minutes decides the steps, so it cannot go with --steps.")
    return paths.locate(values)


def complete(explicit: Values, has_gpu: Callable[[], bool] = lambda: True) -> Config:
    """Fill in the flags that `explicit` lacks. It must include the task.

    The values start as a preset's. Each rule below sees the config so far and overrides some of
    them. The explicit flags win over every rule.
    """
    values = presets.choose(explicit)
    explicit = explicit | {"preset": values["preset"]}

    def so_far() -> Config:
        """`labeled_per_batch` is left out until the batch size is known."""
        return Config.from_flags(values | {"labeled_per_batch": 0} | explicit)

    presets_loss = values.get("consistency", "mse")
    values |= rules.loss_for_method(values | explicit, presets_loss)
    values |= rules.guide_for_backbone(values, explicit)
    if not so_far().algorithm.entry.uses_teacher:  # no other method takes its targets
        values["guide"] = NO_GUIDE
    values |= variations.of_preset(so_far())
    if values["preset"] in variations.ON_A_CPU and not has_gpu():
        values |= variations.ON_A_CPU[values["preset"]]
    values |= rules.for_data(so_far())
    values |= rules.for_network(so_far().model)
    # The next two rules scale what the recipe would be at its own batch size and length.
    unscaled = Config.from_flags(values | {"method": "mean_teacher"})  # it goes with any loss
    values |= rules.for_batch_size(unscaled.optimization, so_far().optimization)
    values |= rules.for_shorter_run(unscaled, so_far().optimization.steps)
    values |= rules.weight_for_loss(Config.from_flags(values | explicit), presets_loss)
    config = Config.from_flags(values | explicit, frozenset(explicit))
    return config if config.algorithm.entry.uses_unlabeled else labels_only(config, keep=explicit)


def with_steps(config: Config, steps: int) -> Config:
    """`config` as if --steps had been given."""
    shortened = rules.for_shorter_run(config, steps)
    values = {name: value for name, value in shortened.items() if name not in config.explicit}
    return config.replace(steps=steps, minutes=None, **values)


def labels_only(config: Config, keep: Container[str] = ()) -> Config:
    """The baseline for `config`: the same network, noise and EMA, on labelled images alone."""
    optimization = config.optimization
    # More labelled images make a larger gradient, which must not outweigh the weights' penalty.
    labeled_fraction = optimization.labeled_per_batch / optimization.batch_size or 1.0
    scaled = {"l2_penalty": config.model.l2_penalty / labeled_fraction}
    if optimization.optimizer == "sgd":  # unlike Adam's, its steps grow with the gradient
        scaled["learning_rate"] = optimization.learning_rate * labeled_fraction
        scaled["weight_decay"] = optimization.weight_decay / labeled_fraction
    values: Values = {name: value for name, value in scaled.items() if name not in keep}
    values |= {"labeled_per_batch": optimization.batch_size, "consistency_weight": 0.0}
    return config.replace(method="supervised", guide=NO_GUIDE, **values)


def frozen_start(config: Config) -> Config:
    """For a fine-tuning run: the frozen recipe on its data, whose head it starts with."""
    flags, name = config.flags(), config.data.task_entry.presets["frozen"]
    own = presets.read(name)
    values = {flag: flags[flag] for flag in (*flags_of(DataConfig), *SHARED_WITH_START)}
    values["steps"] = min(own["steps"], FROZEN_STEPS_PER_STEP * config.optimization.steps)
    # The larger of the two batch sizes is sure to cover the replicas.
    values["batch_size"] = max(own["batch_size"], config.optimization.batch_size)
    start = complete(values | {"preset": name})
    return start if config.algorithm.entry.uses_unlabeled else labels_only(start)
