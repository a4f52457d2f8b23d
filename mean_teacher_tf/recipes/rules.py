"""Values that follow from other flags under every preset. Each function is a layer of `resolve`."""

import os

from mean_teacher_tf.recipes.config import Config, Values
from mean_teacher_tf.recipes.paths import base_name
from mean_teacher_tf.recipes.registry import METHODS, NETWORKS

# In these sets, a mirror image is another character or none at all.
_CHARACTERS = {"digits", "svhn_cropped", "mnist", "mnist_corrupted", "emnist", "kmnist"}
_CHARACTERS |= {"cmaterdb", "omniglot"}

# A squared error between probabilities is far smaller than a cross-entropy, so it needs more
# weight. With mixed batches the paper gives it 100 times the labelled share of a batch. With
# rows reserved for labels, 30 times the weight that balances the two terms suited our own presets.
SQUARED_ERROR_FACTOR_MIXED = 100
SQUARED_ERROR_FACTOR_RESERVED = 30

# An average with decay d remembers 1/(1 - d) steps. A run must be this many memories long, or its
# teacher and its running statistics would end up describing its start.
TEACHER_MEMORIES_PER_RUN = 15
STATISTICS_MEMORIES_PER_RUN = 150
MIN_BN_MOMENTUM = 0.9  # below it, running statistics are those of a handful of batches

EVALUATIONS_PER_RUN, MIN_EVAL_INTERVAL = 10, 100
LOG_POINTS_PER_RUN = 50


def loss_for_method(values: Values, presets_loss: str) -> Values:
    """The consistency loss that the method, or --tau, calls for."""
    method = METHODS.get(values.get("method", ""))
    if "tau" in values:
        return {"consistency": "tau"}
    if method and method.required_loss:
        return {"consistency": method.required_loss}
    if method and method.prefers_soft_targets and presets_loss in ("confident", "sharpened"):
        return {"consistency": "mse"}
    return {}


def for_data(chosen: Config) -> Values:
    values: Values = {}
    if base_name(chosen.dataset) in _CHARACTERS:
        values["flip"] = False
    if METHODS[chosen.method].sets_threshold:  # its authors cap FreeMatch's on SVHN alone
        values["confidence_threshold"] = (
            0.95 if base_name(chosen.dataset) == "svhn_cropped" else 1.0
        )
    other_files = (
        chosen.unlabeled,
        chosen.test,
        chosen.extra_labels,
        os.path.isabs(chosen.validation),
    )
    if chosen.framing == "crop" and (chosen.from_files or any(other_files)):
        # A user's subject may be anywhere in the picture.
        values["framing"] = "stretch"
    return values


def for_network(chosen: Config) -> Values:
    width = NETWORKS[chosen.network].published_width
    return {"width": width} if width else {}


def for_batch_size(unscaled: Config, chosen: Config) -> Values:
    """The labelled share of a batch stays, and SGD's learning rate follows the batch's size."""
    values: Values = {}
    if unscaled.labeled_per_batch:
        labeled = unscaled.labeled_per_batch * chosen.batch_size // unscaled.batch_size
        values["labeled_per_batch"] = max(1, labeled)
    if unscaled.optimizer == chosen.optimizer == "sgd":  # as the authors do for fewer GPUs
        values["learning_rate"] = unscaled.learning_rate * (chosen.batch_size / unscaled.batch_size)
    return values


def for_shorter_run(unscaled: Config, chosen: Config) -> Values:
    """Averages forget sooner, and the run is looked at more often."""
    steps = chosen.steps
    if steps >= unscaled.steps:
        return {}
    decay = round(max(0.0, 1 - TEACHER_MEMORIES_PER_RUN / steps), 6)
    momentum = max(MIN_BN_MOMENTUM, 1 - STATISTICS_MEMORIES_PER_RUN / steps)
    interval = max(MIN_EVAL_INTERVAL, steps // EVALUATIONS_PER_RUN)
    limits = {
        "ema_decay_rampup": decay,
        "ema_decay": decay,
        "bn_momentum": round(min(decay, momentum), 6),
        "eval_every": interval,
        "checkpoint_every": interval,
        "log_every": max(1, steps // LOG_POINTS_PER_RUN),
    }
    return {name: min(getattr(unscaled, name), limit) for name, limit in limits.items()}


def weight_for_loss(config: Config, presets_loss: str) -> Values:
    """A weight for a squared error where the preset's is for a cross-entropy, or the reverse."""
    is_squared = config.consistency in ("mse", "tau")
    if is_squared == (presets_loss in ("mse", "tau")):
        return {}
    if not config.labeled_per_batch:
        factor = SQUARED_ERROR_FACTOR_MIXED if is_squared else 1 / SQUARED_ERROR_FACTOR_MIXED
        return {"consistency_weight": config.consistency_weight * factor}
    covered_rows = config.batch_size
    if config.consistency_rows == "unlabeled":
        covered_rows -= config.labeled_per_batch
    # At this weight, the mean over labelled rows and the mean over covered rows count the same.
    balanced = config.labeled_per_batch / max(1, covered_rows)
    return {"consistency_weight": balanced * (SQUARED_ERROR_FACTOR_RESERVED if is_squared else 1)}
