"""Presets improve between releases, while a stored run keeps the recipe that it began with."""

import json
from pathlib import Path

from mean_teacher_tf.recipes import own_code
from mean_teacher_tf.recipes.config import RECIPE_DEFAULTS, Values

_SINCE_FORMAT_2 = {"framing", "finetune_share", "features", "teacher_share", "width_scale"}
_SINCE_FORMAT_2 |= {
    "l2_penalty",
    "jitter",
    "cutmix",
    "identify",
    "lr_start",
    "random_crop",
    "recolour",
}


def recipe_to_keep(explicit: Values) -> Values:
    """The whole recipe of an earlier release's run, if --run_dir or --flagfile names one."""
    if RECIPE_DEFAULTS.keys() - explicit.keys() == _SINCE_FORMAT_2:  # such a run's config.flags
        return dict(RECIPE_DEFAULTS)
    if not explicit.get("run_dir"):
        return {}
    try:
        description = json.loads(Path(explicit["run_dir"], "run.json").read_bytes())
        if description.get("migrated_from", description["format_version"]) != 1:
            return {}
        recipe = RECIPE_DEFAULTS | description["recipe"]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}  # it is a new run, or a damaged one, which is reported when it is opened
    if any(own_code.is_own(recipe[flag]) for flag in own_code.FLAGS):
        return {}  # that release had no such flags, and no run directory may have code imported
    del recipe["backbone"]  # its folder may have moved, so the command line names it
    return recipe
