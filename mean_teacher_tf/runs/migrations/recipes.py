"""Presets change between releases, while a stored run keeps the recipe that it began with."""

from typing import Any

from mean_teacher_tf.recipes import plugins
from mean_teacher_tf.recipes.config import RECIPE_DEFAULTS, Values
from mean_teacher_tf.recipes.paths import BACKBONE_FLAGS, backbone_names
from mean_teacher_tf.recipes.schema import NO_GUIDE

_ADDED_SINCE_FORMAT_2 = {
    "backbone_lr_scale", "baseline_length", "decoder", "familiar_only", "guide", "layer_decay",
    "match_areas", "patch_dropout", "student_crop", "tile_size",
}  # fmt: skip
_ADDED_SINCE_FORMAT_1 = _ADDED_SINCE_FORMAT_2 | {
    "cutmix", "features", "finetune_share", "framing", "identify", "jitter", "l2_penalty",
    "lr_start", "random_crop", "recolour", "teacher_share", "width_scale",
}  # fmt: skip


# Before format 3, no column or subfolder made a split or a group, masks were not questioned,
# and every unlabelled image was used.
_SETTINGS_BEFORE_FORMAT_3: Values = {
    "split_column": "none",
    "group_column": "none",
    "mask_values": "classes",
    "fourth_band": "alpha",
    "max_unlabeled": None,
}


def of_flagfile(explicit: Values) -> Values:
    """If these flags are an earlier format's config.flags: the values of the flags it lacked."""
    lacking = RECIPE_DEFAULTS.keys() - explicit.keys()
    if lacking == _ADDED_SINCE_FORMAT_1:
        return RECIPE_DEFAULTS | reading({"task": "classification"})
    is_format_2 = lacking == _ADDED_SINCE_FORMAT_2 and "eval_every" in explicit
    return RECIPE_DEFAULTS | reading(explicit) if is_format_2 else {}


def reading(description: dict[str, Any]) -> Values:
    """The task, and the flags that read files as the run's own format did."""
    values = {"task": description["task"]} if description.get("task") else {}
    if description.get("migrated_from", 2) < 3:
        values |= _SETTINGS_BEFORE_FORMAT_3
    return values | {"mask_values": "auto"} if values.get("task") != "segmentation" else values


def of_description(description: dict[str, Any]) -> Values:
    """The recipe in a run.json, without any code or folder, which only a command may name."""
    recipe = RECIPE_DEFAULTS | description["recipe"] | reading(description)
    named = [flag for flag in plugins.PLUGIN_FLAGS if ":" in str(recipe[flag])]
    for flag in BACKBONE_FLAGS:
        if not all("://" in name or name == NO_GUIDE for name in backbone_names(str(recipe[flag]))):
            named.append(flag)
    return {flag: value for flag, value in recipe.items() if flag not in named}
