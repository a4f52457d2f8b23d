"""TFDS, on a small made-up set in its own format."""

import numpy as np
import pytest
import requests
import tensorflow_datasets as tfds

from mean_teacher_tf.data import published
from tests.helpers import TINY

tfds.core.utils.gcs_utils._is_gcs_disabled = True


class MadeUpShades(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {
            "picture": tfds.features.Image(shape=(None, None, 1)),
            "shade": tfds.features.ClassLabel(names=["dark", "light"]),
            "id": tfds.features.Text(),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("picture", "shade"),
        )

    def _split_generators(self, _):
        sizes = {"train": 20, "validation": 6, "test": 4, "unlabelled": 5}
        return {
            name: self._generate_examples(size, name in ("test", "unlabelled"))
            for name, size in sizes.items()
        }

    def _generate_examples(self, count, secret):
        for i in range(count):
            picture = np.full((10 + i, 12, 1), i + 200 * (i % 2), np.uint8)
            yield i, {"picture": picture, "shade": -1 if secret else i % 2, "id": str(i)}


def test_a_set_is_prepared_decoded_and_trained_on(cli):
    data = published.tfds_set("made_up_shades", "tfds", 8, "crop", keep_pixels=True)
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


def test_without_a_network_or_a_copy_it_says_what_to_do(refused, monkeypatch):
    def offline(*_, **__):
        raise requests.ConnectionError

    monkeypatch.setattr(requests, "head", offline)
    monkeypatch.setattr(tfds.core.DatasetBuilder, "download_and_prepare", pytest.fail)
    monkeypatch.setenv("TFDS_DATA_DIR", "elsewhere")
    line = refused("train", "--dataset=cifar10", "--labels=4000")
    assert "not prepared in elsewhere" in line and "--data_dir" in line
