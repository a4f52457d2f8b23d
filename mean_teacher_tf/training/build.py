"""From a config and its data to a compiled model, its batches and its EMA callback."""

import dataclasses
import inspect
import typing
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf import losses, pipelines, schedules, tasks
from mean_teacher_tf.augment.views import View
from mean_teacher_tf.backbones.interface import Backbone
from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.batches import Batches, Steps
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.ema import EMA
from mean_teacher_tf.engine.devices import usual_steps_per_execution
from mean_teacher_tf.engine.optimizers import OPTIMIZERS
from mean_teacher_tf.inference.model import InferenceModel, Outputs
from mean_teacher_tf.inference.output import CalibratedOutput
from mean_teacher_tf.methods import Method
from mean_teacher_tf.model import MeanTeacher
from mean_teacher_tf.networks.build import precision
from mean_teacher_tf.networks.spec import NetworkSpec
from mean_teacher_tf.pipelines.interface import AnyView, Inputs, Pipeline, WeightsByLayer
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.schema import AlgorithmConfig, OptimizationConfig
from mean_teacher_tf.runs import checkpoints
from mean_teacher_tf.tasks.interface import Task


@dataclass(frozen=True)
class TrainingState:
    """Everything that a run has in memory."""

    config: Config
    task: Task
    pipeline: Pipeline
    inputs: Inputs
    batches: Batches
    model: MeanTeacher
    ema: EMA
    # A float32 copy of the network outside the strategy. It is evaluated, and saved in the end.
    float32_network: keras.Model
    inference: InferenceModel  # built around that copy
    initial_variables: Arrays  # for `refit`; they are kept only if the pipeline trains quickly

    def predict(self, examples: Examples, network: keras.Model | None = None) -> np.ndarray:
        """Uncalibrated predictions of the teacher or of `network`, computed as in an export."""
        self.float32_network.set_weights((network or self.model.teacher).get_weights())
        batches = (each.for_scoring for each in self.pipeline.predict(self.inference, examples))
        return self.task.predictions(batches, examples.labels, examples.label_store)

    def as_exported(self, predictions: np.ndarray, examples: Examples, task: Task) -> np.ndarray:
        """The teacher's `predictions`, with no decision of `task` left to rounded features."""
        close = np.flatnonzero(task.is_close_call(predictions)) if self.pipeline.rounds else ()
        if not len(close):
            return predictions
        self.float32_network.set_weights(self.model.teacher.get_weights())
        exact = pipelines.for_config(self.config.replace(precision="float32"))
        outputs = Outputs.concatenate(exact.predict(self.inference, examples.take(close)))
        predictions = predictions.copy()
        predictions[close] = outputs.probabilities
        return predictions

    def fit_in_memory(self, batches: Batches | None = None) -> None:
        """Take all the steps, with nothing logged or saved."""
        steps = Steps(batches or self.batches, 0, self.config.optimization.steps)
        self.model.fit(steps, callbacks=[self.ema], verbose=0)

    @property
    def mirrored_standardize(self) -> keras.Layer:
        """The replicas' copy of the layer that the view standardises with."""
        return typing.cast(AnyView, self.model.view).standardize

    def head_weights(self) -> WeightsByLayer:
        """For a fine-tuning run to start with, if this one trains on a frozen backbone."""
        return {
            "standardize": self.inputs.standardize.get_weights(),
            "logits": self.model.teacher.get_weights(),
        }


def build(
    config: Config,
    train: Examples,
    strategy: tf.distribute.Strategy,
    start: TrainingState | None = None,
) -> TrainingState:
    task = tasks.from_description(train.label_store.describe())
    pipeline = pipelines.for_config(config)
    if start and start.inputs.unlike:
        train = train.take(~np.isin(train.digests, start.inputs.unlike["digests"]))
    inputs = pipeline.prepare(train)
    if start:
        inputs = dataclasses.replace(inputs, unlike=start.inputs.unlike)
        weights, targets = start.head_weights(), start.inputs.initial_targets
        inputs = dataclasses.replace(inputs, initial_weights=weights, initial_targets=targets)
    batches = batches_of(config.optimization, config.seed, inputs, train)
    spec = NetworkSpec.from_config(
        config.model, inputs.shape, len(task.classes), config.data.task_entry.per_pixel
    )
    keras.utils.set_random_seed(config.seed)
    float32_network = pipeline.network(spec)
    pipeline.initialize(float32_network, inputs)
    with strategy.scope():
        with precision(config.runtime.precision):
            student = pipeline.network(
                dataclasses.replace(spec, patch_dropout=config.model.patch_dropout)
            )
            if config.model.teacher_dropout is not None:
                spec = dataclasses.replace(spec, dropout=config.model.teacher_dropout)
            teacher = pipeline.network(spec)
        student.set_weights(float32_network.get_weights())
        views = inputs.mirrored_view(), pipeline.shared_view
        model = _compiled_model(config, task, student, teacher, *views)
        model.prepare_for(batches, len(task.classes))
        if inputs.initial_targets is not None:
            model.method.start_from(inputs.initial_targets)

    algorithm, pixel_shape = config.algorithm, train.images.shape[1:]
    rampup_steps = config.optimization.steps_in(algorithm.rampup)
    ema = EMA(algorithm.ema_decay, algorithm.ema_decay_rampup, rampup_steps)
    output = CalibratedOutput(activation=task.objective().activation)
    layers = pipeline.frozen_backbone(pixel_shape[0]), inputs.standardize, *float32_network.layers
    inference = InferenceModel.from_layers(pixel_shape, [*filter(None, layers), output])
    variables = checkpoints.variables_of(model) if pipeline.trains_quickly else {}
    initial = {name: variable.numpy() for name, variable in variables.items()}
    return TrainingState(
        config, task, pipeline, inputs, batches, model, ema, float32_network, inference, initial
    )


def batches_of(config: OptimizationConfig, seed: int, inputs: Inputs, train: Examples) -> Batches:
    examples = inputs.examples or train
    sizes, balance = (config.batch_size, config.labeled_per_batch), config.balance_classes
    store = examples.label_store
    return Batches(inputs.train, examples.labels, *sizes, seed, balance, store, inputs.crops)


def _compiled_model(
    config: Config, task: Task, student: keras.Model, teacher: keras.Model, view: View, shared: View
) -> MeanTeacher:
    algorithm, optimization, runtime = config.algorithm, config.optimization, config.runtime
    model = MeanTeacher(
        student,
        view,
        schedules.ramp_up(algorithm.consistency_weight, optimization.steps_in(algorithm.rampup)),
        consistency=_consistency(algorithm),
        consistency_on_labeled=algorithm.consistency_rows == "all",
        method=_method(algorithm, optimization.steps),
        logit_distance=config.model.logit_distance or 0.0,
        shared_view=shared,
        weak_labeled=config.augment.weak_labeled,
        teacher=teacher,
        objective=task.objective(config.augment.cutmix),
        seed=config.seed,
    )
    schedule = rates(optimization, algorithm.rampup)
    optimizer = OPTIMIZERS[optimization.optimizer](
        schedule, optimization.weight_decay, optimization.decay_all
    )
    optimizer.rate_scales = _rate_scales(student, optimization)
    xla = "auto" if runtime.xla == "auto" else runtime.xla == "on"
    steps = runtime.steps_per_execution or usual_steps_per_execution()
    model.compile(optimizer, metrics=(), jit_compile=xla, steps_per_execution=steps)
    return model


def _rate_scales(network: keras.Model, config: OptimizationConfig) -> tuple[float, ...]:
    """Layer-wise decay: a backbone learns more slowly than its head, and most so at its input."""
    backbones = [layer for layer in network.layers if isinstance(layer, Backbone)]
    scales = {
        id(weight): config.backbone_lr_scale * config.layer_decay**depth
        for backbone in backbones
        for member in backbone.members()
        for depth, weights in enumerate(member.weights_by_depth())
        for weight in weights
    }
    return tuple(scales.get(id(each), 1.0) for each in network.trainable_weights) if scales else ()


def _method(config: AlgorithmConfig, steps: int) -> Method:
    """A user's subclass gets those of its base class's arguments that it takes."""
    method_class = config.entry.load()
    if not (isinstance(method_class, type) and issubclass(method_class, Method)):
        raise UserError(f"--method={config.method} must be a subclass of methods.Method.")
    taken, flags = inspect.signature(method_class).parameters, vars(config) | {"steps": steps}
    takes_any = any(each.kind is each.VAR_KEYWORD for each in taken.values())
    arguments = config.entry.arguments.items()
    return method_class(**{name: flags[f] for name, f in arguments if name in taken or takes_any})


def _consistency(config: AlgorithmConfig) -> losses.Consistency:
    threshold = 0.0 if config.entry.sets_threshold else config.confidence_threshold
    return {
        "mse": losses.mse,
        "kl": losses.kl,
        "tau": losses.blended_kl(config.tau),
        "sharpened": losses.sharpened,
        "confident": losses.confident(threshold),
    }[config.consistency]


def rates(config: OptimizationConfig, rampup: float = 0.0) -> schedules.Rates:
    return schedules.Rates(
        config.learning_rate,
        config.steps,
        lr_rampup=config.steps_in(config.lr_rampup),
        lr_rampdown=config.steps_in(config.lr_rampdown),
        shape=config.lr_shape,
        beta1_end=config.beta1_end,
        beta2_rampup=config.beta2_rampup,
        rampup=config.steps_in(rampup),
        lr_start=config.lr_start,
    )
