"""Runs made by release 0.3.0, which stand for users' own. See tests/stored/README.md."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from mean_teacher_tf import MeanTeacher, load
from mean_teacher_tf.augment import colour
from mean_teacher_tf.commands.train import read_config
from mean_teacher_tf.recipes import presets
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.migrations.files import with_current_names
from tests.helpers import ROOT, TINY, last_checkpoint, read_json

BACKBONE = "--backbone=../backbone --image_size=8"
PHOTOS = "--dataset=../photos/labeled --labels=6 --unlabeled=../photos/rest --test=../photos/test"
MASKS = "--dataset=masks-train --test=masks-test --feature_views=1"
COMMANDS = {
    "frozen": f"{PHOTOS} {BACKBONE}",
    "finetuned": f"{PHOTOS} {BACKBONE} --finetune --batch_size=4 --noverdict",
    "tags": f"--dataset=tags-train.csv --test=tags-test.csv {BACKBONE} --noverdict",
    "masks": f"{MASKS} {BACKBONE} --noverdict",
    "interrupted": "--method=softmatch --width=4 --image_size=8 --batch_size=16",
}
FINISHED = [run for run in COMMANDS if run != "interrupted"]


def first_command(run):
    return "train", *COMMANDS[run].split(), "--steps=20", "--precision=float32", f"--run_dir={run}"


def assert_predicts_as_it_did(run, tolerance):
    found = load(run).predict(sorted(Path("../photos/test").rglob("*.png")))
    expected = np.load(f"expected/{run}.npz")
    probabilities = [each.probabilities for each in found]
    assert_allclose(probabilities, expected["probabilities"], atol=tolerance)
    assert [each.label for each in found] == list(expected["labels"])


@pytest.fixture(autouse=True)
def stored(monkeypatch):
    shutil.copytree(ROOT / "tests/stored", ".", dirs_exist_ok=True)
    for file in Path("format2").rglob("config.flags"):
        file.write_text(file.read_text().replace("/stored", str(Path.cwd())))
    monkeypatch.chdir("format2")


@pytest.fixture(autouse=True)
def every_preset_has_changed_since(monkeypatch):
    read = presets.read
    changes = {"learning_rate": 0.5, "dropout": 0.45, "weight_decay": 0.3}
    monkeypatch.setattr(presets, "read", lambda name: read(name) | changes)


@pytest.mark.parametrize("run", FINISHED)
def test_it_predicts_what_it_did_without_its_backbones_folder(run):
    shutil.rmtree("../backbone")
    assert_predicts_as_it_did(run, tolerance=1e-4)


@pytest.mark.parametrize("run", COMMANDS)
def test_its_first_command_and_its_flagfile_still_give_its_recipe(run):
    recipe = Run(Path(run)).config().recipe()
    assert read_config(first_command(run)[1:]).recipe() == recipe
    assert read_config([f"--flagfile={run}/config.flags"]).recipe() == recipe


def jitter_of_that_release(pixels, strength, seed):
    shape = [tf.shape(pixels)[0], 1, 1, 6]
    draws = tf.random.stateless_uniform(shape, seed, -strength, strength)
    contrast, saturation, brightness, tint = tf.split(draws, [1, 1, 1, 3], axis=3)
    pixels += contrast * (pixels - tf.reduce_mean(pixels, [1, 2, 3], keepdims=True))
    pixels += saturation * (pixels - tf.reduce_mean(pixels, 3, keepdims=True))
    return pixels + 60 * (brightness + 0.4 * tint)


@pytest.mark.parametrize("run", FINISHED[1:])
def test_from_its_earlier_checkpoint_it_ends_as_it_did(run, cli, monkeypatch):
    monkeypatch.setattr(colour, "jitter", jitter_of_that_release)  # nothing else has changed
    stored = last_checkpoint(run)
    for name in ("result.json", "teacher.keras", "checkpoints/step-0000000020.npz"):
        Path(run, name).unlink()
    output = cli(*first_command(run))
    assert "from step 10" in output and "keeps its recipe" in output
    state = last_checkpoint(run)
    expected = with_current_names(stored, state)
    assert len(state) == len(stored)
    for name in (name for name in state if name.startswith("teacher/")):
        assert_allclose(state[name], expected[name], atol=2e-3, err_msg=name)
    assert_predicts_as_it_did(run, tolerance=5e-3)
    assert Path(run, "export/1/saved_model.pb").exists()


@pytest.mark.slow
def test_an_interrupted_run_ends_as_it_would_have(cli):
    assert "from step 10" in cli(*first_command("interrupted"))
    predictions = np.load("interrupted/predictions.npz")["test"][:100]
    assert_allclose(predictions, np.load("expected/interrupted.npz")["test"], atol=2e-3)


def test_a_finished_run_and_its_baseline_are_never_trained_again(cli):
    verdict = read_json("frozen/verdict.json")
    assert cli(*first_command("frozen")).count("already finished") == 2
    assert read_json("frozen/verdict.json").items() >= (verdict | {"format_version": 3}).items()
    cli("export", "--run_dir=frozen", "--model=labels_only", "--export_dir=models")
    assert Path("models/1/saved_model.pb").exists()


@pytest.mark.slow
def test_a_command_that_asks_for_another_recipe_is_refused(cli, refused):
    assert "--seed is 0 there and 1 here" in refused(*first_command("interrupted"), "--seed=1")
    other = "--preset=small", "--dataset=digits", "--labels=50"
    assert "holds another run" in refused(*first_command("interrupted"), *other)
    todays = "train", *TINY, "--steps=1", "--run_dir=today"
    cli(*todays, "--noise=0.1")
    assert "--noise is 0.1 there" in refused(*todays)


def test_the_librarys_saved_weights_carry_on():
    x, y = np.arange(32, dtype="f").reshape(8, 4) / 32, np.arange(8) % 3 - 1
    model = MeanTeacher(keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)]))
    model.compile(steps_per_execution=2)
    model.load_weights("library.weights.h5")
    model.fit(x, y, 4, verbose=0)
    assert_allclose(model(x), np.load("expected/library.npz")["probabilities"], atol=1e-5)
