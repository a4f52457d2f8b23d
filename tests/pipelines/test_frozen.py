"""The photos recipe on a tiny transformer, and on photos that a few labels get wrong."""

import dataclasses
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from mean_teacher_tf import UserError, pipelines, train
from mean_teacher_tf.data import folds
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.recipes.resolve import labels_only
from mean_teacher_tf.runs.teacher import load_task, load_teacher
from mean_teacher_tf.tasks import interface
from mean_teacher_tf.training import refit
from mean_teacher_tf.training.build import build
from tests.helpers import class_folders, mirrored, photo, read_csv, softmax
from tests.serving import Server


def error(config):
    return train(config, save=False).result()["test_error"]


@pytest.mark.slow
def test_the_pool_lowers_the_error_and_the_consistency_loss_keeps_it_low(hard):
    assert error(hard()) < 0.75 * error(labels_only(hard()))
    # At this rate the head can forget where it started, unless its targets hold it.
    held, free = (error(hard(learning_rate=0.3, consistency_weight=weight)) for weight in (1, 0))
    assert held < free - 0.025


def test_the_baseline_is_the_same_with_any_pool(hard):
    config = labels_only(hard())
    data = load_data(config)
    no_pool = dataclasses.replace(data, train=data.train.take(data.train.labeled))
    runs = [train(config, each, save=False) for each in (data, no_pool)]
    assert_allclose(*(run.predictions("test") for run in runs), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("features", ["mixed", "final"])
def test_training_predict_and_serving_agree_on_the_whole_image(features, recipe, cli):
    """The class shows only at the ends of a long photo, which a central crop would cut off."""
    for root, start in (("set", 0), ("test", 50)):
        for path in class_folders(root, 4, start).glob("*/*"):
            wide = Image.open(path).resize((90, 20))
            wide.paste((128, 128, 128), (30, 0, 60, 20))
            wide.save(path)
    config = recipe(dataset="set", test="test", features=features, learning_rate=0.03)
    run = train(config, verdict=False)
    assert run.result()["test_error"] == 0
    paths, expected = load_data(config).test.names, run.predictions("test")
    served = Server(run.export / "1").run(image_bytes=[Path(path).read_bytes() for path in paths])
    assert_allclose(served["probabilities"], expected, atol=0.02)
    cli("predict", f"--run_dir={run.path}", "--images=test", "--output=predicted.csv")
    confidence = {
        os.path.abspath(row["path"]): row["confidence"] for row in read_csv("predicted.csv")
    }
    assert_allclose([float(confidence[path]) for path in paths], expected.max(1), atol=1e-4)


@pytest.mark.slow
def test_a_run_doubts_wrong_labels_and_flags_unfamiliar_images_wherever_it_is_used(recipe, cli):
    class_folders("set", 12)
    Path("set/red/red0.png").rename("set/blue/planted.png")
    class_folders("new", 5, start=50)
    Image.new("RGB", (40, 30), "black").save("new/black.png")
    run = train(recipe(dataset="set", steps=10), verdict=False)
    first, *others = read_csv(run.path / "suspects.csv")
    assert first["path"].endswith("planted.png") and len(others) == 35
    assert (first["label"], first["suggested"]) == ("blue", "red")
    assert load_teacher(run).output.temperature == run.result()["temperature"] != 1

    flags = "--images=new", "--output=p.csv", "--probabilities"
    assert "uncalibrated" not in cli("predict", f"--run_dir={run.path}", *flags)
    rows = read_csv("p.csv")
    assert list(rows[0]) == ["path", "label", "confidence", "unfamiliar", "blue", "green", "red"]
    flagged = [row["unfamiliar"] == "1" for row in rows]
    assert rows[0]["path"] == "new/black.png" and flagged[0] and sum(flagged) < 6
    served = Server(run.export / "1").run(image_bytes=[Path(r["path"]).read_bytes() for r in rows])
    assert list(served["unfamiliar"]) == flagged
    assert_allclose(served["probabilities"][:, 2], [float(row["red"]) for row in rows], atol=0.02)


def test_a_fold_in_memory_is_the_run_on_that_fold(hard):
    config = hard(steps=20, replicas=2)
    data = load_data(config)
    parts = folds.make(data, 0)[-2:]
    _, predictions = refit.cross_validate(build(config, data.train, mirrored(2)), parts)
    run = train(config, parts[-1], save=False)
    assert_allclose(
        load_task(run).calibrated(predictions), run.predictions("validation"), atol=1e-4
    )


def test_features_are_computed_once_and_no_pixels_are_kept(recipe, monkeypatch):
    monkeypatch.setenv("MEAN_TEACHER_CACHE", "cache")
    class_folders("set", 2)
    config = recipe(dataset="set")
    pipeline = pipelines.for_config(config)
    pipeline.precompute(load_data(config).train)
    (index,) = Path("cache").glob("features-*/index.bin")
    Path("set/red/red0.png").rename("set/blue/relabelled.png")
    photo(Path("set/red/new.png"), "red", 701)
    pipeline.precompute(load_data(config).train)
    assert index.stat().st_size == 7 * 16
    assert not list(Path("cache").glob("pixels*"))

    photo(Path("set/red/late.png"), "red", 702)
    listed = load_data(config).train
    photo(Path("set/red/late.png"), "blue", 702)
    with pytest.raises(UserError, match=r"late\.png has changed"):
        pipeline.precompute(listed)


@pytest.mark.slow
def test_close_calls_are_scored_without_the_rounding_of_bfloat16(hard, monkeypatch):
    monkeypatch.setattr(interface, "CLOSE_CALL", 0.3)
    config = hard(steps=2).replace(precision="bfloat16")
    run = train(config, serve=False, verdict=False)
    exported = load_teacher(run).predict(load_data(config).test.images[:])
    close = load_task(run).uncertainty(softmax(exported.logits)) > 0.8
    gaps = np.abs(exported.probabilities - run.predictions("test")).max(1)
    assert gaps[close].max() < 1e-4 < gaps.max()
