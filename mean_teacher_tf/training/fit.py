"""Taking one run's training steps, from its last checkpoint, with its logs and checkpoints."""

from collections.abc import Sequence
from contextlib import closing

import keras

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.data.batches import Steps
from mean_teacher_tf.data.dataset import Splits
from mean_teacher_tf.engine.devices import Devices
from mean_teacher_tf.runs import checkpoints
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.training.build import TrainingState
from mean_teacher_tf.training.callbacks import tensorboard
from mean_teacher_tf.training.callbacks.monitor import Evaluation, Logging
from mean_teacher_tf.training.callbacks.progress import Clock, ExecutionLength, Profile, ProgressBar
from mean_teacher_tf.training.callbacks.saving import Checkpoint, FiniteLoss


def fit(
    state: TrainingState,
    splits: Splits,
    run: Run,
    devices: Devices,
    topic: str,
    user_callbacks: Sequence[keras.callbacks.Callback] = (),
) -> Clock:
    """The clock says at which step training ended, and how fast it was."""
    clock, runtime = _resume(state, run, devices), state.config.runtime
    if devices.is_chief:
        tensorboard.forget_after(clock.step, run.tensorboard)
    if clock.step == clock.total:
        return clock
    writer = tensorboard.TensorBoardWriter(run.tensorboard, active=devices.is_chief)
    bar = ProgressBar(clock, topic)

    def save(arrays: Arrays) -> None:
        if devices.is_chief:
            writer.flush()  # first, so that a kill leaves no gap in the curves
            checkpoints.save(run.checkpoints, arrays)

    intervals = runtime.log_every, runtime.eval_every, runtime.checkpoint_every
    callbacks = [state.ema, clock, ExecutionLength(clock, devices, intervals), FiniteLoss(clock)]
    callbacks.append(Logging(state, clock, writer, runtime.log_every))  # it resets the metrics
    if devices.is_chief:
        callbacks.append(Evaluation(state, splits, clock, writer, bar, runtime.eval_every))
        callbacks += [Profile(run.tensorboard)] if runtime.profile else []
    if clock.step == 0:
        writer.hyperparameters({k: v for k, v in state.config.flags().items() if k != "run_dir"})
    checkpoint = Checkpoint(clock, runtime.checkpoint_every, devices, save)
    callbacks += [bar, checkpoint, *user_callbacks]
    with closing(writer), closing(bar), checkpoint.active():
        steps = Steps(state.batches, clock.step, clock.total)
        state.model.fit(steps, callbacks=callbacks, verbose=0)
    return clock


def _resume(state: TrainingState, run: Run, devices: Devices) -> Clock:
    variables = checkpoints.variables_of(state.model)
    restored = checkpoints.restore(run.checkpoints, variables) if devices.is_chief else {}
    devices.broadcast([variable.value for variable in variables.values()])
    if step := int(state.model.step.numpy()):
        messages.say("Resuming", f"from step {step:,}")
    return Clock(step, state.config.optimization.steps, restored.get("timed"))
