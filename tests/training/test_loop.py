"""Whole runs on digits."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from mean_teacher_tf import train
from mean_teacher_tf.commands import main
from mean_teacher_tf.commands.train import read_config
from mean_teacher_tf.data import published, split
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


def test_the_default_run_as_a_user_sees_it(cli):
    process = start_training()
    output = process.communicate()[0]
    assert process.returncode == 0, output
    topics = [
        line[:11].strip() for line in output.splitlines() if not line.startswith(("Training", " "))
    ]
    assert topics == [
        "Recipe",
        "Devices",
        "Splits",
        "Run",
        "Result",
        "Export",
        "TensorBoard",
        "TF Serving",
    ]
    (run,) = Path("runs").iterdir()
    result = json.loads((run / "result.json").read_text())
    assert (result["format_version"], result["step"]) == (2, 1500)
    assert result["test_error"] < 0.05 and result["seconds_per_step"] > 0
    assert len(read_csv(run / "split.csv")) == 50

    logged = events(run / "tensorboard/train")
    assert logged.keys() >= {
        *("loss/total", "loss/classification", "loss/consistency", "train/agreement"),
        *("schedule/ema_decay", "schedule/consistency_weight", "schedule/learning_rate"),
        *("train/images_per_second", "predicted_class/unlabeled", "confusion/test"),
        *("views/image_student_teacher", "_hparams_/session_start_info", "final/test_error"),
    }
    assert logged["schedule/ema_decay"][0] == (25, pytest.approx(0.96))
    teacher, student = (
        events(run / "tensorboard" / who)["error/test"] for who in ("teacher", "student")
    )
    assert teacher != student and teacher[-1][0] == student[-1][0] == 1500

    before = (run / "result.json").stat().st_mtime_ns
    assert "already finished" in cli("train", f"--flagfile={run / 'config.flags'}", "--log_every=7")
    assert (run / "result.json").stat().st_mtime_ns == before

    # The claim behind the product, in a pair that shares labels, first weights and test images.
    # In a third of the steps, the twin sees more labelled rows than the run did.
    baseline = train(labels_only(read_config(["--steps=500"])), save=False)
    labels = published.digits(None).test.labels
    scores = [ClassScores(each.predictions("test"), labels) for each in (Run(run), baseline)]
    assert scores[0].compared_with(scores[1]).word == "helped"


@pytest.mark.parametrize(
    "flags", ["--replicas=4 --standardize=zca", "--replicas=2 --precision=bfloat16"]
)
def test_the_export_is_the_float32_teacher_whose_error_was_reported(flags):
    run = train(read_config([*TINY, "--steps=200", "--batch_size=32", *flags.split()]))
    test = published.digits(8).test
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


def test_hidden_labels_cannot_influence_training(monkeypatch):
    config = read_config([*TINY, "--steps=20"])
    data = published.digits(8)
    # Only labels beyond the last one kept are scrambled, so that the same images are chosen.
    order = split._shuffled(np.arange(len(data.train)), config.seed, 1)
    kept = split.keep_labels(data.train, 50, data.classes, config.seed).labeled
    hidden = order[np.flatnonzero(kept[order])[-1] + 1 :]
    labels = data.train.labels.copy()
    labels[hidden] = np.random.default_rng(0).permutation(labels[hidden])
    assert (labels != data.train.labels).sum() > 900

    train(dataclasses.replace(config, run_dir="true"), save=False)
    scrambled = dataclasses.replace(data, train=data.train.relabeled(labels))
    monkeypatch.setattr(published, "digits", lambda size: scrambled)
    train(dataclasses.replace(config, run_dir="scrambled"), save=False)
    assert_same_state("true", "scrambled")


def test_a_profile_is_captured():
    run = train(read_config([*TINY, "--steps=10", "--profile"]), save=False)
    (trace,) = run.tensorboard.glob("plugins/profile/*/*.xplane.pb")
    assert b"Conv2D" in trace.read_bytes()


def test_the_papers_recipe_warns_cpu_users_before_reading_any_data(monkeypatch, capsys):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(published, "tfds_set", interrupt)
    assert main(["train", "--dataset=cifar10", "--labels=4000"]) == 130
    assert "days on two CPU cores. --preset=cifar10_fast" in capsys.readouterr().err
