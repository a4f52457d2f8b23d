"""Segmentation: its part of the step, its scores, and a run from folders to served masks."""

import base64
import contextlib
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.metrics import jaccard_score

from mean_teacher_tf import Augment, MeanTeacher, UserError, load, losses, resolve, train
from mean_teacher_tf.augment import cutmix
from mean_teacher_tf.data.batches import Batch
from mean_teacher_tf.data.labels import mask_sources
from mean_teacher_tf.data.labels.mask_encoding import MaskEncoding
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.pipelines import mask_views
from mean_teacher_tf.tasks.segmentation.metrics import MaskScores
from mean_teacher_tf.tasks.segmentation.objective import PixelObjective
from tests.helpers import (
    assert_same_state,
    events,
    mask_folders,
    read_csv,
    read_json,
    scene,
    softmax,
)
from tests.serving import Server

RANDOM = np.random.default_rng(0)
SEED = tf.constant([1, 2])
TEACHER = "--run_dir=run", "--model=teacher"


@settings(max_examples=12)
@given(
    st.booleans(),
    st.integers(0, 5),
    st.sampled_from([0, 40]),
    st.sampled_from([0, 0.4]),
    st.integers(0, 99),
)
def test_a_mask_follows_its_image_through_every_geometry(flip, shift, rotate, zoom, seed):
    """Each pixel holds its own place, so the image says where every label must have come from."""
    view, seed = Augment(flip, shift, rotate, zoom), tf.constant([seed, 0])
    places = np.tile(np.indices((12, 12)).transpose(1, 2, 0), (4, 1, 1, 1))
    moved = view(places, seed, "student").numpy()
    masks = (
        PixelObjective()
        .transform_labels(tf.constant(places @ [12, 1], tf.int32), view, seed)
        .numpy()
    )
    assert np.abs(np.stack(np.divmod(masks, 12), -1) - moved).max() <= 0.501


def test_a_mask_follows_its_image_into_the_views_that_a_backbone_encodes():
    train = load_data(resolve(dataset=mask_folders("set", 2, 2), image_size=64)).train
    views = mask_views.with_views(train, 5, 64, flip=True)
    assert len(set(views.digests)) == 12
    for image, mask in zip(views.images[:], views.values, strict=True):
        means = np.array([image[mask == label].mean(0) for label in np.unique(mask)])
        nearest = np.square(image[..., None, :] - means).sum(-1).argmin(-1)
        assert np.mean(np.unique(mask)[nearest] == mask) > 0.93


def test_ignored_pixels_give_no_gradient_and_small_classes_weigh_more():
    labels = np.zeros((1, 10, 10), np.int32)
    labels[0, :2], labels[0, 2, :5] = -1, 1
    logits = tf.zeros((1, 10, 10, 2))
    with tf.GradientTape() as tape:
        tape.watch(logits)
        loss = tf.reduce_sum(PixelObjective().loss(logits, labels))
    pull = np.abs(tape.gradient(loss, logits)).sum(-1)
    assert not pull[labels < 0].any()
    assert pull[0, 2, 0] / pull[0, 9, 9] == pytest.approx(15**0.5, rel=0.01)
    assert pull[labels >= 0].mean() == pytest.approx(1)
    assert not np.any(PixelObjective().loss(logits, np.full_like(labels, -1)))


def test_cutmix_against_numpy():
    view, target = RANDOM.random((5, 6, 6, 3), "f4"), RANDOM.random((5, 24, 24, 2), "f4")
    labeled = np.array([False, True, False, False, False])
    mixed_view, mixed_target = PixelObjective(1.0).mix(view, target, labeled, SEED)
    boxes = cutmix.boxes(tf.constant(1.0 - labeled, tf.float32), 6, SEED).numpy()
    assert_array_equal(boxes.any((1, 2)), ~labeled)
    for row, box in enumerate(boxes):
        for rows, mixed, scale in ((view, mixed_view, 1), (target, mixed_target, 4)):
            expected, large = rows[row].copy(), np.kron(box, np.ones((scale, scale))) > 0
            expected[large] = rows[row - 1][large]
            assert_array_equal(mixed[row], expected)


def step_gradients(labeled, weight, view=lambda x, seed, role: x, **options):
    """Of a network that looks at one pixel at a time, whose teacher is the same."""
    keras.utils.set_random_seed(0)
    network = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(3, 1)])
    model = MeanTeacher(network, view, weight, objective=PixelObjective(1.0), **options)
    masks = np.where(labeled, 0, -1)[:, None, None] * np.ones((8, 8), np.int32)
    images = tf.constant(RANDOM.normal(size=(len(labeled), 8, 8, 3)), tf.float32)
    batch = Batch(images, tf.constant(masks, tf.int32), None, tf.constant(labeled))
    model.step.assign(1)
    gradients, terms, *_ = model._gradients(batch)
    return np.abs(gradients[0]).max(), float(terms["consistency_loss"])


def test_the_step_mixes_the_targets_as_it_mixes_the_view():
    assert step_gradients([False] * 4, 1.0)[1] < 1e-12


def test_unlabelled_images_alone_give_a_gradient():
    options = {"view": Augment(jitter=0.01), "consistency": losses.sharpened}
    assert step_gradients([False] * 4, 1.0, **options)[0] > 1e-3
    assert step_gradients([False] * 4, 0.0, **options)[0] == 0


def test_sharpening_keeps_a_small_class_its_share():
    target = np.log(np.array([[0.9, 0.1]] * 8 + [[0.6, 0.4]] * 2, "f4"))
    logits = tf.zeros((10, 2))
    with tf.GradientTape() as tape:
        tape.watch(logits)
        loss = tf.reduce_sum(losses.sharpened(logits, target))
    sharp = 0.5 - tape.gradient(loss, logits).numpy()  # the gradient is p minus the target
    assert sharp[:, 1].mean() == pytest.approx(softmax(target)[:, 1].mean(), abs=0.02)
    assert sharp[0, 1] < 0.1 and sharp[9, 1] > 0.4


def test_the_interval_is_taken_over_images_and_holds_the_truth():
    def scores(count, seed):
        random = np.random.default_rng(seed)
        rows = np.zeros(count, [(name, float, (2,)) for name in ("right", "predicted", "true")])
        rows["true"] = rows["predicted"] = random.uniform(1e4, 5e4, (count, 2))
        rows["right"] = rows["true"] * random.beta(6, 2, (count, 1))
        return MaskScores(rows, np.arange(count), None)

    truth = scores(100_000, 0).value
    intervals = [scores(8, seed).metrics()[0].interval for seed in range(300)]
    assert 0.9 < np.mean([low <= truth <= high for low, high in intervals]) < 0.99


@pytest.fixture(scope="module")
def trained(transformer, tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("masks")):
        mask_folders("set/train", 12, 3)
        mask_folders("set/test", 4, 4, start=50)
        Path("set/classes.txt").write_text("grass\n<red>\nblue\n")
        flags = {"backbone": str(transformer), "image_size": 96, "steps": 60, "feature_views": 2}
        train(resolve(dataset="set", run_dir="run", tile_size=28, **flags))
    return folder


@pytest.fixture
def result(trained, monkeypatch):
    """That of the run in run/, in a folder that becomes the current one."""
    monkeypatch.chdir(trained)
    return read_json("run/result.json")


def test_a_run_on_masks_reports_its_metrics(result):
    assert read_json("run/run.json")["classes"] == ["grass", "<red>", "blue"]
    verdict = read_json("run/verdict.json")
    assert result["test_miou"] > 0.7
    assert verdict["miou_low"] < verdict["miou"] < verdict["miou_high"]
    assert verdict["difference"] == pytest.approx(verdict["miou"] - verdict["labels_only_miou"])
    assert "image_truth_prediction/test" in events("run/tensorboard/train")
    page = Path("run/report.html").read_text()
    assert "&lt;red&gt;" in page and "<red>" not in page and "predicted: mIoU" in page


def test_predicted_masks_and_evaluate_give_the_runs_own_miou(result, cli, refused):
    cli("predict", *TEACHER, "--images=set/test", "--output=out")
    found, truth = (
        np.stack([Image.open(f"{folder}/{i}.png") for i in range(50, 54)])
        for folder in ("out", "set/test/masks")
    )
    miou = jaccard_score(truth.ravel(), found.ravel(), average="macro")
    assert miou == pytest.approx(result["test_miou"], abs=2e-3)
    rows = read_csv("out/predictions.csv")
    assert [int(row["blue pixels"]) for row in rows] == (found == 255).sum((1, 2)).tolist()
    assert all(int(row["blue regions"]) for row in rows)
    assert "new or empty" in refused("predict", *TEACHER, "--images=set/test", "--output=out")
    assert f"mIoU on 4 images: {miou:.2%}" in cli("evaluate", *TEACHER, "--test=set/test")


def test_each_class_has_its_true_area_on_the_images_with_a_mask(result):
    classifier = load("run", "teacher")
    found = [classifier.predict(f"set/train/images/{i}.png")[0].mask for i in range(3)]
    true = np.bincount(np.ravel([scene(i)[1] for i in range(3)]))
    assert np.bincount(np.ravel(found)) == pytest.approx(true, rel=0.05)
    assert any(classifier.model.output.offsets)
    with pytest.raises(UserError, match="Only classes and tags"):
        classifier.explain("set/test")


def test_a_turned_image_gets_an_upright_mask_from_the_server_and_from_python(result):
    exif = Image.Exif()
    exif[0x0112] = 6
    scene(50)[0].transpose(Image.Transpose.ROTATE_90).save("turned.png", exif=exif)
    request = [{"b64": base64.b64encode(Path("turned.png").read_bytes()).decode()}]
    (answer,) = Server(Path("run/export/1")).rest({"instances": request})["predictions"]
    served = np.asarray(Image.open(io.BytesIO(base64.b64decode(answer["mask_bytes"]["b64"]))))
    upright, turned = load("run", "teacher").predict(["set/test/images/50.png", "turned.png"])
    assert np.mean(served == np.uint8([0, 128, 255])[upright.mask]) > 0.995
    assert np.mean(turned.mask == upright.mask) > 0.995


def test_a_served_mask_is_not_turned_again_when_it_is_trained_on(result):
    exif = Image.Exif()
    exif[0x0112] = 3
    mask_folders("again", 0, 0)
    scene(50)[0].rotate(180).save("again/images/a.png", exif=exif)
    request = [{"b64": base64.b64encode(Path("again/images/a.png").read_bytes()).decode()}]
    (answer,) = Server(Path("run/export/1")).rest({"instances": request})["predictions"]
    Path("again/masks/a.png").write_bytes(base64.b64decode(answer["mask_bytes"]["b64"]))
    record = Record("again/images/a.png", "again/masks/a.png")
    (mask,) = mask_sources.from_files([record], MaskEncoding("grey", [0, 128, 255]))
    (predicted,) = load("run", "teacher").predict("again/images/a.png")
    assert np.mean(np.asarray(mask.read()) == predicted.mask) > 0.995


def test_predict_carries_on_after_a_full_disk(result, cli, refused, monkeypatch):
    command, save = ("predict", *TEACHER, "--output=part"), MaskEncoding.save

    def save_one(self, mask, path):
        if list(path.parent.glob("[!.]*")):
            raise OSError(28, "No space left on device")
        save(self, mask, path)

    with monkeypatch.context() as patch:
        patch.setattr(MaskEncoding, "save", save_one)
        assert "No space left" in refused(*command, "--images=set/test")
    Path("part/.partial-killed.png").touch()
    assert "new or empty" in refused(*command, "--images=set/train")
    cli(*command, "--images=set/test")
    assert sorted(os.listdir("part")) == [*(f"{i}.png" for i in range(50, 54)), "predictions.csv"]


@pytest.mark.parametrize("kind", ["onnx", "litert"])
def test_a_portable_exports_example_stitches_its_tiles_as_predict_does(kind, result, cli):
    cli("export", *TEACHER, f"--export_dir={kind}", f"--format={kind}")
    manifest = read_json(f"{kind}/1/manifest.json")
    assert manifest["outputs"]["mask"]["shape"] == [None, 96, 96]
    command = sys.executable, f"{kind}/1/classify_{kind}.py", f"{kind}/1", "set/test/images/50.png"
    printed = re.findall(r"(\d+)%", subprocess.check_output(command, text=True))
    mask = load("run", "teacher").predict(command[-1])[0].mask
    assert list(map(int, printed)) == pytest.approx(
        100 * np.bincount(mask.ravel()) / mask.size, abs=1
    )


def test_corrected_polygons_are_trained_on(result, cli):
    cli("predict", *TEACHER, "--images=set/test", "--output=drawn", "--polygons")
    content = read_json("drawn/50.json")
    content["shapes"].append({"label": "blue", "points": [[40, 0], [48, 0], [48, 9], [40, 9]]})
    Path("drawn/50.json").write_text(json.dumps(content))
    train_set = load_data(resolve(dataset="set/train", extra_labels="drawn")).train
    (label,) = train_set.labels[[name.endswith("50.png") for name in train_set.names]]
    expected = load("run", "teacher").predict("set/test/images/50.png")[0].mask.copy()
    expected[:9, 40:] = 2
    assert train_set.labeled.sum() == 7
    assert np.mean(np.asarray(train_set.label_store.files[label].read()) == expected) > 0.97


def test_predictions_never_replace_a_drawn_mask(result, cli):
    cli("predict", *TEACHER, "--images=set", "--output=all", "--polygons")
    before, after = (load_data(resolve(dataset="set", extra_labels=e)) for e in ([], "all"))
    assert after.train.labeled.all() and len(after.test) == 4
    drawn = before.train.take(before.train.labeled)
    assert_array_equal(
        after.train.take(np.isin(after.train.digests, drawn.digests)).values, drawn.values
    )


def test_suggest_picks_among_the_images_without_a_mask(result, cli):
    cli("suggest", "--run_dir=run", "--count=4", "--output=next.csv")
    picked = {int(Path(row["path"]).stem) for row in read_csv("next.csv")}
    assert len(picked) == 4 and picked < set(range(3, 12))


@pytest.mark.slow
def test_from_scratch_it_resumes_exactly():
    class Stop(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.stop_training = batch == 2

    def config(name):
        flags = {"network": "unet", "width": 2, "image_size": 16, "steps": 6}
        return resolve(dataset="set", validation=1, optimizer="adam", run_dir=name, **flags)

    mask_folders("set", 8, 4)
    assert not train(config("stopped"), callbacks=[Stop()], save=False).finished
    for name in ("stopped", "whole"):
        train(config(name), save=False)
    assert_same_state("stopped", "whole")


@pytest.mark.slow
def test_fine_tuning_starts_from_the_frozen_decoder_and_moves_the_backbone(transformer):
    flags = {"backbone": str(transformer), "image_size": 96, "steps": 6, "finetune": True}
    config = resolve(dataset=mask_folders("set", 8, 6), validation=2, **flags)
    run = train(config, save=False)
    assert run.result()["validation_miou"] > 0.6
    with np.load(max(run.checkpoints.glob("*.npz"))) as state:
        assert any(state[name].any() for name in state if "optimizer" in name and "block2" in name)


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--network=convnet13", "cannot do segmentation"),
        ("--framing=crop", "not for segmentation"),
        ("--method=temporal_ensembling", "only for classification"),
        ("--ignore=77", "no mask has that value"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flag, words, refused):
    assert words in refused("train", f"--dataset={mask_folders('set', 2, 2)}", flag)
    assert not Path("runs").exists()
