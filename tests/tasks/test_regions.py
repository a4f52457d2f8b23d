"""Counting a mask's regions, and their outlines as a LabelMe file."""

import json
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from mean_teacher_tf.data.labels import mask_sources
from mean_teacher_tf.data.readers.loader import RecordLoader
from mean_teacher_tf.tasks.segmentation import regions

CLASSES = "soil", "crop", "weed"


def read_back(mask, classes=CLASSES):
    Image.new("RGB", mask.shape[::-1]).save("a.png")
    Path("out").mkdir(exist_ok=True)
    Path("out/a.json").write_text(regions.as_labelme(mask, classes, "../a.png"))
    records = RecordLoader("segmentation").read(Path("out").absolute(), "dataset")
    return np.asarray(mask_sources.from_drawings(records, classes)[0].read())


def test_regions_that_touch_at_a_corner_are_one():
    mask = np.uint8([[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 0, 0]])
    assert list(regions.areas_and_counts(mask, 3)) == [(9, 1), (3, 2), (0, 0)]


def test_holes_and_what_lies_in_them_come_back():
    mask = np.zeros((90, 120), np.uint8)
    for inset, label in enumerate([1, 0, 2, 1, 0]):
        mask[5 + 8 * inset : 85 - 8 * inset, 8 * inset : 100 - 8 * inset] = label
    assert np.mean(read_back(mask, ("crop", "Background", "weed")) == mask) > 0.985
    assert np.mean(read_back(mask) == mask) > 0.985
    shapes = json.loads(Path("out/a.json").read_text())["shapes"]
    assert [each["label"] for each in shapes[:3]] == ["crop", "_background_", "weed"]
    assert max(len(each["points"]) for each in shapes) <= 8  # few enough to drag by hand


@settings(max_examples=15)
@given(st.integers(0, 999))
def test_polygons_differ_from_the_mask_only_along_its_borders(seed):
    noise = np.random.default_rng(seed).normal(size=(60, 80, 3))
    mask = ndimage.gaussian_filter(noise, (4, 4, 0)).argmax(-1).astype(np.uint8)
    is_border = ndimage.maximum_filter(mask, 3) != ndimage.minimum_filter(mask, 3)
    is_wrong = read_back(mask) != mask
    assert is_wrong.mean() < 0.04 and not (is_wrong & ~is_border)[1:-1, 1:-1].any()
