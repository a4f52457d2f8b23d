"""Every method, network, pipeline and task, by name. A new one is added here and nowhere else.

Entries hold import paths, so that flags can be checked without loading TensorFlow.
"""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mean_teacher_tf.recipes import plugins


@dataclass(frozen=True)
class Entry:
    path: str  # module:name

    def load(self) -> Any:
        is_ours = self.path.startswith("mean_teacher_tf.")
        return pkgutil.resolve_name(self.path) if is_ours else plugins.load(self.path)


SomeEntry = TypeVar("SomeEntry", bound=Entry)


class Open(dict[str, SomeEntry]):
    """Entries by name, in which MODULE:NAME stands for the user's own code."""

    def __init__(self, own: Callable[[str], SomeEntry], entries: dict[str, SomeEntry]) -> None:
        super().__init__(entries)
        self.own = own

    def __missing__(self, name: str) -> SomeEntry:
        if not plugins.is_own(name):
            raise KeyError(name)
        return self.own(name)


@dataclass(frozen=True)
class MethodEntry(Entry):
    """A subclass of `methods.Method`."""

    arguments: Mapping[str, str] = field(default_factory=dict)  # the flag that fills each one
    required_loss: str | None = None  # the only --consistency that it works with
    prefers_soft_targets: bool = False  # whether it replaces a preset's `confident` by `mse`
    only_classifies: bool = False  # whether it needs each image to have one class
    sets_threshold: bool = False  # whether it decides for itself which targets are sure enough


@dataclass(frozen=True)
class NetworkEntry(Entry):
    """A function from a `networks.spec.NetworkSpec` to a list of layers."""

    pretrained: bool = False
    per_pixel: tuple[bool, ...] = (False,)  # the kinds of task that it can do
    published_width: int | None = None
    min_image_size: int = 8
    # A rough figure for a step of its paper's recipe on two cores, to warn of runs that take days.
    cpu_seconds_per_row: float = 0.0


@dataclass(frozen=True)
class TaskEntry(Entry):
    """A subclass of `tasks.interface.Task`."""

    in_words: str
    per_pixel: bool = False
    closed_form: Entry | None = None  # the function that fits its head on a frozen backbone


METHODS = Open(
    MethodEntry,
    {
        "mean_teacher": MethodEntry(
            "mean_teacher_tf.methods:TeacherTargets",
            arguments={"share": "teacher_share", "steps": "steps"},
        ),
        "supervised": MethodEntry("mean_teacher_tf.methods:Method"),
        "pi": MethodEntry("mean_teacher_tf.methods:Pi", prefers_soft_targets=True),
        "temporal_ensembling": MethodEntry(
            "mean_teacher_tf.methods:TemporalEnsembling",
            arguments={"decay": "ensemble_decay"},
            prefers_soft_targets=True,
            only_classifies=True,
        ),
        "pseudo_label": MethodEntry(
            "mean_teacher_tf.methods:PseudoLabel", required_loss="confident"
        ),
        "freematch": MethodEntry(
            "mean_teacher_tf.adaptive:FreeMatch",
            arguments={"momentum": "ema_decay", "cap": "confidence_threshold"},
            required_loss="confident",
            only_classifies=True,
            sets_threshold=True,
        ),
        "softmatch": MethodEntry(
            "mean_teacher_tf.adaptive:SoftMatch",
            arguments={"momentum": "ema_decay"},
            required_loss="confident",
            only_classifies=True,
            sets_threshold=True,
        ),
    },
)

NETWORKS = Open(
    lambda path: NetworkEntry(path, per_pixel=(False, True)),
    {
        "convnet13": NetworkEntry(
            "mean_teacher_tf.networks.convnet13:layers",
            min_image_size=12,
            cpu_seconds_per_row=0.014,
        ),
        "shake_shake": NetworkEntry(
            "mean_teacher_tf.networks.residual:shake_shake",
            published_width=96,
            cpu_seconds_per_row=0.12,
        ),
        "wrn28": NetworkEntry(
            "mean_teacher_tf.networks.residual:wrn28", published_width=32, cpu_seconds_per_row=0.01
        ),
        "resnext152": NetworkEntry(
            "mean_teacher_tf.networks.resnext:layers", published_width=128, cpu_seconds_per_row=1.0
        ),
        "compact": NetworkEntry("mean_teacher_tf.networks.compact:layers"),
        "speednet": NetworkEntry("mean_teacher_tf.networks.speednet:layers"),
        "unet": NetworkEntry(
            "mean_teacher_tf.networks.unet:layers", per_pixel=(True,), min_image_size=16
        ),
        "pretrained": NetworkEntry(
            "mean_teacher_tf.backbones.loading:layers", pretrained=True, per_pixel=(False, True)
        ),
    },
)

# Subclasses of `pipelines.interface.Pipeline`. `Config.pipeline` says which one a recipe uses.
PIPELINES = {
    "pixels": Entry("mean_teacher_tf.pipelines.pixels:Pixels"),
    "frozen_features": Entry("mean_teacher_tf.pipelines.frozen:FrozenFeatures"),
    "fine_tuning": Entry("mean_teacher_tf.pipelines.fine_tuning:FineTuning"),
    "frozen_patches": Entry("mean_teacher_tf.pipelines.patches:FrozenPatches"),
    "patch_fine_tuning": Entry("mean_teacher_tf.pipelines.fine_tuning:PatchFineTuning"),
}

TASKS = {
    "classification": TaskEntry(
        "mean_teacher_tf.tasks.classification:Classification",
        "each image has one class",
        closed_form=Entry("mean_teacher_tf.heads.ridge:fit"),
    ),
    "multilabel": TaskEntry(
        "mean_teacher_tf.tasks.multilabel:MultiLabel",
        "each image has any number of the classes, as tags",
        closed_form=Entry("mean_teacher_tf.heads.ridge_multilabel:fit"),
    ),
    "segmentation": TaskEntry(
        "mean_teacher_tf.tasks.segmentation:Segmentation",
        "each pixel has one class",
        per_pixel=True,
    ),
}
