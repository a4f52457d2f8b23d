"""Result, teacher and export belong to one model, whatever has happened to the directory."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mean_teacher_tf import UserError, train
from mean_teacher_tf.commands.train import read_config
from mean_teacher_tf.data.published import digits
from tests.helpers import TINY, assert_same_state, class_folders, read_json
from tests.serving import Server

FLAGS = (*TINY, "--steps=30", "--checkpoint_every=20", "--strong_augment")
TRAIN = ("train", *FLAGS, "--run_dir=run")


@pytest.fixture
def run(reference):
    return Path(shutil.copytree(reference, "run"))


def cut_short(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def assert_is_the_reference_model(run, reference):
    expected = np.load(reference / "predictions.npz")["test"]
    images = digits.read(8).test.images[:]
    assert_allclose(np.load(run / "predictions.npz")["test"], expected, atol=1e-5)
    assert_allclose(keras.saving.load_model(run / "teacher.keras")(images), expected, atol=1e-5)
    served = Server(run / "export/1").run("pixels", images=images)["probabilities"]
    assert_allclose(served, expected, atol=1e-5)
    errors = [read_json(each / "result.json")["test_error"] for each in (run, reference)]
    assert errors[0] == errors[1]


def test_a_run_that_a_callback_stops_stays_resumable(reference):
    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.stop_training = batch == 6

    config = read_config(TRAIN[1:])
    stopped = train(config, callbacks=[Stop()])
    assert not stopped.finished and not stopped.teacher_file.exists()
    assert [file.name for file in stopped.checkpoints.iterdir()] == ["step-0000000007.npz"]
    with pytest.raises(UserError, match="has not finished"):
        stopped.result()
    assert train(config, save=False).result()["step"] == 30
    assert_same_state("run", reference)


@pytest.mark.parametrize(
    "names",
    [
        "export/1/saved_model.pb predictions.npz",
        "export/1/variables/variables.data-00000-of-00001 result.json",
        "teacher.keras digests.npz config.flags",
    ],
)
def test_files_that_are_cut_short_are_rebuilt(names, run, reference, cli):
    for name in names.split():
        cut_short(run / name)
    output = cli(*TRAIN)
    assert "Rebuilding" in output and "already finished" not in output
    assert_is_the_reference_model(run, reference)
    assert "already finished" in cli(*TRAIN)


def test_a_teacher_without_checkpoints_is_never_trained_again(run, reference, cli):
    for name in ("checkpoints", "export"):
        shutil.rmtree(run / name)
    for name in ("result.json", "predictions.npz"):
        (run / name).unlink()
    cli(*TRAIN, "--replicas=2")  # which would give other weights
    assert (run / "teacher.keras").read_bytes() == (reference / "teacher.keras").read_bytes()
    assert_is_the_reference_model(run, reference)


def test_what_cannot_be_rebuilt_is_named_and_left_alone(run, refused):
    cut_short(run / "teacher.keras")
    max(run.glob("checkpoints/*")).unlink()
    export = (run / "export/1/saved_model.pb").stat().st_mtime_ns
    assert "run/teacher.keras is damaged, and there is neither" in refused(*TRAIN)
    assert (run / "export/1/saved_model.pb").stat().st_mtime_ns == export
    assert "teacher.keras is damaged" in refused("export", "--run_dir=run", "--export_dir=models")


def test_a_command_that_needs_a_damaged_file_names_it(run, refused):
    cut_short(run / "digests.npz")
    class_folders("test", 1, colours=["red"])
    Path("test/red").rename("test/3")
    assert "digests.npz cannot be read" in refused("evaluate", "--run_dir=run", "--test=test")
