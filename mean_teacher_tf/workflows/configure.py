"""`resolve`: from flags to a config, by way of the stored run and the data that they name."""

import os
from pathlib import Path
from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.readers.loader import detect_task
from mean_teacher_tf.data.tables import in_memory
from mean_teacher_tf.recipes import plugins, presets
from mean_teacher_tf.recipes.config import Config, Values, flags_of
from mean_teacher_tf.recipes.registry import DEFAULT_TASK
from mean_teacher_tf.recipes.resolve import complete, normalize
from mean_teacher_tf.recipes.schema import DataConfig
from mean_teacher_tf.recipes.variations import ON_A_CPU
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.migrations import recipes


def resolve(**flags: Any) -> Config:
    """The config that the command line makes of these flags."""
    explicit = normalize({name: in_memory.as_path(name, value) for name, value in flags.items()})
    if explicit.get("task") == "auto":
        del explicit["task"]
    explicit = (recipes.of_flagfile(explicit) or _stored_recipe(explicit)) | explicit
    if plugins.is_plugin(explicit.get("method")):
        plugins.load(explicit["method"])  # its base class says what it needs of the recipe
    explicit["task"] = explicit.get("task") or _task(explicit)
    config = complete(explicit, _has_gpu)
    return _as_begun(config, explicit) if config.preset in ON_A_CPU else config


def _as_begun(config: Config, explicit: Values) -> Config:
    """A run that began with a GPU keeps that recipe on a machine without one, and the reverse."""
    run = Run(Path(config.runtime.run_dir))
    if not (config.runtime.run_dir and (run.path / "config.flags").exists()):
        return config
    stored = run.config().flags()
    variants = config, complete(explicit, lambda: not _has_gpu())
    return max(variants, key=lambda each: sum(stored[f] == v for f, v in each.flags().items()))


def _has_gpu() -> bool:
    import tensorflow as tf  # only now, since most recipes resolve without it

    return bool(tf.config.list_physical_devices("GPU"))


def _stored_recipe(explicit: Values) -> Values:
    """The recipe of the run in --run_dir, if another release began it.

    This release's own runs get none, so that a command that differs from theirs is refused.
    """
    run = Run(Path(explicit.get("run_dir", "")))
    try:
        if not (explicit.get("run_dir") and run.is_from_other_release):
            return {}
        has_flags = (run.path / "config.flags").exists()
        if explicit.get("preset") and has_flags and explicit["preset"] != run.config().preset:
            return {}  # the command asks for another recipe, and must not get the stored one
        return recipes.of_description(run.description())
    except UserError, LookupError, TypeError:
        return {}  # a damaged run is reported when it is opened


def _task(explicit: Values) -> str:
    if explicit.get("preset") and (task := presets.read(explicit["preset"]).get("task")):
        return task
    if not os.path.isabs(explicit.get("dataset", "")):
        return DEFAULT_TASK
    sources = explicit["dataset"], *explicit.get("extra_labels", ())
    data_flags = flags_of(DataConfig).keys() & explicit.keys()
    options = DataConfig(**{name: explicit[name] for name in data_flags})
    return detect_task(list(map(Path, sources)), options)
