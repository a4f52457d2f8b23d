"""--minutes. How well it keeps time is measured by benchmarks/budget.py."""

import time
from pathlib import Path

import pytest

from mean_teacher_tf import resolve
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.training.artifacts import Wanted
from mean_teacher_tf.workflows import budget
from mean_teacher_tf.workflows import train as job
from tests.helpers import TINY, read_json

pytestmark = pytest.mark.slow


def test_the_steps_are_fixed_once_and_the_same_command_finds_them(cli, refused, monkeypatch):
    answers = [30, 99]
    monkeypatch.setattr(budget, "_affordable_steps", lambda *_: answers.pop(0))
    assert "30 steps fit into 2 min" in cli("train", *TINY, "--minutes=2")
    assert "already finished" in cli("train", *TINY, "--minutes=2")
    (run,) = Path("runs").iterdir()
    assert read_json(run / "result.json")["step"] == 30 and answers == [99]
    assert read_json(run / "run.json")["recipe"]["ema_decay"] == 0.5
    assert "already finished" in cli("train", f"--flagfile={run}/config.flags", f"--run_dir={run}")
    assert "cannot go with --steps" in refused("train", "--minutes=2", "--steps=5")


def test_the_budget_covers_reading_the_data(cli, monkeypatch):
    moments = {}

    def noted_load(*arguments):
        moments["reading"] = time.monotonic()
        return load_data(*arguments)

    def affordable(runs, devices, started, seconds):
        moments["started"] = started
        return 2

    monkeypatch.setattr(job, "load_data", noted_load)
    monkeypatch.setattr(budget, "_affordable_steps", affordable)
    cli("train", *TINY, "--minutes=2")
    assert moments["started"] <= moments["reading"]


def test_an_explicit_decay_outlasts_a_short_budget(monkeypatch):
    monkeypatch.setattr(budget, "_affordable_steps", lambda *_: 30)
    config, devices = job.with_devices(resolve(minutes=1, ema_decay=0.97))
    fitted = budget.with_budgeted_steps(config, load_data(config), Wanted(), devices, 0).algorithm
    assert (fitted.ema_decay, fitted.ema_decay_rampup) == (0.97, 0.5)


def test_more_time_buys_more_steps_and_none_is_refused(refused, monkeypatch):
    monkeypatch.setattr(budget, "MAX_TIMED_STEPS", 10)
    config, devices = job.with_devices(resolve(width=4, image_size=8, minutes=10_000))
    fitted = budget.with_budgeted_steps(
        config, load_data(config), Wanted(), devices, time.monotonic()
    )
    assert fitted.optimization.steps > 10_000 and fitted.optimization.minutes is None
    assert "leaves no time to train" in refused("train", *TINY, "--minutes=0.0001")
    assert not Path("runs").exists()
