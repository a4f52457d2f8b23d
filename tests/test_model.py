"""What the algorithm does, on networks small enough to check by hand."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mean_teacher_tf import EMA, Augment, DualHead, MeanTeacher
from mean_teacher_tf.tasks.multilabel import TagObjective
from tests.by_hand import RANDOM, X, Y, fit, linear, scaled_for_teacher
from tests.helpers import mirrored, softmax


class Recorder(keras.layers.Layer):
    """Keeps its last input, on each replica."""

    def build(self, shape):
        self.seen = self.add_weight((4, *shape[1:]), "zeros", trainable=False)

    def call(self, x):
        self.seen.assign(x[:4])
        return x

    def compute_output_shape(self, shape):
        return shape


@pytest.mark.parametrize("on_labeled", [True, False])
def test_one_whole_step_against_numpy(on_labeled):
    model = MeanTeacher(linear(), scaled_for_teacher, 7.0, consistency_on_labeled=on_labeled)
    model.compile(keras.optimizers.SGD(0.1))
    model.step.assign(3)
    w, b = model.student.get_weights()
    tw, tb = RANDOM.normal(size=w.shape), RANDOM.normal(size=b.shape)
    model.teacher.set_weights([tw, tb])
    logs = fit(model)

    p, q = softmax(X @ w + b), softmax(0.5 * X @ tw + tb)
    labeled = (Y >= 0)[:, None]
    covered = ~labeled | on_labeled
    dp = 7 * covered * 2 * (p - q) / 3
    dz = (labeled * (p - np.eye(3)[Y]) + p * (dp - (dp * p).sum(1, keepdims=True))) / 8
    student = [w - 0.1 * X.T @ dz, b - 0.1 * dz.sum(0)]
    loss = (-np.log(p[range(3), Y[:3]]).sum() + 7 * (covered * (p - q) ** 2).mean(1).sum()) / 8
    assert_allclose(logs["loss"], [loss], 1e-5)
    for got, expected in zip(model.student.get_weights(), student, strict=True):
        assert_allclose(got, expected, atol=1e-6)
    for got, old, new in zip(model.teacher.get_weights(), [tw, tb], student, strict=True):
        assert_allclose(got, 0.75 * old + 0.25 * new, atol=1e-6)  # the fourth step


@pytest.mark.parametrize(("on_labeled", "total"), [(True, 1.09514069), (False, 0.61942257)])
def test_golden_total_loss(on_labeled, total):
    model = MeanTeacher(linear(inputs=2), consistency_weight=10, consistency_on_labeled=on_labeled)
    model.student.set_weights([np.array([[2, 0, -1], [0.5, 0.5, 0]]), np.zeros(3)])
    model.teacher.set_weights([np.array([[1, 1, 0], [0, 2, -1]]), np.zeros(3)])
    model.compile("sgd")
    model.step.assign(1)
    logs = fit(model, np.eye(2, dtype=np.float32), np.array([0, -1]))
    assert_allclose([logs["loss"], logs["classification_loss"]], [[total], [0.08492301]], 1e-5)


def test_the_second_head_chases_the_teachers_first_and_is_tied_to_its_own():
    network = keras.Sequential(
        [keras.Input((2,)), keras.layers.Dense(6, use_bias=False), DualHead()]
    )
    model = MeanTeacher(network, consistency_weight=10, logit_distance=0.01)
    a, b = np.array([[2, 0, -1], [0.5, 0.5, 0]]), np.array([[1, 1, 0], [0, 2, -1]])
    model.student.set_weights([np.hstack([a, b])])
    model.teacher.set_weights([np.hstack([a, -b])])
    model.compile("sgd")
    assert_allclose(model.predict(np.eye(2), verbose=0), softmax(a), 1e-5)
    model.step.assign(1)
    logs = fit(model, np.eye(2, dtype=np.float32), np.array([0, -1]))
    assert_allclose(logs["loss"], [0.08492301 + 10 * 0.10102177 + 0.0325], 1e-5)


def test_a_shared_view_reaches_both_and_weak_labelled_rows_reach_the_student():
    model = MeanTeacher(
        linear(Recorder()), scaled_for_teacher, shared_view=Augment(noise=1.0), weak_labeled=True
    )
    model.compile("sgd")
    fit(model)
    student, teacher = (each.layers[0].seen.numpy() for each in (model.student, model.teacher))
    assert np.abs(2 * teacher - X[:4]).min() > 0
    assert_allclose(student, teacher * [[1], [1], [1], [2]])


class Still(EMA):
    def update(self, model):
        pass


@pytest.mark.parametrize(
    ("method", "steps", "moves"),
    [("mean_teacher", 2, True), ("mean_teacher", 1, False), ("supervised", 2, False)],
)
def test_unlabelled_images_alone_move_the_student_and_never_the_teacher(method, steps, moves):
    model = MeanTeacher(linear(), scaled_for_teacher, method=method)
    model.compile("sgd")
    before = model.student.get_weights()[0]
    fit(model, y=np.full(8, -1), steps=steps, callbacks=[Still()])  # the first weight is exactly 0
    assert (model.student.get_weights()[0] != before).any() == moves
    assert_array_equal(model.teacher.get_weights()[0], before)


@pytest.mark.parametrize("callbacks", [[], [EMA(decay=0.7)]], ids=["forgotten", "capped"])
def test_the_teacher_is_the_closed_form_average(callbacks):
    model = MeanTeacher(linear(), scaled_for_teacher)
    model.compile(keras.optimizers.SGD(0.5))
    students = []
    keep = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_, **__: students.append(model.student.get_weights()[0])
    )
    fit(model, steps=2, callbacks=[keep, *callbacks])
    fit(model, steps=3, callbacks=[keep, *callbacks])  # a second fit carries on
    shares = [0.49 / 3] * 3 + [0.21, 0.3] if callbacks else [0.2] * 5
    assert_allclose(model.teacher.get_weights()[0], np.tensordot(shares, students, 1), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("xla", [False, True])
@pytest.mark.parametrize("source", ["view", "dropout"])
def test_noise_differs_by_role_replica_and_step(source, xla):
    strategy = mirrored(2)
    with strategy.scope():
        noisy = [keras.layers.Dropout(0.5, seed=1)] if source == "dropout" else []
        view = Augment(noise=1.0 if source == "view" else 0.0)
        model = MeanTeacher(linear(*noisy, Recorder(), inputs=64), view)
        model.compile("sgd", jit_compile=xla)

    def seen_after_a_step():
        fit(model, np.ones((8, 64), np.float32))
        recorders = [network.layers[-2].seen.value for network in (model.student, model.teacher)]
        return [
            c.numpy().tobytes() for r in recorders for c in strategy.experimental_local_results(r)
        ]

    first = seen_after_a_step()
    assert len(set(first + seen_after_a_step())) == 8
    model.step.assign(0)
    assert seen_after_a_step() == first


@pytest.mark.slow
def test_replicas_change_neither_weights_nor_metrics():
    def trained(replicas):
        with mirrored(replicas).scope():
            hidden = keras.layers.Dense(5, "tanh", kernel_regularizer="l2")
            model = MeanTeacher(linear(hidden), scaled_for_teacher)
            random = np.random.default_rng(1)
            weights = [random.normal(size=w.shape) for w in model.student.get_weights()]
            model.student.set_weights(weights)
            model.teacher.set_weights(weights)
            model.compile(keras.optimizers.SGD(0.1))
        logs = model.fit(X, Y, 8, labeled_per_batch=1, steps_per_epoch=200, verbose=0).history
        return [*model.student.get_weights(), *model.teacher.get_weights(), *logs.values()]

    one = trained(1)
    for replicas in (2, 4):
        for got, expected in zip(trained(replicas), one, strict=True):
            assert_allclose(got, expected, atol=2e-5)


def test_the_objective_decides_what_is_predicted_scored_and_saved():
    model = MeanTeacher(linear(), objective=TagObjective())
    model.compile()
    tags = np.where(np.arange(8)[:, None] < 5, X[:, :3] > 0, -1)
    tags[0, 1] = -1
    fit(model, y=tags, steps=2)
    w, b = model.teacher.get_weights()
    p, known = 1 / (1 + np.exp(-(X @ w + b))), tags >= 0
    assert_allclose(model.predict(X, verbose=0), p, atol=1e-6)
    model.save("tags.keras")
    assert_allclose(keras.saving.load_model("tags.keras")(X), p, atol=1e-6)
    right = np.where(tags == 1, p, 1 - p)[known]
    expected = [-np.log(right).mean(), (right > 0.5).mean()]
    assert_allclose(model.evaluate(X, tags, verbose=0), expected, rtol=1e-5)


def test_the_teachers_batch_norm_keeps_statistics_of_its_own():
    model = MeanTeacher(linear(keras.layers.BatchNormalization(momentum=0.0)), scaled_for_teacher)
    model.compile("sgd")
    fit(model, steps=2)
    assert_allclose(model.student.layers[0].moving_mean.numpy(), X.mean(0), atol=1e-6)
    assert_allclose(model.teacher.layers[0].moving_mean.numpy(), 0.5 * X.mean(0), atol=1e-6)
