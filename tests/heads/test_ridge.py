"""The fit that starts the head, on made-up features."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.split import representative_sample
from mean_teacher_tf.heads import ridge
from mean_teacher_tf.heads.linear import NormalizeParts
from tests.helpers import softmax

SIZES = (30, 20, 25, 25)


def clusters(truth):
    random = np.random.default_rng(0)
    centres = random.normal(3, 0.35, (truth.max() + 1, sum(SIZES)))
    return random.normal(centres[truth]).astype(np.float32)


def few(truth, each):
    return np.where([np.sum(truth[:i] == label) < each for i, label in enumerate(truth)], truth, -1)


def fit(features, labels, classes=3):
    return ridge.fit(LazyArray.of(features), labels, classes, ridge.Parts.of(SIZES), seed=0)


def test_the_pool_halves_the_error_on_new_images():
    truth = np.arange(900) % 3
    features, labels = clusters(truth), few(truth[:400], 3)
    with_pool, without = fit(features[:400], labels), fit(features[:9], labels[:9])
    errors = [
        np.mean(head.probabilities(features[400:]).argmax(1) != truth[400:])
        for head in (with_pool, without)
    ]
    assert errors[0] < 0.5 * errors[1]


def test_unequal_classes_are_not_forced_to_be_equal():
    truth = np.repeat([0, 1, 2], [320, 50, 30])
    features = clusters(truth)
    predicted = fit(features, few(truth, 8)).probabilities(features).argmax(1)
    assert_allclose(np.bincount(predicted), [320, 50, 30], atol=30)


def test_the_keras_layers_compute_the_same_head():
    truth = np.arange(60) % 3
    head = fit(features := clusters(truth), few(truth, 2))
    layer = NormalizeParts(SIZES)
    layer.build(features.shape)
    layer.set_weights([head.centre, head.lengths])
    logits = layer(features).numpy() @ head.kernel + head.bias
    assert_allclose(softmax(logits), head.probabilities(features), atol=1e-5)


@given(st.lists(st.integers(-1, 3), min_size=1, max_size=12), st.booleans())
def test_any_few_images_give_a_finite_head(labels, identical):
    labels = np.array([0, *labels])
    features = clusters(np.abs(labels)) * (not identical)
    assert np.isfinite(fit(features.astype(np.float32), labels, 4).probabilities(features)).all()


def test_labels_beyond_the_sample_count_all_the_same(monkeypatch):
    truth = np.repeat([0, 1, 2], [200, 60, 40])
    features = clusters(truth)
    whole = fit(features, truth).probabilities(features)
    monkeypatch.setattr(ridge, "MAX_IMAGES", 90)
    assert np.abs(fit(features, truth).probabilities(features) - whole).mean() < 0.01


def test_a_large_pool_is_sampled_with_every_class_in_it():
    labels = np.repeat([0, 1, 2, -1], [500, 2, 300, 900])
    assert np.bincount(labels[representative_sample(labels, 40, 0)] + 1).tolist() == [20, 9, 2, 9]
