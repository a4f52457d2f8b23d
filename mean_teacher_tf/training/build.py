"""From a recipe and its data to a compiled model, its batches and its EMA callback."""

import dataclasses
import inspect
import time
from dataclasses import dataclass

import keras
import tensorflow as tf

from mean_teacher_tf import losses, pipelines, schedules, tasks
from mean_teacher_tf.augment.views import View
from mean_teacher_tf.base import messages
from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.batches import Batches, Steps
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.ema import EMA
from mean_teacher_tf.engine.devices import usual_steps_per_execution
from mean_teacher_tf.engine.optimizers import OPTIMIZERS
from mean_teacher_tf.methods import Method
from mean_teacher_tf.model import MeanTeacher
from mean_teacher_tf.networks.build import build_network, precision
from mean_teacher_tf.networks.spec import NetworkSpec
from mean_teacher_tf.pipelines.interface import Inputs, Pipeline
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.registry import METHODS, MethodEntry
from mean_teacher_tf.recipes.validate import check_method
from mean_teacher_tf.runs import checkpoints
from mean_teacher_tf.tasks.interface import Task
from mean_teacher_tf.training.predictor import Predictor


@dataclass(frozen=True)
class TrainingState:
    """Everything that training needs in memory."""

    task: Task
    pipeline: Pipeline
    inputs: Inputs
    mirrored_standardize: keras.Layer  # the replicas' copy of what the view standardises with
    batches: Batches
    model: MeanTeacher
    ema: EMA
    predictor: Predictor
    initial_state: Arrays  # for `refitting`; it is kept only if the pipeline trains quickly
    start_seconds: float  # spent on training the recipe that this one starts from


def build(config: Config, data: Splits, strategy: tf.distribute.Strategy) -> TrainingState:
    task, pipeline = tasks.for_data(data), pipelines.for_recipe(config)
    inputs = pipeline.prepare(data.train, len(data.classes))
    batches = batches_of(config, inputs, data)
    spec = NetworkSpec(
        inputs.shape,
        len(data.classes),
        dropout=config.dropout,
        momentum=config.bn_momentum,
        width=config.width,
        width_scale=config.width_scale,
        backbone=config.backbone,
        dual_head=config.logit_distance is not None,
        mixed_features=config.features == "mixed",
        finetune_share=config.finetune_share,
        per_pixel=config.per_pixel,
        l2_penalty=config.l2_penalty,
    )

    start, start_seconds = None, 0.0
    if inputs.starts_from:
        start, start_seconds = _trained(inputs.starts_from, data, strategy)

    # One float32 copy outside the strategy is initialised, and later evaluates and is exported.
    keras.utils.set_random_seed(config.seed)
    float32_network = build_network(config.network, spec)
    pipeline.initialize(float32_network, inputs, config.seed)
    if start:
        float32_network.get_layer("projection").set_weights(start.inputs.standardize.get_weights())
        float32_network.get_layer("logits").set_weights(start.model.teacher.get_weights())

    with strategy.scope():
        student, teacher = _student_and_teacher(config, spec)
        student.set_weights(float32_network.get_weights())
        view = inputs.mirrored_view()
        model = _compiled_model(config, data, student, teacher, view, pipeline.shared_view())
        model.prepare_for(batches, len(data.classes))
        if inputs.initial_targets is not None:
            model.method.start_from(inputs.initial_targets)
    ema = EMA(config.ema_decay, config.ema_decay_rampup, config.steps_in(config.rampup))
    predictor = Predictor(task, inputs.standardize, float32_network)
    state = checkpoints.state_of(model) if pipeline.trains_quickly else {}
    initial_state = {name: variable.numpy() for name, variable in state.items()}
    return TrainingState(
        task,
        pipeline,
        inputs,
        view.standardize,
        batches,
        model,
        ema,
        predictor,
        initial_state,
        start_seconds,
    )


def _trained(
    config: Config, data: Splits, strategy: tf.distribute.Strategy
) -> tuple[TrainingState, float]:
    messages.say("Starting", f"from the {config.preset} recipe, which takes {config.steps:,} steps")
    setup = build(config, data, strategy)
    began = time.monotonic()
    fit_quietly(config, setup, setup.batches)
    return setup, time.monotonic() - began


def fit_quietly(config: Config, setup: TrainingState, batches: Batches) -> None:
    """All the steps, with nothing logged or saved."""
    setup.model.fit(Steps(batches, 0, config.steps), callbacks=[setup.ema], verbose=0)


def batches_of(config: Config, inputs: Inputs, data: Splits) -> Batches:
    examples = inputs.examples or data.train
    return Batches(
        inputs.train,
        examples.labels,
        config.batch_size,
        config.labeled_per_batch,
        config.seed,
        config.balance_classes,
        examples.label_store,
        inputs.crops,
    )


def _student_and_teacher(config: Config, spec: NetworkSpec) -> tuple[keras.Model, keras.Model]:
    with precision(config.precision):
        student = build_network(config.network, spec)
        if config.teacher_dropout is not None:
            spec = dataclasses.replace(spec, dropout=config.teacher_dropout)
        return student, build_network(config.network, spec)


def _compiled_model(
    config: Config,
    data: Splits,
    student: keras.Model,
    teacher: keras.Model,
    view: View,
    shared_view: View,
) -> MeanTeacher:
    method, entry = _method(config, data.label_store.task)
    model = MeanTeacher(
        student,
        view,
        schedules.ramp_up(config.consistency_weight, config.steps_in(config.rampup)),
        consistency=_consistency(config, entry),
        consistency_on_labeled=config.consistency_rows == "all",
        method=method,
        logit_distance=config.logit_distance or 0.0,
        shared_view=shared_view,
        weak_labeled=config.weak_labeled,
        teacher=teacher,
        objective=tasks.for_data(data).objective(config.cutmix),
        seed=config.seed,
    )
    optimizer = OPTIMIZERS[config.optimizer](rates(config), config.weight_decay, config.decay_all)
    xla = "auto" if config.xla == "auto" else config.xla == "on"
    steps = config.steps_per_execution or usual_steps_per_execution()
    model.compile(optimizer, metrics=(), jit_compile=xla, steps_per_execution=steps)
    return model


def _method(config: Config, task: str) -> tuple[Method, MethodEntry]:
    """A user's own method is treated as the one of ours that it is derived from."""
    chosen = METHODS[config.method].load()
    if not (isinstance(chosen, type) and issubclass(chosen, Method)):
        raise UserError(f"--method={config.method} must be a subclass of methods.Method.")
    ours = {entry.load(): entry for entry in METHODS.values()}
    entry = next(ours[base] for base in chosen.__mro__ if base in ours)
    check_method(config, entry, task)
    taken = inspect.signature(chosen).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in taken.values())
    names = [name for name in entry.arguments if name in taken or takes_any]
    return chosen(**{name: getattr(config, entry.arguments[name]) for name in names}), entry


def _consistency(config: Config, method: MethodEntry) -> losses.Consistency:
    threshold = 0.0 if method.sets_threshold else config.confidence_threshold
    return {
        "mse": losses.mse,
        "kl": losses.kl,
        "tau": losses.blended_kl(config.tau),
        "sharpened": losses.sharpened,
        "confident": losses.confident(threshold),
    }[config.consistency]


def rates(config: Config) -> schedules.Rates:
    return schedules.Rates(
        config.learning_rate,
        config.steps,
        lr_rampup=config.steps_in(config.lr_rampup),
        lr_rampdown=config.steps_in(config.lr_rampdown),
        shape=config.lr_shape,
        beta1_end=config.beta1_end,
        beta2_rampup=config.beta2_rampup,
        rampup=config.steps_in(config.rampup),
        lr_start=config.lr_start,
    )
