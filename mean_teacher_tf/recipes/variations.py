"""How each preset varies with the data set, the label count, the method and the machine.

A file in flags/ holds one setting of a recipe. The others are computed here.
"""

import dataclasses
from collections.abc import Callable

from mean_teacher_tf.recipes.config import Config, Values
from mean_teacher_tf.recipes.paths import base_name
from mean_teacher_tf.recipes.registry import MethodEntry
from mean_teacher_tf.recipes.schema import DataConfig

CIFAR10_IMAGES, SVHN_IMAGES = 50_000, 73_257
PAPERS_RAMPUP_STEPS = 40_000  # however long the run is
# The consistency weight when every image has a label. It scales with the labelled fraction.
FULL_WEIGHT, FULL_ENSEMBLING_WEIGHT = 100.0, 30.0
# Half of each batch is labelled where a mixed stream would hold too few labels, or an unknown
# fraction. This is the mix of the authors' quick-start script.
HALF_LABELED = {"labeled_per_batch": 50, "consistency_weight": FULL_WEIGHT / 2}
MIN_PUBLISHED_CIFAR10_LABELS = 1000
# Without a GPU, these presets take fewer steps, which need a shorter EMA and a smaller pool.
ON_A_CPU: dict[str, Values] = {
    "photos_finetune": {
        "steps": 300,
        "max_unlabeled": 6000,
        "ema_decay_rampup": 0.95,
        "ema_decay": 0.95,
        "log_every": 5,
        "eval_every": 300,
        "checkpoint_every": 20,
    },
}


def of_preset(config: Config) -> Values:
    """The values that replace the preset's own, given the data and the method."""
    data, method = config.data, config.algorithm.entry
    if not method.uses_unlabeled:  # it never sees these images, so they must not change its recipe
        data = dataclasses.replace(data, unlabeled=(), extra_images=0)
    return _BY_PRESET[config.preset](data, method) if config.preset in _BY_PRESET else {}


def _all_labeled(data: DataConfig) -> bool:
    """Whether every image is labelled. Users' files are assumed not to be."""
    return not (data.labels or data.from_files or data.unlabeled or data.extra_images)


def _paper_length(steps: int, rampdown_steps: int) -> Values:
    rampup, rampdown = PAPERS_RAMPUP_STEPS / steps, rampdown_steps / steps
    return {"steps": steps, "rampup": rampup, "lr_rampup": rampup, "lr_rampdown": rampdown}


def _cifar10(data: DataConfig, method: MethodEntry) -> Values:
    if _all_labeled(data):
        return {"consistency_weight": FULL_WEIGHT}
    labels = data.labels or 0
    if not method.uses_unlabeled:
        # The paper's baselines take 7.5 steps a label, and ramp down over one step a label.
        steps_per_label, longest_run = 7.5, 150_000
        labels = max(labels, MIN_PUBLISHED_CIFAR10_LABELS)
        labels = min(labels, int(longest_run / steps_per_label))
        steps = int(labels * steps_per_label)
        return _paper_length(steps, rampdown_steps=labels) | {"eval_every": steps // 15}
    if labels < MIN_PUBLISHED_CIFAR10_LABELS:
        return dict(HALF_LABELED)
    return {"consistency_weight": FULL_WEIGHT * labels / CIFAR10_IMAGES}


def _svhn(data: DataConfig, method: MethodEntry) -> Values:
    """The lengths are those that the paper gives for each setting."""
    if _all_labeled(data):
        mixed = {"labeled_per_batch": 0, "consistency_rows": "all"}
        length = _paper_length(180_000, rampdown_steps=25_000)
        return mixed | length | {"consistency_weight": FULL_WEIGHT}
    if not method.uses_unlabeled:
        return _paper_length(40_000, rampdown_steps=10_000)
    if data.extra_images:
        steps = 400_000 if data.extra_images <= 100_000 else 600_000
        return _paper_length(steps, rampdown_steps=0)
    return {}


def _laine_aila(data: DataConfig, method: MethodEntry) -> Values:
    epochs, batch_size = 300, 100
    values: Values = {}
    labeled, images = data.labels or CIFAR10_IMAGES, CIFAR10_IMAGES
    if base_name(data.dataset) == "svhn_cropped":
        labeled, images = data.labels or SVHN_IMAGES, SVHN_IMAGES + data.extra_images
        values = {"standardize": "image", "steps": epochs * (images // batch_size)}
        values["learning_rate"] = 0.001 if method.uses_ensemble else 0.003
    if method.uses_teacher:  # they have no teacher, so its decay is the later paper's
        values |= {"ema_decay_rampup": 0.999, "ema_decay": 0.999}
    labeled_fraction = labeled / images
    if data.from_files or data.unlabeled:  # the fraction is unknown, so it is fixed
        values["labeled_per_batch"], labeled_fraction = batch_size // 2, 0.5
    full_weight = FULL_ENSEMBLING_WEIGHT if method.uses_ensemble else FULL_WEIGHT
    return values | {"consistency_weight": full_weight * labeled_fraction}


def _shake_shake(data: DataConfig, method: MethodEntry) -> Values:
    """The authors have a shorter recipe for 1,000 labels."""
    if data.labels is None or data.labels > MIN_PUBLISHED_CIFAR10_LABELS:
        return {}
    epochs, rampup_epochs, steps_per_epoch = 180, 5, 126
    length = {"steps": epochs * steps_per_epoch, "rampup": rampup_epochs / epochs}
    return length | {"ema_decay_rampup": 0.97, "ema_decay": 0.97}


def _small(data: DataConfig, method: MethodEntry) -> Values:
    """This weight did best for Temporal Ensembling on Fashion-MNIST's validation images."""
    return {"consistency_weight": 15.0} if method.uses_ensemble else {}


_BY_PRESET: dict[str, Callable[[DataConfig, MethodEntry], Values]] = {
    "cifar10": _cifar10,
    "svhn": _svhn,
    "laine_aila": _laine_aila,
    "shake_shake": _shake_shake,
    "small": _small,
}
