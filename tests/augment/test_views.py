import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageEnhance, ImageOps

from mean_teacher_tf.augment import colour, randaugment, views
from mean_teacher_tf.augment.features import PickFeatures
from mean_teacher_tf.augment.views import Augment

SEED = tf.constant([1, 2])
IMAGE = np.random.default_rng(0).integers(30, 220, (12, 10, 3), np.uint8)


def copies(count):
    return np.repeat(IMAGE[None], count, axis=0)


def test_shift_and_flip_are_reflected_crops_drawn_evenly_for_each_image():
    padded = np.pad(IMAGE, [(2, 2), (2, 2), (0, 0)], "reflect").astype(np.float32)
    crops = [padded[y : y + 12, x : x + 10] for y in range(5) for x in range(5)]
    allowed = [each.tobytes() for crop in crops for each in (crop, crop[:, ::-1])]
    views = Augment(flip=True, shift=2)(copies(5000), SEED, "student").numpy()
    counts = np.bincount([allowed.index(view.tobytes()) for view in views], minlength=50)
    assert counts.min() > 60 and counts.max() < 140


def test_noise_is_added_after_standardising():
    view = Augment(noise=0.15, standardize=lambda x: x / 100)(copies(100), SEED, "teacher")
    assert np.std(view - IMAGE / 100) == pytest.approx(0.15, rel=0.02)


def test_the_warp_matches_tensorflows_own():
    (a, b, c), (d, e, f) = matrix = [[0.9, -0.2, 0.3], [0.25, 0.8, -0.6]]
    x, y = 4.5, 5.5  # the centre
    expected = tf.raw_ops.ImageProjectiveTransformV3(
        images=copies(1).astype(np.float32),
        transforms=[[a, b, c + x - a * x - b * y, d, e, f + y - d * x - e * y, 0, 0]],
        output_shape=[12, 10],
        fill_value=0.0,
        interpolation="BILINEAR",
    )
    got = views.warp(tf.constant(copies(1), tf.float32), tf.constant([matrix]), smooth=True)
    assert_allclose(got[:, 2:-2, 2:-2], expected[:, 2:-2, 2:-2], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "level", "pillow"),
    [
        ("rotate", 1.0, lambda image: image),
        ("autocontrast", 0.2, ImageOps.autocontrast),
        ("brightness", 0.5, lambda image: ImageEnhance.Brightness(image).enhance(1.45)),
        ("saturation", -0.5, lambda image: ImageEnhance.Color(image).enhance(0.55)),
        ("contrast", 1.0, lambda image: ImageEnhance.Contrast(image).enhance(1.9)),
        ("sharpness", -1.0, lambda image: ImageEnhance.Sharpness(image).enhance(0.1)),
        ("posterize", 0.7, lambda image: ImageOps.posterize(image, 5)),
        ("solarize", -0.5, lambda image: ImageOps.solarize(image, 128)),
    ],
)
def test_colour_operations_match_pillow(name, level, pillow):
    levels = {each: tf.constant([level * (each == name), 0]) for each in randaugment.OPERATIONS}
    changed, untouched = randaugment.colour_operations(tf.constant(copies(2), tf.float32), levels)
    assert_allclose(changed, np.asarray(pillow(Image.fromarray(IMAGE))), atol=1)
    assert_array_equal(untouched, IMAGE)


def test_each_image_gets_at_most_two_operations_and_all_are_used():
    used = np.stack(list(randaugment.draw_levels(tf.constant(500), SEED).values())) != 0
    assert used.sum(0).max() == 2 and used.sum(1).min() > 40


def test_cutout_zeroes_one_rectangle_of_at_most_half_the_side():
    holes = randaugment.cutout(tf.ones((200, 16, 16, 1)), SEED).numpy()[..., 0] == 0
    heights, widths = holes.any(2).sum(1), holes.any(1).sum(1)
    assert_array_equal(holes.sum((1, 2)), heights * widths)
    assert heights.max() == widths.max() == 8


def test_only_the_student_gets_strong_views():
    view = Augment(strong=True)
    assert_array_equal(view(copies(50), SEED, "teacher"), copies(50))
    assert len({each.tobytes() for each in view(copies(50), SEED, "student").numpy()}) > 45


def test_the_teacher_gets_plain_features_and_the_student_cropped_ones():
    features = tf.tile(tf.range(3.0)[None, :, None], [100, 1, 2])
    view = PickFeatures(0.0, tf.identity)
    assert set(np.ravel(view(features, SEED, "teacher"))) == {0}
    assert set(np.ravel(view(features, SEED, "student"))) == {1, 2}


def test_recolouring_is_pillows_brightness_contrast_and_saturation_and_then_a_turn_of_hue():
    pixels = np.random.default_rng(0).integers(0, 256, (3, 6, 6, 3), np.uint8)
    found = colour.jitter(tf.cast(pixels, tf.float32), 0.4, [1, 2])
    draws = tf.random.stateless_uniform([4, 3], [1, 2], -0.4, 0.4).numpy().T
    for image, got, (*changes, hue) in zip(map(Image.fromarray, pixels), found, draws, strict=True):
        enhancers = ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color
        for enhancer, change in zip(enhancers, changes, strict=True):
            image = enhancer(image).enhance(1 + change)
        expected = tf.image.adjust_hue(np.asarray(image, np.float32), hue / 4)
        assert np.abs(got - expected).max() < 4


def test_the_student_alone_gets_a_crop_of_at_least_that_area_from_within_the_image():
    positions = np.stack(np.meshgrid(np.linspace(0, 1, 40), np.linspace(0, 1, 30)), -1)
    images, view = np.float32([positions] * 500), Augment(crop=0.4)
    assert_array_equal(view(images, SEED, "teacher"), images)
    crops = view(images, SEED, "student").numpy()
    corners, sides = crops[:, 0, 0], crops[:, -1, -1] - crops[:, 0, 0]
    assert_allclose(crops, corners[:, None, None] + sides[:, None, None] * positions, atol=1e-4)
    assert_allclose(np.quantile(sides.prod(1), [0, 0.5, 1]), [0.4, 0.7, 0.99], atol=0.03)
    assert_allclose(np.quantile(sides[:, 0] / sides[:, 1], [0, 1]), [3 / 4, 4 / 3], atol=0.02)
    assert corners.max() > 0.3 and corners.min() < 0.01
