"""From a recipe and its data to a compiled model, its batches and its EMA callback."""

from dataclasses import dataclass

import keras
import tensorflow as tf

from mean_teacher_tf import inputs, losses, methods, networks, schedules
from mean_teacher_tf.augment import Augment
from mean_teacher_tf.config import Config
from mean_teacher_tf.data.batches import Batches
from mean_teacher_tf.data.examples import Data, spread
from mean_teacher_tf.ema import EMA
from mean_teacher_tf.evaluation import Predictor
from mean_teacher_tf.model import MeanTeacher
from mean_teacher_tf.optimizer import OPTIMIZERS, Rates


@dataclass(frozen=True)
class Parts:
    inputs: inputs.Inputs
    batches: Batches
    model: MeanTeacher
    ema: EMA
    predictor: Predictor


def assemble(config: Config, data: Data, strategy: tf.distribute.Strategy) -> Parts:
    feed = inputs.prepare(config, data.train)
    batches = Batches(
        feed.train,
        data.train.labels,
        config.batch_size,
        config.labeled_per_batch,
        config.seed,
        config.balance_classes,
    )

    def network(dropout: float | None = None) -> keras.Sequential:
        return networks.build(
            config.network,
            feed.shape,
            len(data.classes),
            dropout=config.dropout if dropout is None else dropout,
            momentum=config.bn_momentum,
            width=config.width,
            backbone=config.backbone,
            dual_head=config.logit_distance is not None,
        )

    # One float32 copy outside the strategy is initialised, and later evaluates and is exported.
    keras.utils.set_random_seed(config.seed)
    plain = network()
    if config.network != "pretrained":
        first = feed.train[spread(len(feed.train), 100)]
        networks.initialize(plain, feed.view(first, tf.constant([config.seed, -1]), "teacher"))

    rampup = config.steps_in(config.rampup)
    with strategy.scope():
        with networks.precision(config.precision):
            student, teacher = network(), network(config.teacher_dropout)
        student.set_weights(plain.get_weights())
        model = MeanTeacher(
            student,
            feed.mirrored_view(),
            schedules.ramp_up(config.consistency_weight, rampup),
            consistency=_consistency(config),
            consistency_on_labeled=config.consistency_rows == "all",
            method=_method(config, batches, len(data.classes)),
            logit_distance=config.logit_distance or 0.0,
            shared_view=Augment(flip=config.flip and config.shared_flip),
            weak_labeled=config.weak_labeled,
            teacher=teacher,
            seed=config.seed,
        )
        optimizer = OPTIMIZERS[config.optimizer](
            rates(config), config.weight_decay, config.decay_all
        )
        model.compile(optimizer, jit_compile={"on": True, "off": False}.get(config.xla, "auto"))
    ema = EMA(config.ema_decay, config.ema_decay_rampup, rampup)
    return Parts(feed, batches, model, ema, Predictor(feed.standardize, plain))


def _method(config: Config, batches: Batches, classes: int) -> methods.Method:
    options = {"decay": config.ensemble_decay} if config.method == "temporal_ensembling" else {}
    method = methods.METHODS[config.method](**options)
    method.build(batches, classes)
    return method


def _consistency(config: Config) -> losses.Consistency:
    return {
        "mse": losses.mse,
        "kl": losses.kl,
        "tau": losses.blended_kl(config.tau),
        "confident": losses.confident(config.confidence_threshold),
    }[config.consistency]


def rates(config: Config) -> Rates:
    return Rates(
        config.learning_rate,
        config.steps,
        lr_rampup=config.steps_in(config.lr_rampup),
        lr_rampdown=config.steps_in(config.lr_rampdown),
        shape=config.lr_shape,
        beta1_end=config.beta1_end,
        beta2_rampup=config.beta2_rampup,
        rampup=config.steps_in(config.rampup),
    )
