"""Values that follow from other flags under every preset. `resolve.complete` applies each."""

import os

from mean_teacher_tf.recipes.config import Config, Values
from mean_teacher_tf.recipes.paths import base_name
from mean_teacher_tf.recipes.registry import METHODS, NETWORKS
from mean_teacher_tf.recipes.schema import NO_GUIDE, ModelConfig, OptimizationConfig

# In these data sets, a flipped image is another character or none at all.
_CHARACTERS = {"digits", "svhn_cropped", "mnist", "mnist_corrupted", "emnist", "kmnist"}
_CHARACTERS |= {"cmaterdb", "omniglot"}

# A squared error between probabilities is far smaller than a cross-entropy, so it needs more
# weight. With mixed batches the paper gives it 100 times the labelled fraction of a batch. With
# --labeled_per_batch, 30 times the weight that balances the two terms suited our own presets.
SQUARED_ERROR_FACTOR_MIXED = 100
SQUARED_ERROR_FACTOR_RESERVED = 30

# An EMA with decay d has a time constant of 1/(1 - d) steps. A run must last this many of those,
# or its teacher and its batch-norm statistics would still reflect its first steps.
TEACHER_TIME_CONSTANTS = 15
STATISTICS_TIME_CONSTANTS = 150
MIN_BN_MOMENTUM = 0.9  # below it, running statistics are those of a handful of batches
EVALUATIONS_PER_RUN, MIN_EVAL_INTERVAL = 10, 100
LOG_POINTS_PER_RUN = 50


def loss_for_method(values: Values, presets_loss: str) -> Values:
    """The consistency loss that the method, or --tau, calls for."""
    method = METHODS[values.get("method", "mean_teacher")]
    if "tau" in values:
        return {"consistency": "tau"}
    if method.required_loss:
        return {"consistency": method.required_loss}
    if method.prefers_soft_targets and presets_loss in ("confident", "sharpened"):
        return {"consistency": "mse"}
    return {}


def for_data(config: Config) -> Values:
    data, name = config.data, base_name(config.data.dataset)
    values: Values = {"flip": False} if name in _CHARACTERS else {}
    if config.algorithm.entry.sets_threshold:  # FreeMatch's authors cap it on SVHN alone
        values["confidence_threshold"] = 0.95 if name == "svhn_cropped" else 1.0
    other_files = data.unlabeled, data.test, data.extra_labels, os.path.isabs(data.validation)
    if data.framing == "crop" and (data.from_files or any(other_files)):
        values["framing"] = "stretch"  # a user's subject may be anywhere in the image
    return values


def for_network(model: ModelConfig) -> Values:
    width = NETWORKS[model.network].published_width
    return {"width": width} if width else {}


def guide_for_backbone(preset: Values, explicit: Values) -> Values:
    """A preset's guide suits its own backbone. A user's may know the images better than it."""
    chosen = preset | explicit
    is_presets = all(chosen.get(flag) == preset.get(flag) for flag in ("backbone", "features"))
    return {} if is_presets else {"guide": NO_GUIDE}


def for_batch_size(unscaled: OptimizationConfig, chosen: OptimizationConfig) -> Values:
    """The labelled fraction of a batch stays, and SGD's learning rate scales with the batch."""
    values: Values = {}
    if unscaled.labeled_per_batch:
        labeled = unscaled.labeled_per_batch * chosen.batch_size // unscaled.batch_size
        values["labeled_per_batch"] = max(1, labeled)
    if unscaled.optimizer == chosen.optimizer == "sgd":  # as the authors do for fewer GPUs
        values["learning_rate"] = unscaled.learning_rate * (chosen.batch_size / unscaled.batch_size)
    return values


def for_shorter_run(unscaled: Config, steps: int) -> Values:
    """Moving averages get shorter, and so do the intervals between logs and evaluations."""
    if steps >= unscaled.optimization.steps:
        return {}
    decay = round(max(0.0, 1 - TEACHER_TIME_CONSTANTS / steps), 6)
    momentum = max(MIN_BN_MOMENTUM, 1 - STATISTICS_TIME_CONSTANTS / steps)
    interval = max(MIN_EVAL_INTERVAL, steps // EVALUATIONS_PER_RUN)
    limits = {
        "ema_decay_rampup": decay,
        "ema_decay": decay,
        "bn_momentum": round(min(decay, momentum), 6),
        "eval_every": interval,
        "checkpoint_every": interval,
        "log_every": max(1, steps // LOG_POINTS_PER_RUN),
    }
    return {name: min(unscaled.flags()[name], limit) for name, limit in limits.items()}


def weight_for_loss(config: Config, presets_loss: str) -> Values:
    """A weight for a squared error where the preset's is for a cross-entropy, or the reverse."""
    algorithm, labeled = config.algorithm, config.optimization.labeled_per_batch
    is_squared = algorithm.consistency in ("mse", "tau")
    if is_squared == (presets_loss in ("mse", "tau")):
        return {}
    if not labeled:
        factor = SQUARED_ERROR_FACTOR_MIXED if is_squared else 1 / SQUARED_ERROR_FACTOR_MIXED
        return {"consistency_weight": algorithm.consistency_weight * factor}
    covered = config.optimization.batch_size
    if algorithm.consistency_rows == "unlabeled":
        covered -= labeled
    # At this weight, the mean over labelled images and that over covered images count the same.
    balanced = labeled / max(1, covered)
    return {"consistency_weight": balanced * (SQUARED_ERROR_FACTOR_RESERVED if is_squared else 1)}
