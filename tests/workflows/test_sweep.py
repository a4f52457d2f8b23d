"""Sweeps: their plans and tables, and one with real processes."""

import signal
import subprocess
import sys
import time
from operator import itemgetter
from pathlib import Path

import pytest
from PIL import Image

from mean_teacher_tf.commands import main
from mean_teacher_tf.commands.train import read_config
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.recipes.flagfiles import as_arguments
from mean_teacher_tf.workflows.sweep import runner
from mean_teacher_tf.workflows.sweep.worker import Worker
from tests import helpers
from tests.helpers import TINY, class_folders, events, read_csv


@pytest.fixture
def trained(monkeypatch):
    """Stands in for the training processes. A run's error is its noise plus its seed in percent."""
    configs = []

    def pretend(worker, trial, log):
        configs.append(config := trial.config)
        assert read_config(as_arguments(trial.flags)) == config  # as the worker resolves it
        errors = {"test_error": config.augment.noise + config.seed / 100, "validation_error": 0.5}
        trial.run.write("result.json", errors | {"step": 10, "seconds_per_step": 2.0})

    monkeypatch.setattr(runner, "_train", pretend)
    return configs


def test_a_grid_gives_means_and_deviations_and_more_values_reuse_it(cli, trained):
    output = cli("sweep", "--vary=noise=0.1,0.2,0.3", "--vary=method=pi,supervised", "--seeds=0,2")
    assert len(trained) == 12 and [config.seed for config in trained[:6]] == [0] * 6
    (folder,) = Path("sweeps").iterdir()
    row = read_csv(folder / "results.csv")[3]
    assert [row[name] for name in ("noise", "method", "finished")] == ["0.2", "supervised", "2"]
    assert float(row["test_error_mean"]) == pytest.approx(0.21)
    assert float(row["test_error_sd"]) == pytest.approx(0.02 / 2**0.5)
    cells = [cell.strip() for cell in (folder / "results.md").read_text().split("\n")[5].split("|")]
    assert cells[1:5] == ["noise=0.2 method=supervised", "21.00 ± 1.41", "20.00, 22.00", "20 s"]
    assert "21.00 ± 1.41" in output and Image.open(folder / "results.png").width > 400

    cli("sweep", f"--flagfile={folder}/sweep.flags", "--seeds=0,2,3")
    assert [config.seed for config in trained[12:]] == [3] * 6


def test_one_flag_at_a_time_shares_the_runs_that_are_equal(cli, trained):
    vary = "--vary=noise=0,0.3", "--vary=ema_decay:ema_decay_rampup=0.9,0.99", "--nogrid"
    cli(
        "sweep", *vary, "--also=--dropout=0 --flip", "--seed=4", "--validation=100", "--sweep_dir=s"
    )
    assert [
        itemgetter("noise", "ema_decay", "ema_decay_rampup", "flip")(c.flags()) for c in trained
    ] == [
        (0, 0.99, 0.99, False),
        (0.3, 0.99, 0.99, False),
        (0.3, 0.9, 0.9, False),
        (0.3, 0.99, 0.99, True),
    ]
    assert [row["validation_error_mean"] for row in read_csv("s/results.csv")] == ["0.5"] * 5
    assert "test" not in Path("s/results.md").read_text().lower()


def test_a_run_keeps_its_labels_and_its_scaling_on_the_way_to_the_worker(cli, trained):
    sgd = "--also=--preset=shake_shake --dataset=digits --method=supervised --labeled_per_batch=31"
    cli("sweep", "--vary=network=pretrained", sgd, "--seeds=0")
    assert trained[0].data.labels == 50 and trained[1].optimization.learning_rate < 0.1


def test_other_data_or_another_precision_is_never_taken_for_finished(cli, trained):
    class_folders("a|<b>", 2)
    flags = "sweep", "--vary=dataset=a|<b>", "--vary=precision=float32,bfloat16", "--seeds=0"
    cli(*flags, "--preset=small", "--validation=2", "--sweep_dir=s")
    class_folders("a|<b>", 3)
    cli(*flags, "--preset=small", "--validation=2", "--sweep_dir=s")
    assert len({config.runtime.run_dir for config in trained}) == 4
    assert r"a\|\<b\>" in Path("s/results.md").read_text()


def test_a_sweep_among_the_photos_is_no_class_and_survives_other_execution_flags(cli, trained):
    class_folders(".", 2)
    flags = "sweep", "--dataset=.", "--preset=small", "--validation=2", "--seeds=0"
    cli(*flags)
    cli(*flags, "--checkpoint_every=7", "--also=--precision=bfloat16")
    assert [config.runtime.precision for config in trained] == ["auto", "bfloat16"]
    assert len(RecordLoader().images(Path.cwd(), "unlabeled")) == 6


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--vary=nosie=0,1", "Did you mean noise?"),
        ("--vary=noise", "must look like --vary=noise=VALUE,VALUE"),
        ("--vary=noise:zoom=0:0:0", "must look like"),
        ("--vary=noise=0,loud", "--noise=loud must be"),
        ("--vary=noise=0 --vary=zoom:noise=0", "names noise twice"),
        ("--vary=seed=0,1", "Use --seeds"),
        ("--vary=labels=50,55", "With labels=55: --labels=55 is no multiple"),
        ("--also=--stpes=1", "--also=--stpes=1: --stpes is not a flag"),
        ("--seeds=0-2", "--seeds=0-2 must be"),
        ("--run_dir=x", "Use --sweep_dir"),
        ("--sweep_dir=.", "holds other files"),
        ("--dataset=photos --preset=small", "give --validation or --test"),
        (f"--vary=steps={','.join(map(str, range(1, 401)))}", "1,200 runs"),
    ],
)
def test_mistakes_are_refused_before_any_run(refused, trained, flags, words):
    class_folders("photos", 1)
    assert words in refused("sweep", *flags.split())
    assert not trained and not Path("sweeps").exists()


def test_a_signal_while_the_process_starts_stops_the_sweep_before_its_run(monkeypatch):
    monkeypatch.setattr(Worker, "start", lambda *_: signal.raise_signal(signal.SIGTERM))
    monkeypatch.setattr(Worker, "train", pytest.fail)
    assert main(["sweep", *TINY, "--seeds=0"]) == 128 + signal.SIGTERM


@pytest.mark.slow
def test_a_real_sweep_is_stopped_carries_on_and_gets_past_a_failure(capsys):
    flags = ["sweep", *TINY, "--steps=200", "--checkpoint_every=10", "--seeds=0", "--sweep_dir=s"]
    flags += ["--vary=replicas=3,1", "--also=--replicas=1 --steps=3"]  # 3 does not divide the batch
    command = [sys.executable, "-m", "mean_teacher_tf", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = subprocess.Popen(command, env=helpers.importing_the_checkout(), **pipes)
    while not list(Path("s/runs").glob("*/checkpoints/step-*")):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    process.terminate()
    output = process.communicate()[0]
    assert process.returncode == 128 + signal.SIGTERM and "Traceback" not in output, output
    assert "failed" in output and "not run" in output

    assert main(flags) == 1
    output = capsys.readouterr()
    assert "Resuming" in output.out and "1 of the runs failed" in output.err
    failed, finished, second = read_csv("s/runs.csv")
    assert "--replicas=3 does not divide" in failed["failure"] and not failed["test_error"]
    assert second["test_error"]  # the same process trained it
    logged = events(Path("s/runs", finished["run_dir"], "tensorboard/train"))
    assert logged["final/test_error"] == [(200, pytest.approx(float(finished["test_error"])))]
    assert "_hparams_/session_start_info" in logged
