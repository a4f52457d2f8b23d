"""The fit that starts the head, on made-up features."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.split import representative_sample
from mean_teacher_tf.heads import ridge
from mean_teacher_tf.heads.linear import NormalizeParts
from tests.helpers import softmax

SIZES = (30, 20, 25, 25)


def clusters(truth, spread=0.35):
    random = np.random.default_rng(0)
    centres = random.normal(3, spread, (truth.max() + 1, sum(SIZES)))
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


def test_many_classes_gain_from_firmer_pseudo_labels_and_a_larger_sample(monkeypatch):
    truth = np.arange(4000) % 50
    features, labels = clusters(truth, spread=0.45), few(truth[:3000], 3)

    def error():
        head = fit(features[:3000], labels, 50)
        return np.mean(head.probabilities(features[3000:]).argmax(1) != truth[3000:])

    monkeypatch.setattr(ridge, "MAX_IMAGES", 600)
    with_both = error()
    with monkeypatch.context() as patch:
        patch.setattr(ridge, "IMAGES_PER_CLASS", 1)
        small_sample = error()
    monkeypatch.setattr(ridge, "FEW_AND_MANY", (100, 200))
    assert with_both < 0.5 * min(small_sample, error())


def test_the_centre_that_stored_runs_rely_on_ignores_the_number_of_classes(monkeypatch):
    monkeypatch.setattr(ridge, "MAX_IMAGES", 90)
    truth = np.arange(300) % 5
    features, labels = clusters(truth), few(truth, 2)
    expected = features[representative_sample(labels, 90, 0)].mean(0)
    assert_allclose(fit(features, labels, 5).centre, expected)


@pytest.mark.parametrize("count", [40, 400])  # fewer images than features, and more
def test_both_forms_of_the_ridge_fit_are_scikit_learns(count):
    random, ids = np.random.default_rng(0), np.arange(count)
    vectors = ridge.Vectors(LazyArray.of(clusters(ids % 3)), ids, ridge.Parts.of(SIZES))
    targets, ridges = random.random((count, 3), np.float32), random.uniform(0.01, 1, count)
    expected = Ridge(fit_intercept=False).fit(vectors(ids).astype(float), targets, 1 / ridges)
    assert_allclose(ridge.ridge(vectors, ids, targets, ridges), expected.coef_.T, atol=1e-3)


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
