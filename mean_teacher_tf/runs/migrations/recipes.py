"""Presets improve between releases, while a stored run keeps the recipe that it began with."""

import json
from pathlib import Path

from mean_teacher_tf import __version__
from mean_teacher_tf.recipes import plugins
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
# Format 1 had no segmentation, whatever a run's folders are called, so none is looked for.
_NO_MASKS = {"task": "auto"}


def recipe_to_keep(explicit: Values) -> Values:
    """The recipe of an earlier release's run, if --run_dir or --flagfile names one.

    This release's own runs need none, so a command that differs from theirs is refused.
    """
    if RECIPE_DEFAULTS.keys() - explicit.keys() == _SINCE_FORMAT_2:  # such a run's config.flags
        return RECIPE_DEFAULTS | _NO_MASKS
    if not explicit.get("run_dir"):
        return {}
    try:
        description = json.loads(Path(explicit["run_dir"], "run.json").read_bytes())
        recipe = RECIPE_DEFAULTS | description["recipe"]
        if description.get("release") == __version__ or _names_another_preset(explicit):
            return {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}  # it is a new run, or a damaged one, which is reported when it is opened
    if description.get("migrated_from", description.get("format_version")) == 1:
        recipe |= _NO_MASKS
    # The command names code and folders: no run directory may have code imported, and folders move.
    named = [flag for flag in plugins.FLAGS if ":" in str(recipe[flag])]
    named += [] if "://" in str(recipe["backbone"]) else ["backbone"]
    return {flag: value for flag, value in recipe.items() if flag not in named}


def _names_another_preset(explicit: Values) -> bool:
    """Then the command asks for another recipe, and must not get the stored one in its place."""
    file = Path(explicit["run_dir"], "config.flags")
    if not (explicit.get("preset") and file.exists()):
        return False
    return f"--preset={explicit['preset']}".encode() not in file.read_bytes().splitlines()
