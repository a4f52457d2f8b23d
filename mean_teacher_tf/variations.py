"""How each preset varies with the data set, the label count and the method.

A file in flags/ holds one setting of a recipe. The others are computed here.
"""

import re
from collections.abc import Callable

from mean_teacher_tf.config import Config, Values


def of(preset: str, chosen: Config) -> Values:
    """What replaces the preset's own values, given the user's choices."""
    return _BY_PRESET[preset](chosen) if preset in _BY_PRESET else {}


def base_name(dataset: str) -> str:
    """A TFDS name without its config and version."""
    return re.split("[/:]", dataset)[0]


def _label_count(chosen: Config) -> int | None:
    """None if every image has a label. Among users' files, few are taken to have one."""
    few = chosen.from_files or chosen.unlabeled or chosen.extra_images
    return chosen.labels or (1 if few else None)


def _paper_length(steps: int, rampdown: int) -> Values:
    """The paper ramps up over 40,000 steps, however long the run is."""
    rampup = 40_000 / steps
    return {"steps": steps, "rampup": rampup, "lr_rampup": rampup, "lr_rampdown": rampdown / steps}


def _cifar10(chosen: Config) -> Values:
    labels = _label_count(chosen)
    if labels is None:
        return {"consistency_weight": 100.0}
    if chosen.method == "supervised":
        count = min(max(labels, 1000), 20_000)  # 7,500 steps per 1,000 labels, within the paper's
        return _paper_length(count * 15 // 2, count)
    if labels < 1000:  # most mixed batches would hold no label; this is the authors' quick mix
        return {"labeled_per_batch": 50, "consistency_weight": 50.0}
    return {"consistency_weight": 100 * labels / 50_000}


def _svhn(chosen: Config) -> Values:
    if _label_count(chosen) is None:
        every_row = {"labeled_per_batch": 0, "consistency_rows": "all"}
        return every_row | {"consistency_weight": 100.0} | _paper_length(180_000, 25_000)
    if chosen.method == "supervised":
        return _paper_length(40_000, 10_000)
    if chosen.extra_images:
        return _paper_length(400_000 if chosen.extra_images <= 100_000 else 600_000, 0)
    return {}


def _laine_aila(chosen: Config) -> Values:
    ensembling, images = chosen.method == "temporal_ensembling", 50_000
    values: Values = {}
    if base_name(chosen.dataset) == "svhn_cropped":
        images = 73_257 + chosen.extra_images
        values = {"standardize": "image", "steps": 300 * (images // 100)}
        values["learning_rate"] = 0.001 if ensembling else 0.003
    if chosen.method == "mean_teacher":  # they have no teacher, so its decay is the later paper's
        values |= {"ema_decay_rampup": 0.999, "ema_decay": 0.999}
    share = (chosen.labels or images - chosen.extra_images) / images
    if chosen.from_files or chosen.unlabeled:  # the share is unknown, so each batch is given one
        values["labeled_per_batch"], share = 50, 0.5
    return values | {"consistency_weight": (30 if ensembling else 100) * share}


def _shake_shake(chosen: Config) -> Values:
    if chosen.labels is None or chosen.labels > 1000:
        return {}
    return {"steps": 180 * 126, "rampup": 5 / 180, "ema_decay_rampup": 0.97, "ema_decay": 0.97}


def _small(chosen: Config) -> Values:
    return {"consistency_weight": 15.0} if chosen.method == "temporal_ensembling" else {}


_BY_PRESET: dict[str, Callable[[Config], Values]] = {
    "cifar10": _cifar10,
    "svhn": _svhn,
    "laine_aila": _laine_aila,
    "shake_shake": _shake_shake,
    "small": _small,
}
