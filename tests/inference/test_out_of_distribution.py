"""Which images of a set stand out from the others."""

import numpy as np
import pytest

from mean_teacher_tf.inference import out_of_distribution


@pytest.mark.parametrize("foreign", [0, 1, 3])
def test_a_few_foreign_images_stand_out_in_a_small_folder(foreign):
    random = np.random.default_rng(foreign)
    own = random.normal(random.normal(size=64), 0.5, (20, 64))
    embeddings = np.vstack([own, random.normal(size=(foreign, 64))]).astype("f4")
    groups = np.arange(len(embeddings))
    familiarity = out_of_distribution.leave_group_out_familiarity(embeddings, groups)
    assert sorted(out_of_distribution.least_familiar(familiarity)) == list(groups[20:])
