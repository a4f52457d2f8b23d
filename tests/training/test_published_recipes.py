"""Each published recipe for a few steps, on made-up CIFAR-10 and SVHN in TFDS's own format."""

from unittest import mock

import numpy as np
import pytest
import tensorflow_datasets as tfds
from numpy.testing import assert_allclose, assert_array_equal

from mean_teacher_tf import train
from mean_teacher_tf.commands.train import read_config
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.data.published import tfds_catalog
from mean_teacher_tf.runs.teacher import load_teacher
from mean_teacher_tf.training.build import build
from tests.helpers import events, mirrored, overridden

pytestmark = pytest.mark.slow


def made_up(split, count):
    random = np.random.default_rng([len(split), count])
    for i in range(count):
        image = random.integers(0, 256, (32, 32, 3), np.uint8)
        yield i, {"image": image, "label": i % 10, "id": f"{split}_{i}"}


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("tfds"))
    for name, extra in (("cifar10", {}), ("svhn_cropped", {"extra": 30})):
        builder = tfds_catalog.find(name, folder)
        sizes = {"train": 20 if extra else 1100, "test": 10} | extra
        splits = {split: made_up(split, count) for split, count in sizes.items()}
        with mock.patch.object(type(builder), "_split_generators", lambda *_, s=splits: s):
            builder.download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
            )
    small = "--labels=10 --steps=4 --batch_size=10 --image_size=12 --width=4 --precision=float32"
    return lambda flags: read_config(
        overridden(f"--data_dir={folder}", *f"{small} {flags}".split())
    )


@pytest.mark.parametrize(
    "flags",
    [
        "--dataset=cifar10 --labels=1000",
        "--dataset=svhn --extra_images=20",
        "--dataset=svhn --method=temporal_ensembling",
        "--preset=laine_aila --method=pi --labels=1000",
        "--preset=shake_shake",
        "--preset=fixmatch --confidence_threshold=0.1",
    ],
)
def test_both_losses_are_at_work(flags, configured, three_blocks):
    config = configured(flags)
    saved = config.model.network == "shake_shake"  # the only one whose layers no other test saves
    run = train(config, save=saved)
    logged = events(run.tensorboard / "train")
    assert all(value > 0 for _, value in logged["loss/classification"])
    assert logged["loss/consistency"][-1][1] > 0
    if saved:
        answer = load_teacher(run).predict(load_data(config).test.images[:]).probabilities
        assert_allclose(answer, run.predictions("test"), atol=1e-5)


@pytest.mark.parametrize("shared", [True, False])
def test_a_shared_flip_mirrors_both_views_or_neither(shared, configured):
    flags = "--preset=laine_aila --network=compact --standardize=image --shift=0 --noise=0"
    config = configured(f"{flags} --shared_flip={shared}")
    model = build(config, (data := load_data(config)).train, mirrored(1)).model
    images = model.shared_view(data.train.images[:40], [0, 0], "student")
    one, two = model.view(images, [0, 1], "student"), model.view(images, [0, 2], "teacher")
    assert np.array_equal(one, two) == shared
    assert np.array_equal(images, data.train.images[:40]) != shared


def test_a_frozen_backbone_gets_a_small_set_enlarged_on_demand(configured):
    lazy = load_data(configured("--dataset=svhn --network=pretrained --image_size=48")).train
    stored = load_data(configured("--dataset=svhn --image_size=48")).train
    assert not isinstance(lazy.images.parts[0], np.ndarray)
    assert_array_equal(lazy.images[:], stored.images[:])
    assert_array_equal(lazy.digests, stored.digests)
    assert np.abs(lazy.perceptual_hashes[:].astype(int) - stored.perceptual_hashes[:]).max() <= 1


def test_extra_images_join_without_labels_and_leave_the_split_alone(configured):
    plain = load_data(configured("--dataset=svhn")).train
    more = load_data(configured("--dataset=svhn --extra_images=25")).train
    assert_array_equal(more.labels, [*plain.labels, *[-1] * 25])
    assert_array_equal(more.digests[:20], plain.digests)
    assert len(set(more.digests)) == 45
    with pytest.raises(Exception, match="--extra_images=31 is more than the 30"):
        load_data(configured("--dataset=svhn --extra_images=31"))
