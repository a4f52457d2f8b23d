"""Presets change between releases, while a stored run keeps the recipe that it began with."""

from typing import Any

from mean_teacher_tf.recipes import plugins
from mean_teacher_tf.recipes.config import RECIPE_DEFAULTS, Values

_ADDED_SINCE_FORMAT_1 = {
    "cutmix", "features", "finetune_share", "framing", "identify", "jitter", "l2_penalty",
    "lr_start", "random_crop", "recolour", "teacher_share", "width_scale",
}  # fmt: skip


def of_flagfile(explicit: Values) -> Values:
    """If these flags are a config.flags of format 1: the values of the flags that it lacked."""
    is_format_1 = RECIPE_DEFAULTS.keys() - explicit.keys() == _ADDED_SINCE_FORMAT_1
    return RECIPE_DEFAULTS | {"task": "classification"} if is_format_1 else {}


def of_description(description: dict[str, Any]) -> Values:
    """The recipe in a run.json, without any code or folder, which only a command may name."""
    recipe = RECIPE_DEFAULTS | description["recipe"] | {"task": description["task"]}
    named = [flag for flag in plugins.PLUGIN_FLAGS if ":" in str(recipe[flag])]
    if "://" not in str(recipe["backbone"]):
        named.append("backbone")
    return {flag: value for flag, value in recipe.items() if flag not in named}
