"""Runs that go wrong say so. That a healthy one stays quiet is in test_loop.py."""

from pathlib import Path

import numpy as np
import pytest

from mean_teacher_tf import losses, train
from mean_teacher_tf.commands.train import read_config
from mean_teacher_tf.ema import EMA
from tests.helpers import TINY, last_checkpoint

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--consistency_weight=1e6 --rampup=0 --noise=10 --dropout=0", "in one class"),
        ("--noise=0 --shift=0 --rotate=0 --zoom=0 --dropout=0 --ema_decay=0 --rampup=0", "is zero"),
    ],
)
def test_each_warning_is_given_once(flags, words, capsys):
    train(read_config([*TINY, "--steps=300", "--eval_every=50", *flags.split()]), save=False)
    assert capsys.readouterr().err.count(words) == 1


def test_a_teacher_that_hardly_moves_is_noticed(capsys, monkeypatch):
    monkeypatch.setattr(EMA, "decay_after", lambda self, step: 0.9999)
    train(read_config([*TINY, "--steps=300", "--eval_every=50"]), save=False)
    assert capsys.readouterr().err.count("points behind its student") == 1


def test_a_loss_that_is_not_finite_is_named(refused, monkeypatch):
    monkeypatch.setattr(losses, "mse", lambda logits, target: logits[:, 0] * np.inf)
    line = refused("train", *TINY, "--checkpoint_every=1", "--run_dir=run")
    assert "The consistency loss is not finite at step 1" in line
    assert not Path("run/checkpoints").exists() and not Path("run/export").exists()


def test_a_weight_that_is_not_finite_never_reaches_a_checkpoint(refused, monkeypatch):
    def spoil(self, batch, logs):
        if batch == 7:  # a running mean, which no loss depends on
            self.model.teacher.layers[0].mean.assign(np.full(4, np.nan))

    monkeypatch.setattr(EMA, "on_train_batch_end", spoil)
    line = refused("train", *TINY, "--checkpoint_every=5", "--run_dir=run")
    assert "The weight teacher/conv1a/mean is not finite at step 10" in line
    assert last_checkpoint("run")["step"] == 5 and not Path("run/export").exists()
