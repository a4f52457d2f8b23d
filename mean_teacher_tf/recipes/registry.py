"""Every reader, task, method, network, backbone and pipeline. A new one is added here alone.

Entries hold import paths, so that flags can be checked without loading TensorFlow.
"""

import pkgutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mean_teacher_tf.recipes import plugins


@dataclass(frozen=True)
class Entry:
    path: str  # MODULE:NAME. With a leading dot, the module is in this package.

    def load(self) -> Any:
        if self.path.startswith("."):
            return pkgutil.resolve_name(f"mean_teacher_tf{self.path}")
        return plugins.load(self.path)


# Subclasses of `data.readers.interface.Reader`. A path is read by the first that accepts it.
READERS = [
    Entry(".data.readers.mask_folders:MaskFolders"),
    Entry(".data.readers.coco:Coco"),
    Entry(".data.readers.yolo:Yolo"),
    Entry(".data.readers.split_folders:SplitFolders"),
    Entry(".data.readers.labelme:LabelMe"),
    Entry(".data.readers.masks_beside:MasksBeside"),
    Entry(".data.readers.mask_table:MaskTable"),
    Entry(".data.readers.voc_boxes:VocBoxes"),
    Entry(".data.readers.class_folders:ClassFolders"),
    Entry(".data.readers.label_table:LabelTable"),
]


@dataclass(frozen=True)
class TaskEntry(Entry):
    """A subclass of `tasks.interface.Task`, and what is needed of it without TensorFlow."""

    description: str
    label_store: Entry  # a subclass of `data.labels.store.LabelStore`
    presets: Mapping[str, str]  # for each `NetworkEntry.mode`
    pipelines: Mapping[str, str]  # likewise
    ridge_head: Entry | None = None  # the function that fits its head on a frozen backbone
    single_label: bool = False  # whether each image has exactly one class
    per_pixel: bool = False


_IMAGE_PRESETS = {"scratch": "small", "frozen": "photos", "finetune": "photos_finetune"}
_IMAGE_PIPELINES = {"scratch": "pixels", "frozen": "frozen_features", "finetune": "fine_tuning"}
DEFAULT_TASK = "classification"
TASKS = {
    "classification": TaskEntry(
        ".tasks.classification:Classification",
        "each image has one class",
        Entry(".data.labels.store:LabelStore"),
        _IMAGE_PRESETS,
        _IMAGE_PIPELINES,
        Entry(".heads.ridge:fit"),
        single_label=True,
    ),
    "multilabel": TaskEntry(
        ".tasks.multilabel:MultiLabel",
        "each image has any number of the classes, as tags",
        Entry(".data.labels.multilabel:TagStore"),
        _IMAGE_PRESETS,
        _IMAGE_PIPELINES,
        Entry(".heads.ridge_multilabel:fit"),
    ),
    "segmentation": TaskEntry(
        ".tasks.segmentation:Segmentation",
        "each pixel has one class",
        Entry(".data.labels.masks:MaskStore"),
        {"scratch": "masks_small", "frozen": "masks", "finetune": "masks_finetune"},
        {"scratch": "pixels", "frozen": "frozen_patches", "finetune": "patch_fine_tuning"},
        per_pixel=True,
    ),
}


@dataclass(frozen=True)
class MethodEntry(Entry):
    """A subclass of `methods.Method`, and what it needs of a recipe."""

    arguments: Mapping[str, str] = field(default_factory=dict)  # the flag that fills each one
    required_loss: str | None = None  # the only --consistency that it works with
    prefers_soft_targets: bool = False  # whether it replaces a preset's `confident` by `mse`
    needs_single_label: bool = False
    sets_threshold: bool = False  # whether it has a confidence threshold of its own
    uses_unlabeled: bool = True
    uses_teacher: bool = False  # whether its targets come from the EMA teacher
    uses_ensemble: bool = False  # or from each image's past predictions
    trains_target: bool = False  # whether gradients flow through the target too


class _Methods(dict[str, MethodEntry]):
    def __missing__(self, name: str) -> MethodEntry:
        """A user's method has the needs of ours that it is derived from, once it is imported."""
        module, _, class_name = name.partition(":")
        if not plugins.is_plugin(name):
            raise KeyError(name)
        ours = {f"mean_teacher_tf{e.path}": e for e in self.values() if e.uses_unlabeled}
        for base in getattr(getattr(sys.modules.get(module), class_name, None), "__mro__", ()):
            if parent := ours.get(f"{base.__module__}:{base.__name__}"):
                return replace(parent, path=name)
        return MethodEntry(name)


_ADAPTIVE: Any = {"required_loss": "confident", "needs_single_label": True, "sets_threshold": True}
METHODS = _Methods(
    mean_teacher=MethodEntry(
        ".methods:TeacherTargets", {"share": "teacher_share", "steps": "steps"}, uses_teacher=True
    ),
    supervised=MethodEntry(".methods:Method", uses_unlabeled=False),
    pi=MethodEntry(".methods:Pi", prefers_soft_targets=True, trains_target=True),
    temporal_ensembling=MethodEntry(
        ".methods:TemporalEnsembling",
        {"decay": "ensemble_decay"},
        prefers_soft_targets=True,
        needs_single_label=True,
        uses_ensemble=True,
    ),
    pseudo_label=MethodEntry(".methods:PseudoLabel", required_loss="confident"),
    freematch=MethodEntry(
        ".adaptive:FreeMatch", {"momentum": "ema_decay", "cap": "confidence_threshold"}, **_ADAPTIVE
    ),
    softmatch=MethodEntry(".adaptive:SoftMatch", {"momentum": "ema_decay"}, **_ADAPTIVE),
)


@dataclass(frozen=True)
class NetworkEntry(Entry):
    """A function from a `networks.spec.NetworkSpec` to a list of layers."""

    pretrained: bool = False
    per_pixel: tuple[bool, ...] = (False,)  # the values of `TaskEntry.per_pixel` that it supports
    published_width: int | None = None
    min_image_size: int = 8
    cpu_seconds_per_image: float = 0.0  # roughly, on two cores, to warn of runs that take days

    def mode(self, finetune: bool) -> str:
        if not self.pretrained:
            return "scratch"
        return "finetune" if finetune else "frozen"


class _Networks(dict[str, NetworkEntry]):
    def __missing__(self, name: str) -> NetworkEntry:
        if not plugins.is_plugin(name):
            raise KeyError(name)
        return NetworkEntry(name, per_pixel=(False, True))


NETWORKS = _Networks(
    convnet13=NetworkEntry(
        ".networks.convnet13:layers", min_image_size=12, cpu_seconds_per_image=0.014
    ),
    shake_shake=NetworkEntry(
        ".networks.residual:shake_shake", published_width=96, cpu_seconds_per_image=0.12
    ),
    wrn28=NetworkEntry(".networks.residual:wrn28", published_width=32, cpu_seconds_per_image=0.01),
    resnext152=NetworkEntry(
        ".networks.resnext:layers", published_width=128, cpu_seconds_per_image=1
    ),
    compact=NetworkEntry(".networks.compact:layers"),
    speednet=NetworkEntry(".networks.speednet:layers"),
    unet=NetworkEntry(".networks.unet:layers", per_pixel=(True,), min_image_size=16),
    pretrained=NetworkEntry(".heads.linear:layers", pretrained=True, per_pixel=(False, True)),
)

# Functions from a `backbones.interface.BackboneSpec` to a `Backbone`, by how --backbone starts.
# The longest match wins.
BACKBONES = {
    "": Entry(".backbones.hub:load"),
}

# Subclasses of `pipelines.interface.Pipeline`.
PIPELINES = {
    "pixels": Entry(".pipelines.pixels:Pixels"),
    "frozen_features": Entry(".pipelines.frozen:FrozenFeatures"),
    "fine_tuning": Entry(".pipelines.fine_tuning:FineTuning"),
    "frozen_patches": Entry(".pipelines.patches:FrozenPatches"),
    "patch_fine_tuning": Entry(".pipelines.fine_tuning:PatchFineTuning"),
}
