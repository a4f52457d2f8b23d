"""From the flags that a user gave to a whole recipe.

Later layers win: Config's defaults, the preset, what follows from the data and the method,
and the explicit flags.
"""

import dataclasses
import difflib
import os
import re
from collections.abc import Container
from pathlib import Path
from typing import Any

from mean_teacher_tf import variations
from mean_teacher_tf.config import FIELDS, Config, Values, read_flagfile
from mean_teacher_tf.errors import UserError

_PACKAGE = Path(__file__).parent
# A wheel carries flags/ inside the package; in a checkout it lies beside it.
PRESETS = _PACKAGE / "flags" if (_PACKAGE / "flags").is_dir() else _PACKAGE.parent / "flags"

_OWN_PRESET = {"digits": "digits", "cifar10": "cifar10", "svhn_cropped": "svhn"}
_NEVER_FLIPPED = {"digits", "svhn_cropped", "mnist", "mnist_corrupted", "emnist", "kmnist"}
_NEVER_FLIPPED |= {"cmaterdb", "omniglot"}
_PUBLISHED_WIDTH = {"shake_shake": 96, "wrn28": 32}

_TFDS_NAME = re.compile(r"\w+(/[\w-]+)?(:[\d.*]+)?")  # name/config:version


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.flags"))


def resolve(**explicit: Any) -> Config:
    """The Config that the command line makes of these flags."""
    if unknown := min(explicit.keys() - FIELDS.keys(), default=""):
        raise UserError(f"--{unknown} is not a flag.{did_you_mean(unknown, list(FIELDS))}")
    explicit = _locate(explicit)
    name = explicit.get("preset") or _default_preset(explicit)
    preset = _read_preset(name)
    if explicit.get("dataset", preset.get("dataset")) != preset.get("dataset"):
        preset.pop("labels", None)  # a preset's label count belongs to its own data set
    elif "dataset" not in explicit and "dataset" not in preset:
        raise UserError(f"--preset={name} needs a --dataset.")

    def chosen() -> Config:
        return Config(**{**preset, "labeled_per_batch": 0, **explicit})  # checks every value

    written_for = preset.get("consistency", "mse")
    preset |= _loss_for({**preset, **explicit}, written_for)
    preset |= variations.of(name, chosen()) | _implied(chosen())
    preset |= _rescaled(preset, chosen())
    preset |= _weight_for(Config(**{**preset, **explicit}), written_for)
    config = Config(**{**preset, **explicit, "preset": name})
    return labels_only(config, keep=explicit) if config.method == "supervised" else config


def labels_only(config: Config, keep: Container[str] = ()) -> Config:
    """The baseline for `config`: the same network, noise and EMA, on labelled rows alone."""
    values: Values = {}
    if config.optimizer == "sgd" and config.labeled_per_batch:
        # More labelled rows make a larger gradient. Adam's steps do not grow with it; SGD's would.
        share = config.labeled_per_batch / config.batch_size
        same = {
            "learning_rate": config.learning_rate * share,
            "weight_decay": config.weight_decay / share,
        }
        values = {name: value for name, value in same.items() if name not in keep}
    values |= {"labeled_per_batch": config.batch_size, "consistency_weight": 0.0}
    return dataclasses.replace(config, method="supervised", **values)


def did_you_mean(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f" Did you mean {close[0]}?" if close else ""


def _locate(explicit: Values) -> Values:
    """Make the user's paths absolute, and check that they exist."""

    def existing(flag: str, path: Any) -> str:
        if not os.path.exists(os.path.expanduser(path)):
            raise UserError(f"--{flag}={path}: no such file or folder.")
        return os.path.abspath(os.path.expanduser(path))

    values = dict(explicit)
    if "dataset" in values:
        dataset = "svhn_cropped" if values["dataset"] == "svhn" else str(values["dataset"])
        is_path = os.path.exists(dataset) or not _TFDS_NAME.fullmatch(dataset)
        named = dataset in _OWN_PRESET or not is_path
        values["dataset"] = dataset if named else existing("dataset", dataset)
    for flag in ("unlabeled", "test", "validation"):
        if flag in values:
            text = str(values[flag] or "")
            is_count = flag == "validation" and text.isdecimal()
            values[flag] = existing(flag, text) if text and not is_count else text
    if extra := values.get("extra_labels"):
        paths = [extra] if isinstance(extra, str | Path) else extra
        values["extra_labels"] = tuple(existing("extra_labels", path) for path in paths)
    for flag in ("data_dir", "run_dir"):
        if flag in values:
            values[flag] = os.path.expanduser(values[flag])
    for flag in ("data_dir", "backbone"):
        if os.path.isdir(values.get(flag, "")):
            values[flag] = os.path.abspath(values[flag])
    return values


def _default_preset(explicit: Values) -> str:
    dataset = explicit.get("dataset", "digits")
    if explicit.get("finetune"):
        return "photos_finetune"
    if os.path.isabs(dataset):
        return "photos"
    own = _OWN_PRESET.get(variations.base_name(dataset), "small")
    ensembling = explicit.get("method") == "temporal_ensembling"
    return "laine_aila" if ensembling and own in ("cifar10", "svhn") else own


def _read_preset(name: str) -> Values:
    if name not in preset_names():
        raise UserError(f"--preset={name} must be one of {', '.join(preset_names())}.")
    return read_flagfile((PRESETS / f"{name}.flags").read_text(encoding="utf-8"))


def _loss_for(values: Values, written_for: str) -> Values:
    """The consistency loss that the other flags call for."""
    method = values.get("method")
    if "tau" in values:
        return {"consistency": "tau"}
    if method == "pseudo_label":
        return {"consistency": "confident"}
    if method in ("pi", "temporal_ensembling") and written_for == "confident":
        return {"consistency": "mse"}
    return {}


def _weight_for(config: Config, written_for: str) -> Values:
    """A weight for a squared error where the preset's is for a cross-entropy, or the reverse."""
    squared, was_squared = config.consistency in ("mse", "tau"), written_for in ("mse", "tau")
    if squared == was_squared:
        return {}
    if not config.labeled_per_batch:  # the paper's weights are 100 times the labelled share
        return {"consistency_weight": config.consistency_weight * (100 if squared else 0.01)}
    # At this weight, the mean over labelled rows and the mean over covered rows count the same.
    covered = config.batch_size - config.labeled_per_batch * (config.consistency_rows != "all")
    even = config.labeled_per_batch / max(1, covered)
    return {"consistency_weight": even * (30 if squared else 1)}


def _implied(chosen: Config) -> Values:
    values: Values = {}
    if variations.base_name(chosen.dataset) in _NEVER_FLIPPED:
        values["flip"] = False
    if chosen.network in _PUBLISHED_WIDTH:
        values["width"] = _PUBLISHED_WIDTH[chosen.network]
    return values


def _rescaled(preset: Values, chosen: Config) -> Values:
    """What follows when the user changes the recipe's batch size or shortens it."""
    recipe = Config(**Values(preset, method="mean_teacher"))  # which goes with any loss
    values: Values = {}
    if recipe.labeled_per_batch:
        share = recipe.labeled_per_batch / recipe.batch_size
        values["labeled_per_batch"] = max(1, int(share * chosen.batch_size + 1e-6))
    if recipe.optimizer == chosen.optimizer == "sgd":  # as the authors do for fewer GPUs
        values["learning_rate"] = recipe.learning_rate * (chosen.batch_size / recipe.batch_size)
    if chosen.steps < recipe.steps:
        # A decay d remembers 1/(1 - d) steps: keep that within a fifteenth of the run.
        cap = round(max(0.0, 1 - 15 / chosen.steps), 6)
        momentum = round(min(cap, max(0.9, 1 - 150 / chosen.steps)), 6)
        values["ema_decay_rampup"] = min(recipe.ema_decay_rampup, cap)
        values["ema_decay"] = min(recipe.ema_decay, cap)
        values["bn_momentum"] = min(recipe.bn_momentum, momentum)
        for name in ("eval_every", "checkpoint_every"):
            values[name] = min(getattr(recipe, name), max(100, chosen.steps // 10))
        values["log_every"] = min(recipe.log_every, max(1, chosen.steps // 50))
    return values
