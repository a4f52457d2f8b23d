"""From the flags that a user gave to a whole recipe.

Later layers win: Config's defaults, the preset, what follows from the data and the method,
and the explicit flags.
"""

import dataclasses
import difflib
import os
import re
from pathlib import Path
from typing import Any

from mean_teacher_tf.config import FIELDS, Config, read_flagfile
from mean_teacher_tf.errors import UserError

_PACKAGE = Path(__file__).parent
# A wheel carries flags/ inside the package; in a checkout it lies beside it.
PRESETS = _PACKAGE / "flags" if (_PACKAGE / "flags").is_dir() else _PACKAGE.parent / "flags"

_OWN_PRESET = {"digits": "digits", "cifar10": "cifar10", "svhn_cropped": "svhn"}
_NEVER_FLIPPED = {"digits", "svhn_cropped", "mnist", "mnist_corrupted", "emnist", "kmnist"}
_NEVER_FLIPPED |= {"cmaterdb", "omniglot"}

_TFDS_NAME = re.compile(r"\w+(/[\w-]+)?(:[\d.*]+)?")  # name/config:version

Values = dict[str, Any]


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.flags"))


def resolve(**explicit: Any) -> Config:
    """The Config that the command line makes of these flags."""
    for name in explicit.keys() - FIELDS.keys():
        raise UserError(f"--{name} is not a flag.{did_you_mean(name, list(FIELDS))}")
    explicit = _locate(explicit)
    name = explicit.get("preset") or _default_preset(explicit)
    preset = _read_preset(name)
    if explicit.get("dataset", preset.get("dataset")) != preset.get("dataset"):
        preset.pop("labels", None)  # a preset's label count belongs to its own data set
    elif "dataset" not in explicit and "dataset" not in preset:
        raise UserError(f"--preset={name} needs a --dataset.")

    chosen = Config(**{**preset, "labeled_per_batch": 0, **explicit})  # checks every value
    if name in _PAPER:
        few = chosen.from_files or chosen.unlabeled  # --labels is unset, but not all have one
        preset |= _PAPER[name](chosen.labels or (1 if few else None), chosen.method == "supervised")
    if _set_name(chosen.dataset) in _NEVER_FLIPPED:
        preset["flip"] = False
    preset |= _rescaled(Config(**preset), chosen)
    config = Config(**{**preset, **explicit, "preset": name})
    return labels_only(config) if config.method == "supervised" else config


def labels_only(config: Config) -> Config:
    """The baseline for `config`: the same network, noise and EMA, on labelled rows alone."""
    return dataclasses.replace(
        config, method="supervised", labeled_per_batch=config.batch_size, consistency_weight=0.0
    )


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


def _set_name(dataset: str) -> str:
    return re.split("[/:]", dataset)[0]


def _default_preset(explicit: Values) -> str:
    dataset = explicit.get("dataset", "digits")
    if explicit.get("finetune"):
        return "photos_finetune"
    return "photos" if os.path.isabs(dataset) else _OWN_PRESET.get(_set_name(dataset), "small")


def _read_preset(name: str) -> Values:
    if name not in preset_names():
        raise UserError(f"--preset={name} must be one of {', '.join(preset_names())}.")
    return read_flagfile((PRESETS / f"{name}.flags").read_text(encoding="utf-8"))


def _paper_length(steps: int, rampdown: int) -> Values:
    """The paper ramps up over 40,000 steps even where a baseline ends sooner."""
    rampup = 40_000 / steps
    return {"steps": steps, "rampup": rampup, "lr_rampup": rampup, "lr_rampdown": rampdown / steps}


def _cifar10(labels: int | None, supervised: bool) -> Values:
    if labels is None:
        return {"consistency_weight": 100.0}
    if supervised:
        count = min(max(labels, 1000), 20_000)  # 7,500 steps per 1,000 labels, within the paper's
        return _paper_length(count * 15 // 2, count)
    if labels < 1000:  # most mixed batches would hold no label; this is the authors' quick mix
        return {"labeled_per_batch": 50, "consistency_weight": 50.0}
    return {"consistency_weight": 100 * labels / 50_000}


def _svhn(labels: int | None, supervised: bool) -> Values:
    if labels is None:
        every_row = {"labeled_per_batch": 0, "consistency_rows": "all"}
        return every_row | {"consistency_weight": 100.0} | _paper_length(180_000, 25_000)
    return _paper_length(40_000, 10_000) if supervised else {}


_PAPER = {"cifar10": _cifar10, "svhn": _svhn}


def _rescaled(recipe: Config, chosen: Config) -> Values:
    """What follows when the user changes the recipe's batch size or shortens it."""
    values: Values = {}
    if recipe.labeled_per_batch:
        share = recipe.labeled_per_batch / recipe.batch_size
        values["labeled_per_batch"] = max(1, int(share * chosen.batch_size + 1e-6))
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
