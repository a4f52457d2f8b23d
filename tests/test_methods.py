"""Each method's step against NumPy, in a way that no other method would pass."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mean_teacher_tf import MeanTeacher, losses, resolve, train
from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.batches import Batches
from mean_teacher_tf.methods import Outcome, Passes, TeacherTargets, TemporalEnsembling
from tests.by_hand import X, Y, fit, linear, scaled_for_teacher
from tests.helpers import assert_same_state, class_folders, events, mirrored, softmax
from tests.serving import Server


def through_softmax(p, dp):
    return p * (dp - (dp * p).sum(1, keepdims=True))


def gradient_of_unlabelled_rows(method, **options):
    """The student's kernel, and its gradient at weight 8 on 8 rows, beside an unlike teacher."""
    model = MeanTeacher(linear(), scaled_for_teacher, 8.0, method=method, **options)
    model.compile(keras.optimizers.SGD(1.0))
    model.step.assign(1)
    w, b = model.student.get_weights()
    model.teacher.set_weights([-w, b])
    fit(model, y=np.full(8, -1))
    return w, w - model.student.get_weights()[0]


def test_pi_has_gradients_through_both_passes_and_ignores_the_teacher():
    w, gradient = gradient_of_unlabelled_rows("pi")
    p, q = softmax(X @ w), softmax(0.5 * X @ w)
    dp = 2 * (p - q) / 3
    assert_allclose(
        gradient, X.T @ through_softmax(p, dp) - 0.5 * X.T @ through_softmax(q, dp), atol=1e-5
    )


def test_pseudo_labels_are_the_students_own_sure_classes_on_the_teachers_view():
    w, gradient = gradient_of_unlabelled_rows("pseudo_label", consistency=losses.confident(0.45))
    p, q = softmax(X @ w), softmax(0.5 * X @ w)
    sure = q.max(1, keepdims=True) >= 0.45
    assert 0 < sure.sum() < (p.max(1) >= 0.45).sum()
    assert_allclose(gradient, X.T @ (sure * (p - np.eye(3)[q.argmax(1)])), atol=1e-5)


def test_a_pseudo_label_carries_no_gradient_under_any_loss():
    w, gradient = gradient_of_unlabelled_rows("pseudo_label", consistency=losses.mse)
    p, q = softmax(X @ w), softmax(0.5 * X @ w)
    assert_allclose(gradient, X.T @ through_softmax(p, 2 * (p - q) / 3), atol=1e-5)


def test_the_two_passes_of_pi_have_dropout_masks_of_their_own():
    model = MeanTeacher(linear(keras.layers.Dropout(0.5, seed=1)), method="pi")
    model.compile("sgd")
    assert fit(model)["consistency_loss"][0] > 0.001


def test_first_targets_give_way_to_the_teachers_as_the_run_goes_on():
    first = softmax(X[:, :3])
    method, ids = TeacherTargets(share=0.5, steps=10), tf.constant([5, 2])
    method.start_from(LazyArray.of(first))
    for step, share in ((0, 0.05), (9, 0.5)):
        target = method.target(Passes(tf.constant(X[:2, 1:]), None, ids, None, tf.constant(step)))
        expected = (1 - share) * first[[5, 2]] + share * softmax(X[:2, 1:])
        assert_allclose(tf.nn.softmax(target.logits), expected, atol=1e-6)


class Weighing(TeacherTargets):
    """Weighs each unlabelled row by the step times its target's first probability."""

    def __init__(self):
        self.state = {"last": keras.Variable(np.zeros((8, 3), "float32"), trainable=False)}

    def weigh(self, probabilities, labels, step):
        return probabilities[:, 0] * tf.cast(labels < 0, "float32") * tf.cast(step + 1, "float32")

    def remember(self, outcome):
        self.state["last"].assign(outcome.target_probabilities)


def test_a_method_weighs_each_row_and_is_shown_the_targets():
    w, gradient = gradient_of_unlabelled_rows(method := Weighing())
    p, q = softmax(X @ w), softmax(0.5 * X @ -w)
    assert_allclose(gradient, X.T @ through_softmax(p, 2 * q[:, :1] * 2 * (p - q) / 3), atol=1e-5)
    assert_allclose(method.state["last"].numpy(), q, atol=1e-6)


def ensemble_over(batches):
    method = TemporalEnsembling(0.6)
    method.build(batches, 3)
    return method


def test_the_golden_ensemble():
    method, ids = ensemble_over(Batches(LazyArray.of(X), Y, 8)), tf.constant([5])
    assert method.target(Passes(None, None, ids, None, None)).known == 0
    for now, table, target in [
        ([0.6, 0.3, 0.1], [0.24, 0.12, 0.04], [0.6, 0.3, 0.1]),
        ([0.2, 0.7, 0.1], [0.224, 0.352, 0.064], [0.35, 0.55, 0.1]),
        ([0.1, 0.8, 0.1], [0.1744, 0.5312, 0.0784], [0.22244898, 0.67755102, 0.1]),
    ]:
        method.remember(Outcome(ids, tf.constant([-1]), None, tf.math.log([now]), None))
        assert_allclose(method.table.numpy()[5], table, 1e-5)
        assert_allclose(
            tf.nn.softmax(method.target(Passes(None, None, ids, None, None)).logits)[0],
            target,
            1e-5,
        )


@settings(max_examples=10)
@given(st.integers(0, 5), st.sampled_from([1, 2, 4, 8]), st.integers(0, 99))
def test_every_row_of_the_ensemble_moves_once_an_epoch(labeled, streamed, seed):
    batches = Batches(LazyArray.of(X), Y, labeled + streamed, labeled, seed)
    method = ensemble_over(batches)
    for step in range(2 * 8 // streamed):
        _, labels, ids, _ = map(tf.constant, batches.at(step))
        method.remember(Outcome(ids, labels, step, tf.zeros((len(ids), 3)), None))
    assert_allclose(method.table.numpy().sum(1), 1 - 0.6**2, 1e-5)


@pytest.mark.parametrize("replicas", [1, 2])
def test_temporal_ensembling_for_three_epochs(replicas):
    with (strategy := mirrored(replicas)).scope():
        model = MeanTeacher(linear(), scaled_for_teacher, 7.0, method="temporal_ensembling")
        model.compile(keras.optimizers.SGD(0.5))
    (w, b), table = model.student.get_weights(), np.zeros((8, 3))
    model.fit(X, Y, 4, epochs=3, labeled_per_batch=0, verbose=0)

    for epoch in range(3):
        target, recorded = table / (1 - 0.6**epoch or 1), np.zeros((8, 3))
        for step in (2 * epoch, 2 * epoch + 1):
            x, y, ids, _ = Batches(LazyArray.of(X), Y, 4).at(step)
            recorded[ids] = p = softmax(x @ w + b)
            dp = bool(epoch) * 7 * 2 * (p - target[ids]) / 3
            dz = ((y >= 0)[:, None] * (p - np.eye(3)[y]) + through_softmax(p, dp)) / 4
            w, b = w - 0.5 * x.T @ dz, b - 0.5 * dz.sum(0)
        table = 0.6 * table + 0.4 * recorded
    assert_allclose(model.student.get_weights()[0], w, atol=1e-5)
    for copy in strategy.experimental_local_results(model.method.table.value):
        assert_allclose(copy, table, atol=1e-5)


def test_temporal_ensembling_refuses_batches_without_ids():
    model = MeanTeacher(linear(), method="temporal_ensembling")
    model.compile("sgd")
    with pytest.raises(ValueError, match="give `fit` arrays"):
        fit(model)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["pi", "temporal_ensembling", "pseudo_label"])
def test_on_photos_with_two_replicas_it_resumes_exactly_and_is_served(method, backbone):
    config = resolve(
        dataset=class_folders("photos", 6),
        test=class_folders("test", 1, start=50),
        labels=6,
        method=method,
        backbone=str(backbone),
        image_size=16,
        steps=12,
        learning_rate=0.03,
        logit_distance=0.01 if method == "pi" else None,
        checkpoint_every=7,
        log_every=2,
        replicas=2,
        run_dir="whole",
    )
    whole = train(config, save=False)
    assert events(whole.tensorboard / "train")["loss/consistency"][-1][1] > 0
    Path("cut/checkpoints").mkdir(parents=True)
    for name in ("run.json", "checkpoints/step-0000000007.npz"):
        Path("cut", name).write_bytes(Path("whole", name).read_bytes())
    cut = train(config.replace(run_dir="cut"), verdict=False)
    assert events(cut.tensorboard / "train")["loss/total"][0][0] == 8
    assert_same_state("whole", "cut")
    served = Server("cut/export/1").run(image_bytes=[Path("test/red/red50.png").read_bytes()])
    assert list(served["class_name"]) == [b"red"]
    assert json.loads(Path("cut/result.json").read_text())["test_error"] == 0
