"""A whole run with many steps to a call."""

import signal
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from mean_teacher_tf import schedules, train
from mean_teacher_tf.base.errors import Interrupted
from mean_teacher_tf.commands.train import read_config
from mean_teacher_tf.training.callbacks import progress
from tests.helpers import TINY, events, last_checkpoint

FLAGS = (*TINY, "--steps=47", "--log_every=10", "--eval_every=25", "--checkpoint_every=20")


@pytest.fixture(autouse=True)
def any_length_is_quick_enough(monkeypatch):
    monkeypatch.setattr(progress, "MAX_EXECUTION_SECONDS", 1e6)


def run(*flags, after_execution=lambda step: None):
    """Trains in run/, and returns the steps at which executions ended."""
    ends = []

    class Note(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            ends.append(int(self.model.step.numpy()))
            after_execution(ends[-1])

    train(read_config([*FLAGS, "--run_dir=run", *flags]), callbacks=[Note()], save=False)
    return ends


def assert_like(reference):
    ours, theirs = last_checkpoint("run"), last_checkpoint(reference)
    for name in theirs:
        assert_allclose(ours[name], theirs[name], rtol=1e-3, atol=1e-5, err_msg=name)
    for who, tag in (("train", "schedule/ema_decay"), ("teacher", "error/test")):
        curves = (events(Path(each, "tensorboard", who))[tag] for each in ("run", reference))
        assert_allclose(*curves, rtol=1e-3)


def test_logs_evaluations_and_checkpoints_fall_on_their_steps(reference):
    assert run("--steps_per_execution=16") == [1, 2, 3, 10, 16, 20, 25, 30, 32, 40, 47]
    assert_like(reference)
    losses = (events(Path(each, "tensorboard/train"))["loss/total"] for each in ("run", reference))
    assert_allclose(*losses, rtol=1e-3)
    assert [int(file.stem[5:]) for file in sorted(Path("run/checkpoints").iterdir())] == [40, 47]


def test_after_ctrl_c_a_run_resumes_under_another_value(reference):
    def press(step):
        if step == 10:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(Interrupted, match="saved at step 16"):
        run("--steps_per_execution=16", after_execution=press)
    assert last_checkpoint("run")["step"] == 16
    assert run("--steps_per_execution=7")[0] == 17
    assert_like(reference)


def test_slow_steps_do_not_share_a_call(monkeypatch):
    monkeypatch.setattr(progress, "MAX_EXECUTION_SECONDS", 0)
    assert run("--steps_per_execution=16", "--steps=8") == list(range(1, 9))


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--xla=on", "--replicas=2"])
def test_a_loss_that_is_not_finite_is_named_by_its_own_step(flag, refused, monkeypatch):
    def spoilt_at_step_27(value, steps):
        return lambda completed: tf.where(completed == 26, np.inf, 1.0)

    monkeypatch.setattr(schedules, "ramp_up", spoilt_at_step_27)
    line = refused("train", *FLAGS, flag, "--steps_per_execution=16", "--run_dir=run")
    assert "The loss is not finite at step 27" in line
    assert last_checkpoint("run")["step"] == 20
