"""Presets improve between releases, while a stored run keeps the recipe that it began with."""

import json
from pathlib import Path

from mean_teacher_tf.recipes.config import RECIPE_DEFAULTS, Values


def recipe_to_keep(explicit: Values) -> Values:
    """The whole recipe of the run in --run_dir, if an earlier release began it."""
    if not explicit.get("run_dir"):
        return {}
    try:
        description = json.loads(Path(explicit["run_dir"], "run.json").read_bytes())
        if description.get("migrated_from", description["format_version"]) != 1:
            return {}
        recipe = RECIPE_DEFAULTS | description["recipe"]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}  # it is a new run, or a damaged one, which is reported when it is opened
    del recipe["backbone"]  # its folder may have moved, so the command line names it
    return recipe
