"""TFDS, on a small made-up set in its own format."""

from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.published.tfds import read_split
from mean_teacher_tf.runs.migrations.format_1_data import Format1Preprocessing
from tests.helpers import TINY, load

tfds.core.utils.gcs_utils._is_gcs_disabled = True


class MadeUpShades(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "image": tfds.features.Image(shape=(None, None, 1)),
            "shade": tfds.features.ClassLabel(names=["dark", "light"]),
            "id": tfds.features.Text(),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "shade"),
        )

    def _split_generators(self, _):
        sizes = {"train": 20, "validation": 6, "test": 4, "unlabelled": 5}
        return {
            name: self._generate_examples(size, name in ("test", "unlabelled"))
            for name, size in sizes.items()
        }

    def _generate_examples(self, count, secret):
        for i in range(count):
            image = np.full((10 + i, 12, 1), i + 200 * (i % 2), np.uint8)
            yield i, {"image": image, "shade": -1 if secret else i % 2, "id": str(i)}


@pytest.mark.slow
def test_a_set_is_prepared_decoded_and_trained_on(cli):
    data = load(dataset="made_up_shades", data_dir="tfds")
    assert data.counts() == {
        "classes": 2,
        "labeled": 20,
        "unlabeled": 5,
        "validation": 0,
        "test": 6,
    }
    assert data.classes == ("dark", "light")
    for examples in (data.train.take(data.train.labeled), data.test):
        assert ((examples.images[:].mean((1, 2, 3)) > 100) == examples.labels).all()
    flags = "--dataset=made_up_shades", "--data_dir=tfds", "--labels=4", "--steps=60"
    assert "test error on 6 images: teacher 0.00%" in cli("train", *TINY, *flags)


class MadeUpSplits(MadeUpShades):
    """Each of its configs is named after the splits that it has."""

    BUILDER_CONFIGS = tuple(tfds.core.BuilderConfig(name=name) for name in ("train", "train-val"))

    def _split_generators(self, _):
        names = self.builder_config.name.split("-")
        return {name: self._generate_examples(20 // i, False) for i, name in enumerate(names, 1)}


def test_a_set_without_a_test_split_is_scored_all_the_same():
    assert len(load(dataset="made_up_splits/train-val", data_dir="tfds").test) == 10
    first, second = (load(dataset="made_up_splits/train", data_dir="tfds", seed=s) for s in (0, 1))
    assert (len(first.train), sorted(first.test.labels)) == (16, [0, 0, 1, 1])
    assert list(first.test.names) == list(second.test.names)
    assert not set(first.test.names) & set(first.train.names)


def test_emnist_is_turned_upright_unless_a_stored_run_was_trained_on_it_as_it_is():
    builder = tfds.builder("emnist", data_dir="tfds")
    stripe = np.zeros((28, 28, 1), np.uint8)
    stripe[3] = 255

    def as_dataset(self, *_, **__):
        return tf.data.Dataset.from_tensors({"image": stripe, "label": 1})

    with mock.patch.object(type(builder), "as_dataset", as_dataset):
        builder.info.set_splits(tfds.core.SplitDict([tfds.core.SplitInfo("train", [1], 0)]))
        for kind, expected in (
            (Preprocessing, stripe.swapaxes(0, 1)),
            (Format1Preprocessing, stripe),
        ):
            read = read_split(builder, "train", kind((28, 28, 1)), cache_pixels=True)
            assert (read.images[0] == expected).all()
