"""Reading images by index, and cropping them at random."""

import os
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from mean_teacher_tf import UserError, load, resolve, train
from mean_teacher_tf.augment.crop import RandomCrop
from mean_teacher_tf.data.batches import Batches
from mean_teacher_tf.data.images import decode, originals
from mean_teacher_tf.data.images.originals import Original, RandomCrops
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.training.build import build, rates
from tests import made_up_imagenet
from tests.helpers import assert_same_state, class_folders, mirrored

SMALL = {"preset": "imagenet", "image_size": 16, "batch_size": 8, "precision": "float32"}


def crop(smallest):
    return RandomCrop((smallest, 1), max_ratio=4 / 3)


def data_of(**flags):
    return load_data(resolve(**SMALL | flags))


@given(st.floats(0.05, 20), st.floats(0.01, 1), st.integers(0, 2**32 - 1))
def test_a_crop_lies_inside_its_image_and_is_nearly_square(aspect, smallest, seed):
    left, top, right, bottom = crop(smallest).box(np.random.default_rng(seed), aspect)
    assert 0 <= left < right <= 1 and 0 <= top < bottom <= 1
    assert 0.749 < aspect * (right - left) / (bottom - top) < 1.334
    assert (right - left) * (bottom - top) > min(smallest, 4 / 3 / aspect, 4 / 3 * aspect) - 1e-9


def test_crops_come_from_the_whole_original_and_keep_its_detail():
    """Red tells the place. Green has stripes that the framed image is too small to show."""
    across = np.arange(1200)
    row = np.stack([across * 255 // 1200, across // 12 % 2 * 255, 0 * across], -1)
    Image.fromarray(np.tile(row, (600, 1, 1)).astype(np.uint8)).save("wide.jpg", quality=95)
    original = Original("wide.jpg", Preprocessing((32, 32, 3), "inset"))
    crops = RandomCrops(originals.lazily(1, lambda _: original), crop(0.02))
    both = crops.read(np.zeros(60, int), [[seed] for seed in range(60)])
    preprocessed = original.read()[0]
    assert_allclose([preprocessed[..., 0].min(), preprocessed[..., 0].max()], [73, 181], atol=3)
    assert both[..., 0].min() < 15 and both[..., 0].max() > 240
    assert both[..., 1].std((2, 3)).max() > 60 > 20 > preprocessed[..., 1].std()
    assert (both[:, 0] != both[:, 1]).any((1, 2, 3)).all()


def test_a_batch_depends_on_its_seed_and_step_but_not_on_the_replicas():
    images = data_of(dataset=class_folders("set", 4)).train

    def batches(seed):
        crops = RandomCrops(images.originals, crop(0.1))
        return Batches(images.images, images.labels, 12, 0, seed, crops=crops)

    whole = batches(0).at(7)
    for replica in range(3):
        for part, expected in zip(batches(0).at(7, replica, 3), whole, strict=True):
            assert_array_equal(part, expected[replica::3])
    for other in (batches(0).at(8), batches(1).at(7)):  # each holds every image once
        mine, theirs = (batch.inputs[np.argsort(batch.ids)] for batch in (whole, other))
        assert (mine != theirs).any((1, 2, 3, 4)).all()


@pytest.mark.parametrize("dataset", ["digits", "set"])
def test_fine_tuning_gives_student_and_teacher_crops_of_their_own(dataset, backbone):
    class_folders("set", 2)
    flags = {"backbone": str(backbone), "image_size": 16, "features": "final", "flip": False}
    crops = {"random_crop": 0.6, "student_crop": 0, "jitter": 0, "batch_size": 16}
    config = resolve(dataset=dataset, finetune=True, precision="float32", **flags | crops)
    setup = build(config, load_data(config).train, mirrored(1))
    inputs = setup.batches.at(0).inputs
    assert inputs.shape[:2] == (16, 2) and (inputs[:, 0] != inputs[:, 1]).any()
    for number, role in enumerate(["student", "teacher"]):
        assert_array_equal(setup.model.view(inputs, [0, 0], role), inputs[:, number])


@pytest.mark.parametrize("recipe", [{"preset": "small"}, {"network": "pretrained"}])
def test_a_file_may_be_saved_again_during_a_run_but_not_replaced(recipe):
    class_folders("set", 2)
    examples = load_data(resolve(dataset="set", image_size=16, **recipe)).train
    crops, path = RandomCrops(examples.originals, crop(0.5)), examples.names[0]
    before = crops.read(np.array([0]), [[0]])
    Image.open(path).save(path, compress_level=0)
    assert_array_equal(crops.read(np.array([0]), [[0]]), before)
    shutil.copyfile(examples.names[1], path)
    with pytest.raises(UserError, match="has changed since the run began"):
        crops.read(np.array([0]), [[0]])


def test_a_listing_opens_no_file_and_may_move_but_not_change(monkeypatch):
    class_folders("set/train", 4)
    class_folders("set/val", 1, start=9)
    flags = {"labels": 6, "identify": "listing"}
    monkeypatch.setattr(decode, "_open", pytest.fail)
    before = data_of(dataset="set", **flags)
    assert before.counts()["labeled"] == before.counts()["unlabeled"] == 6
    shutil.move("set", "moved")
    assert data_of(dataset="moved", **flags).fingerprints() == before.fingerprints()
    Path("moved/train/red/red0.png").write_bytes(b"other")
    assert data_of(dataset="moved", **flags).fingerprints() != before.fingerprints()


def test_a_listing_never_trains_on_a_file_that_it_scores():
    class_folders("set/train", 4)
    class_folders("set/test", 2, start=9)
    os.symlink("set", "link")
    data = data_of(dataset="set", unlabeled="link", validation=3)
    assert tuple(data.counts().values()) == (3, 9, 0, 3, 6)


def test_a_tiff_that_turns_as_it_loads_is_read():
    Image.new("RGB", (100, 60), "red").save("a.tif", tiffinfo={700: b'<x tiff:Orientation="6"/>'})
    assert (decode.read("a.tif", Preprocessing((8, 8, 3))) == (255, 0, 0)).all()


@pytest.mark.slow
def test_a_run_resumes_exactly_and_outlasts_a_damaged_and_a_missing_file(capsys, three_blocks):
    class_folders("set/train", 4)
    class_folders("set/val", 2, start=9)
    Path("set/train/red/damaged.jpg").write_bytes(b"no image")
    flags = SMALL | {"dataset": "set", "labels": 6, "width": 4, "steps": 24, "checkpoint_every": 2}
    whole = train(resolve(**flags, run_dir="whole"), verdict=False)
    assert "damaged.jpg is replaced by a grey image" in "".join(capsys.readouterr())

    def unmount(batch, logs):
        if batch == 3:
            os.rename("set/train", "away")

    config = resolve(**flags, run_dir="stopped")
    with pytest.raises(UserError, match=r"^\S+ cannot be read: No such file.* carries on.$"):
        train(config, callbacks=[keras.callbacks.LambdaCallback(on_train_batch_end=unmount)])
    os.rename("away", "set/train")
    train(config, save=False)
    assert "Resuming" in "".join(capsys.readouterr())
    assert_same_state("whole", "stopped")
    served = load(whole).predict(list(load_data(config).validation.names))
    assert_allclose([each.probabilities for each in served], whole.predictions("validation"), 1e-4)


def test_imagenet_is_read_by_index_and_its_subset_says_which_labels_stay(imagenet):
    drawn = data_of(data_dir=str(imagenet), labels=30)
    listed = data_of(data_dir=str(imagenet), dataset="imagenet2012_subset/10pct")
    assert [tuple(data.counts().values()) for data in (drawn, listed)] == [
        (1000, 30, 30, 0, 20),
        (1000, 20, 40, 0, 20),
    ]
    for examples in (listed.train.take(listed.train.labeled), drawn.test):
        assert_allclose(examples.images[:][..., 0].mean((1, 2)), 25 * examples.labels, atol=6)


def test_the_same_files_serve_a_recipe_that_decodes_them_all_first(imagenet):
    by_index = data_of(data_dir=str(imagenet), labels=30).train
    cached = data_of(data_dir=str(imagenet), labels=30, identify="content").train
    assert_array_equal(cached.images[:], by_index.images[:])
    assert_array_equal(cached.labels, by_index.labels)


def test_imagenet_that_is_absent_or_in_another_format_is_explained(refused, capsys):
    line = refused("train", "--dataset=imagenet2012", "--data_dir=empty")
    assert "ILSVRC2012_img_train.tar and ILSVRC2012_img_val.tar in empty/downloads/manual" in line
    made_up_imagenet.prepare("old", "tfrecord")
    capsys.readouterr()
    assert "cannot be read by index" in refused("train", "--dataset=imagenet2012", "--data_dir=old")
    assert "needs --identify=content" in refused("train", "--preset=imagenet", "--random_crop=0")


def test_the_learning_rate_is_the_papers():
    epochs = np.array([0, 1, 2, 30, 60])
    expected = (0.1 + 0.15 * np.minimum(1, epochs / 2)) * (1 + np.cos(np.pi * epochs / 75)) / 2
    assert_allclose(
        rates(resolve(preset="imagenet").optimization)(epochs * 5765), expected, rtol=1e-3
    )
