"""Which images are picked for labelling."""

import numpy as np

from mean_teacher_tf.workflows import active_learning
from tests.helpers import mask_folders, read_csv

CLUSTER = np.repeat(range(4), 50)
NOISE = np.random.default_rng(0).normal(0, 0.05, (200, 8))
VECTORS = np.vstack([np.eye(8)[CLUSTER] + NOISE, np.eye(8)[7]])  # the last is an outlier


def test_choices_are_unsure_typical_and_unlike_the_labels_and_each_other():
    uncertainty, nothing = np.append(np.where(CLUSTER < 2, 0.8, 0.001), 1.0), VECTORS[:0]
    assert sorted(active_learning.select(VECTORS, uncertainty, nothing, 2) // 50) == [0, 1]
    assert sorted(active_learning.select(VECTORS, uncertainty, nothing, 4) // 50) == [0, 1, 2, 3]
    assert list(active_learning.select(VECTORS, uncertainty, VECTORS[:1], 1) // 50) == [1]
    assert sorted(active_learning.select(VECTORS, uncertainty, nothing, 201)) == list(range(201))


def test_random_picks_ignore_the_model_and_no_group_is_picked_twice():
    groups, random_picks = np.arange(201) // 3, []
    for uncertainty in (np.ones(201), np.linspace(0, 1, 201)):
        picks, is_random = active_learning.pick(VECTORS, uncertainty, groups, VECTORS[:0], 30, 0)
        assert len(set(groups[picks])) == 30 and is_random[:15].sum() == is_random[15:].sum() == 5
        random_picks.append(list(picks[is_random]))
    assert random_picks[0] == random_picks[1]


def test_a_first_set_for_segmentation_has_only_images_without_a_mask(cli, refused, transformer):
    mask_folders("cells", 9, 3)
    flags = "suggest", "--images=cells", f"--backbone={transformer}", "--image_size=16"
    assert "more than the 6 unlabelled" in refused(*flags, "--count=7", "--output=next.csv")
    assert "draw a mask" in cli(*flags, "--count=6", "--output=next.csv")
    chosen = sorted(row["path"] for row in read_csv("next.csv"))
    assert chosen == [f"cells/images/{number}.png" for number in range(3, 9)]
