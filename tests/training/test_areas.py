"""Matching each class's predicted area to its true one."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mean_teacher_tf.training import areas


@given(st.lists(st.floats(-1.5, 1.5), min_size=3, max_size=3))
def test_offsets_undo_a_bias_towards_any_class(bias):
    random = np.random.default_rng(0)
    labels = random.choice(3, 5000, p=[0.85, 0.1, 0.05])
    logits = 3 * np.eye(3)[labels] + random.normal(size=(5000, 3)) + bias
    found = np.bincount((logits + areas.offsets(logits, labels)).argmax(1))
    assert_allclose(found, np.bincount(labels), rtol=0.03)
