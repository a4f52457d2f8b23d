"""Whole runs on digits."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from mean_teacher_tf import resolve, train
from mean_teacher_tf.commands import main
from mean_teacher_tf.commands.train import read_config
from mean_teacher_tf.data import split
from mean_teacher_tf.data.published import digits, tfds
from mean_teacher_tf.recipes.flagfiles import as_arguments
from mean_teacher_tf.recipes.resolve import labels_only
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.tasks.classification.metrics import ClassScores
from tests import helpers
from tests.helpers import TINY, assert_same_state, events, read_csv, start_training

# As TF Serving loads it: in a Session, in a process that has never seen this package.
IN_A_SESSION = """
import sys, numpy as np, tensorflow as tf
images = np.load("images.npy")
files = [tf.io.encode_png(image).numpy() for image in images]
with tf.compat.v1.Session(graph=tf.Graph()) as session:
    graph = tf.compat.v1.saved_model.load(session, ["serve"], sys.argv[1])
    for name, key, value in ("serving_default", "image_bytes", files), ("pixels", "images", images):
        signature = graph.signature_def[name]
        fetches = {output: info.name for output, info in signature.outputs.items()}
        answer = session.run(fetches, {signature.inputs[key].name: value})
        np.savez(name, **answer | {"class_name": answer["class_name"].astype(str)})
assert "mean_teacher_tf" not in sys.modules
"""


@pytest.fixture(scope="module")
def default_run(tmp_path_factory):
    """`python train.py`: its run, and what it printed."""
    folder = tmp_path_factory.mktemp("default")
    process = start_training(cwd=folder)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    (path,) = (folder / "runs").iterdir()
    return Run(path), output


def test_the_default_run_prints_only_its_own_lines(default_run):
    lines = [line for line in default_run[1].splitlines() if not line.startswith(("Training", " "))]
    before, after = ["Recipe", "Devices", "Data", "Run"], ["Export", "TensorBoard", "TF Serving"]
    assert [line[:11].strip() for line in lines] == [*before, "Result", *after]


def test_the_default_run_learns_from_50_labels(default_run):
    run, _ = default_run
    result = run.result()
    assert (result["format_version"], result["step"]) == (3, 1500)
    assert result["test_error"] < 0.05 and result["seconds_per_step"] > 0
    assert len(read_csv(run.path / "split.csv")) == 50


def test_the_default_run_logs_its_curves(default_run):
    run, _ = default_run
    logged = events(run.tensorboard / "train")
    assert logged.keys() >= {
        *("loss/total", "loss/classification", "loss/consistency", "train/agreement"),
        *("schedule/ema_decay", "schedule/consistency_weight", "schedule/learning_rate"),
        *("train/images_per_second", "predicted_class/unlabeled", "confusion/test"),
        *("views/image_student_teacher", "_hparams_/session_start_info", "final/test_error"),
    }
    assert logged["schedule/ema_decay"][0] == (25, pytest.approx(0.96))
    teacher, student = (events(run.tensorboard / w)["error/test"] for w in ("teacher", "student"))
    assert teacher != student and teacher[-1][0] == student[-1][0] == 1500


def test_the_default_runs_flagfile_finds_it_finished(default_run, cli, monkeypatch):
    run, _ = default_run
    monkeypatch.chdir(run.path.parent.parent)
    before = run.result_file.stat().st_mtime_ns
    assert "already finished" in cli(
        "train", f"--flagfile={run.path}/config.flags", "--log_every=7"
    )
    assert run.result_file.stat().st_mtime_ns == before


def test_the_default_run_beats_its_labels_only_baseline(default_run):
    """The two share their labels, initial weights and test images.

    In a third of the steps, the baseline sees more labelled images than the run did.
    """
    baseline = train(labels_only(read_config(["--steps=500"])), save=False)
    labels = digits.read(None).test.labels
    scores = [ClassScores(each.predictions("test"), labels) for each in (default_run[0], baseline)]
    assert scores[0].compared_with(scores[1]).word == "helped"


@pytest.mark.slow
def test_python_does_by_default_what_the_command_does(transformer, cli):
    helpers.class_folders("set", 6)
    flags = {"dataset": "set", "labels": 9, "backbone": str(transformer), "image_size": 16}
    cli("train", *as_arguments(flags), "--steps=5", "--run_dir=command")
    train(resolve(**flags, steps=5, run_dir="python"))

    def contents(folder):
        verdict = Run(Path(folder)).verdict()
        verdict["summary"].pop()  # it names the folder
        files = (file for file in Path(folder).rglob("*") if "tfevents" not in file.name)
        return verdict, sorted(file.relative_to(folder) for file in files)

    assert contents("python") == contents("command")
    assert contents("python")[0]["basis"] == "cross-validation"
    for run in (".", "labels_only"):
        assert_same_state(Path("python", run), Path("command", run))


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", ["--replicas=4 --standardize=zca", "--replicas=2 --precision=bfloat16"]
)
def test_the_export_is_the_float32_teacher_whose_error_was_reported(flags):
    run = train(read_config([*TINY, "--steps=200", "--batch_size=32", *flags.split()]))
    test = digits.read(8).test
    np.save("images.npy", test.images[:])
    subprocess.run([sys.executable, "-c", IN_A_SESSION, run.export / "1"], check=True)
    result = run.result()
    assert result["test_error"] < 0.6
    for signature in ("serving_default", "pixels"):
        answer = np.load(f"{signature}.npz")
        assert (answer["probabilities"].dtype, answer["class_id"].dtype) == (np.float32, np.int64)
        assert np.mean(answer["class_id"] != test.labels) == result["test_error"]
        assert list(answer["class_name"]) == [str(i) for i in answer["class_id"]]
        assert_allclose(answer["probabilities"], run.predictions("test"), atol=1e-5)

    reader = tf.train.load_checkpoint(str(run.export / "1/variables/variables"))
    saved = [reader.get_tensor(name) for name in reader.get_variable_to_shape_map()]
    kernels = {each.tobytes() for each in saved if np.ndim(each) == 4}
    state = helpers.last_checkpoint(run.path)
    assert kernels == {v.tobytes() for k, v in state.items() if k[:7] == "teacher" and v.ndim == 4}


@pytest.mark.slow
def test_hidden_labels_cannot_influence_training(monkeypatch):
    config = read_config([*TINY, "--steps=20"])
    data = digits.read(8)
    # Only labels beyond the last one kept are scrambled, so that the same images are chosen.
    order = split._shuffled(np.arange(len(data.train)), config.seed, 1)
    kept = split.keep_labels(data.train, 50, config.seed).labeled
    hidden = order[np.flatnonzero(kept[order])[-1] + 1 :]
    labels = data.train.labels.copy()
    labels[hidden] = np.random.default_rng(0).permutation(labels[hidden])
    assert (labels != data.train.labels).sum() > 900

    train(config.replace(run_dir="true"), save=False)
    scrambled = dataclasses.replace(data, train=data.train.relabeled(labels))
    monkeypatch.setattr(digits, "read", lambda *_: scrambled)
    train(config.replace(run_dir="scrambled"), save=False)
    assert_same_state("true", "scrambled")


@pytest.mark.slow
def test_a_profile_is_captured():
    run = train(read_config([*TINY, "--steps=10", "--profile"]), save=False)
    (trace,) = run.tensorboard.glob("plugins/profile/*/*.xplane.pb")
    assert b"Conv2D" in trace.read_bytes()


def test_the_papers_recipe_warns_cpu_users_before_reading_any_data(monkeypatch, capsys):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(tfds, "read", interrupt)
    assert main(["train", "--dataset=cifar10", "--labels=4000"]) == 130
    assert "days on two CPU cores. --preset=cifar10_fast" in capsys.readouterr().err
