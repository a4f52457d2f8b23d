"""What makes two runs the same run: the recipe, and the content of the data and the backbone."""

import json
from typing import Any

from mean_teacher_tf.base.hashing import digest
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.recipes import plugins
from mean_teacher_tf.recipes.config import RECIPE_DEFAULTS, Config
from mean_teacher_tf.recipes.paths import BACKBONE_FLAGS, backbone_identity


def describe(config: Config, data: Splits) -> dict[str, Any]:
    """The content of run.json. Nothing in it depends on where files lie."""
    recipe = config.recipe()
    for flag in recipe.keys() & BACKBONE_FLAGS:
        recipe[flag] = backbone_identity(recipe[flag])
    for flag in plugins.PLUGIN_FLAGS:
        if plugins.is_plugin(recipe.get(flag)):
            recipe[flag] = plugins.identity(recipe[flag])
    decoding = {"bits": data.preprocessing.bits, "fourth_band": data.preprocessing.fourth_band}
    return data.label_store.describe() | decoding | {"recipe": recipe, "data": data.fingerprints()}


def identity(config: Config, data: Splits) -> int:
    description = describe(config, data)
    parts = [description["recipe"], description["data"]]
    if config.optimization.minutes:  # which have yet to be turned into steps
        parts.append(config.optimization.minutes)
    return digest(json.dumps(parts, sort_keys=True).encode())


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> list[str]:
    """How two descriptions differ, in words."""
    there, here = RECIPE_DEFAULTS | stored["recipe"], RECIPE_DEFAULTS | wanted["recipe"]
    found = [
        f"--{name} is {there[name]} there and {here[name]} here"
        for name in RECIPE_DEFAULTS
        if there[name] != here[name]
    ]
    changed = [part for part, content in wanted["data"].items() if stored["data"][part] != content]
    if changed:
        found.append(f"the data differs in its {' and '.join(changed)}")
    return found
