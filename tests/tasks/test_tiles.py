"""Tiles: their size, their places, and the mask that they are blended into."""

import io

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw

from mean_teacher_tf import resolve
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels import tile_size
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.exporting import graph_decode
from mean_teacher_tf.heads.patch_decoder import PatchDecoder, with_sampled_pixels
from mean_teacher_tf.pipelines import tiles
from mean_teacher_tf.tasks.tiling import Tiling
from tests.helpers import mask_folders

RANDOM = np.random.default_rng(0)
SIDES = st.integers(1, 3000)


@given(SIDES, SIDES, st.integers(8, 2000))
def test_tiles_cover_the_picture_overlap_and_keep_its_proportions(height, width, size):
    layout = Tiling(size).layout([height, width])
    for length, tile, starts in zip((height, width), layout.tile, layout[1:], strict=True):
        tile, starts = int(tile), starts.numpy()
        assert starts[0] == 0 and starts[-1] + tile == length and tile <= size
        assert ((np.diff(starts) > 0) & (np.diff(starts) <= tile - tile // 6)).all()
    assert layout.tile[0] == layout.tile[1] or max(height, width) >= 32 * min(height, width)


def stitched(probabilities, size):
    """By a model that knows the truth, and finds the first row of tiles unfamiliar."""

    def predict(top, left):
        return probabilities[top : top + size, left : left + size], top == 0

    return Tiling(size).stitch(tf.shape(probabilities)[:2], size, predict)


@settings(max_examples=15)
@given(st.integers(12, 50), st.integers(12, 50))
def test_tiles_that_agree_give_back_the_picture(height, width):
    probabilities = tf.constant(RANDOM.dirichlet(np.ones(3), (height, width)), tf.float32)
    mask, overview, unfamiliar = stitched(probabilities, 12)
    assert_array_equal(mask, np.argmax(probabilities, -1))
    assert_allclose(overview, tf.image.resize(probabilities, (96, 96)), atol=1e-5)
    assert bool(unfamiliar) == (height == 12)


def test_where_tiles_disagree_each_decides_near_its_own_middle():
    def predict(top, left):
        return tf.one_hot(tf.fill([12, 12], tf.sign(left)), 2), False

    mask = Tiling(24).stitch(tf.constant([24, 36]), 12, predict).mask.numpy()
    assert mask.shape == (24, 36) and not mask[:, :18].any() and mask[:, 18:].all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_turned_file_has_the_tiles_of_the_upright_picture(orientation):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    stored = Image.fromarray(RANDOM.integers(0, 256, (21, 34, 3), np.uint8))
    stored.save(file, "PNG", exif=exif)
    upright, frame = np.asarray(decode.upright(stored, orientation)), Preprocessing((16, 16, 3))
    _, tops, lefts = Tiling(16).layout(upright.shape[:2])
    expected = [upright[top : top + 16, left : left + 16] for top in tops for left in lefts]
    assert_array_equal(decode.read_regions(file.getvalue(), frame, Tiling(16).boxes), expected)
    assert_array_equal(graph_decode.decode_whole(tf.constant(file.getvalue()), frame), upright)


def test_a_mask_follows_its_picture_into_its_tiles():
    config = resolve(dataset=mask_folders("set", 3, 2), image_size=32, tile_size=20)
    cut = tiles.labeled(load_data(config).train)
    assert len(set(cut.digests)) == 12 and len(set(cut.groups)) == 2
    colours = np.array([(60, 140, 60), (180, 20, 20), (20, 20, 180)]) + 35
    nearest = np.square(cut.images[:][..., None, :] - colours).sum(-1).argmin(-1)
    assert (np.mean(nearest == cut.values, (1, 2)) > 0.93).all()


def test_thin_shapes_ask_for_small_tiles():
    def chosen(thickness):
        mask = Image.new("L", (3000, 2000))
        ImageDraw.Draw(mask).line([(0, 0), (3000, 1700)], 1, thickness)
        return tile_size.choose([mask], 2, 336)

    assert chosen(3) == 269  # and never less
    assert 336 < chosen(30) < chosen(45) < 2000
    assert chosen(900) == tile_size.SHORTER_SIDE


def test_a_decoder_that_trained_on_some_pixels_gives_them_the_same_logits_among_all():
    """With patches of 12 pixels, the cells' centres are those of pixels."""
    colours = np.tile(RANDOM.uniform(0, 255, (1, 3, 3, 3)), 144)
    grid = np.concatenate([RANDOM.normal(size=(1, 3, 3, 5)), colours], -1).astype("f4")
    sampled, decoder = with_sampled_pixels(grid, 432), PatchDecoder(2, 0.0, 0.0, components=5)
    decoder.build(sampled.shape)
    decoder.set_weights([RANDOM.normal(size=each.shape) for each in decoder.get_weights()])
    assert_allclose(decoder(grid)[:, 1::3, 1::3], decoder(sampled), atol=1e-3)
