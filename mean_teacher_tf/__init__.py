"""Semi-supervised image classification with Mean Teacher, in Keras 3 and TensorFlow."""

import importlib
import os
from typing import Any

import wrapt

__version__ = "0.5.0"

# TensorFlow reads this when it first uses a GPU, and would otherwise take all of its memory.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

# Names load on first use, so that `--help` does not wait for TensorFlow.
_HOMES = {
    "Augment": "augment.views",
    "DualHead": "networks.layers",
    "EMA": "ema",
    "MeanTeacher": "model",
    "UserError": "base.errors",
    "listening": "base.messages",
    "load": "workflows.predict",
    "ramp_up": "schedules",
    "resolve": "workflows.configure",
    "train": "workflows.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def _register_layers(keras: object) -> None:
    """`keras.saving.load_model` needs our layers, whether we or Keras are imported first.

    Each package with layers imports Keras before its modules, so none is half imported here.
    """
    from mean_teacher_tf.recipes.registry import BACKBONES, NETWORKS

    for entry in (*NETWORKS.values(), *BACKBONES.values()):
        entry.load()
    for module in ("backbones.combined", "runs.migrations.layers"):
        importlib.import_module(f"{__name__}.{module}")


wrapt.register_post_import_hook(_register_layers, "keras")
