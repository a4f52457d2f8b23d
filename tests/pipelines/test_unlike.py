"""Unlabelled images of a kind that no mask shows."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from mean_teacher_tf import load
from mean_teacher_tf.heads.patch_decoder import PatchPCA
from mean_teacher_tf.pipelines import unlike
from tests.helpers import mask_folders

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("spread", [0.01, 0.1])
def test_a_kind_is_left_out_only_while_it_has_no_mask(spread):
    """However varied each kind is."""
    centres, kinds = RANDOM.normal(size=(2, 16)), np.repeat([0, 1], [150, 50])
    pool = RANDOM.normal(centres[kinds], spread)
    assert_array_equal(unlike.find(pool, RANDOM.normal(centres[[0, 0, 0]], spread)), kinds == 1)
    assert unlike.find(pool, RANDOM.normal(centres[[0, 0, 1]], spread)).mean() < 0.05


def test_images_are_centred_only_for_an_unlike_kind_and_where_their_classes_have_steady_shares():
    def masks(*shares):
        return (np.arange(100).reshape(10, 10) < np.reshape(shares, (-1, 1, 1))).astype(int)

    some, none = np.arange(20) < 5, np.zeros(20, bool)
    assert unlike.centring_helps(some, masks(20, 25, 30))
    assert not unlike.centring_helps(none, masks(20, 25, 30))
    assert not unlike.centring_helps(some, masks(0, 25, 90))
    assert not unlike.centring_helps(some, masks(25))


def test_centring_takes_away_what_a_whole_image_shares():
    grids, pca = RANDOM.uniform(50, 200, (4, 3, 3, 5 + 12)).astype("f4"), PatchPCA(12, True)
    tinted = grids + np.concatenate([RANDOM.normal(0, 20, 5), np.tile([30, 0, -20], 4)])
    pca.build(grids.shape)
    for centre in (True, False):
        pca.adapt([grids], centre)
        assert np.allclose(pca(tinted), pca(grids), atol=1e-3) == centre
    assert_allclose(pca(grids)[..., 5:], grids[..., 5:])


@pytest.mark.slow
def test_a_run_says_which_images_it_left_out_and_which_to_draw(transformer, cli):
    mask_folders("set", 40, 4)
    for i in range(28, 40):
        ImageOps.invert(Image.open(f"set/images/{i}.png")).save(f"set/images/{i}.png")
    flags = f"--backbone={transformer}", "--image_size=48", "--steps=5", "--feature_views=0"
    printed = cli("train", "--dataset=set", *flags, "--noverdict", "--run_dir=run")
    assert re.search(r"\b1[0-2] of 36 unlabelled images are unlike", printed)
    to_draw = printed.partition("Draw masks for these next: ")[2].splitlines()[0].split(", ")
    assert [int(Path(each).stem) >= 28 for each in to_draw] == [True] * 3
    assert float(load("run").model.body[0].centring) == 1
