"""FreeMatch and SoftMatch, step by step against NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from mean_teacher_tf import MeanTeacher
from mean_teacher_tf.adaptive import FreeMatch, SoftMatch
from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.batches import Batches
from tests.by_hand import X, Y, linear, scaled_for_teacher
from tests.helpers import mirrored, softmax

MOMENTUM, WEIGHT, STEPS = 0.3, 2.0, 5


def normalized(weights):
    return weights / weights.sum(-1, keepdims=True)


def moved(state, **now):
    return state | {name: MOMENTUM * state[name] + (1 - MOMENTUM) * now[name] for name in now}


class FreeMatchByHand:
    start = (
        ("threshold", 1 / 3),
        ("probabilities", np.full(3, 1 / 3)),
        ("votes", np.full(3, 1 / 3)),
    )

    def weights(self, state, q):
        usual = state["probabilities"]
        return q.max(1) >= state["threshold"] * usual[q.argmax(1)] / usual.max()

    def term(self, state, p, accepted):
        votes = np.eye(3)[p[accepted].argmax(1)].sum(0)
        v = np.divide(p[accepted].sum(0), votes, out=np.zeros(3), where=votes > 0)
        u = normalized(state["probabilities"] / state["votes"])
        return u @ np.log(normalized(v) + 1e-12) if accepted.any() else 0

    def after(self, state, q):
        votes = np.eye(3)[q.argmax(1)].mean(0)
        return moved(state, threshold=q.max(1).mean(), probabilities=q.mean(0), votes=votes)


class SoftMatchByHand:
    start = (("mean", 1 / 3), ("variance", 1.0), ("probabilities", np.zeros(3)))

    def sureness(self, state, q):
        return normalized(q / state["probabilities"] if state["probabilities"].any() else q).max(1)

    def weights(self, state, q):
        below = np.minimum(self.sureness(state, q) - state["mean"], 0)
        return np.exp(-(below**2) / (2 * state["variance"] / 4))

    def term(self, state, p, accepted):
        return 0

    def after(self, state, q):
        if not state["probabilities"].any():
            state = state | {"probabilities": q.mean(0)}
        state = moved(state, probabilities=q.mean(0))
        sureness = self.sureness(state, q)
        return moved(state, mean=sureness.mean(), variance=sureness.var(ddof=1))


@pytest.mark.slow
@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.parametrize(
    ("method", "by_hand"), [(FreeMatch, FreeMatchByHand()), (SoftMatch, SoftMatchByHand())]
)
def test_every_step_against_numpy(method, by_hand, replicas, monkeypatch):
    monkeypatch.setattr(FreeMatch, "FAIRNESS", fairness := 0.5)  # so that its gradient shows
    with (strategy := mirrored(replicas)).scope():
        options = {"method": method(MOMENTUM), "consistency_on_labeled": False}
        model = MeanTeacher(linear(), scaled_for_teacher, WEIGHT, **options)
        model.compile(keras.optimizers.SGD(0.5), jit_compile=replicas == 2)
    (w, b), state = (
        (each.astype(float) for each in model.student.get_weights()),
        dict(by_hand.start),
    )
    model.fit(X, Y, 8, epochs=STEPS, labeled_per_batch=0, verbose=0)

    lowest = 1
    for step in range(STEPS):
        x, y, _, labeled = Batches(LazyArray.of(X), Y, 8).at(step)
        z, q = x @ w + b, softmax(0.5 * x @ w + b)
        weights = by_hand.weights(state, q) * ~labeled
        lowest = min(lowest, weights[~labeled].min())

        def terms(z, weights=weights, state=state, labeled=labeled):
            shards = (slice(replica, None, replicas) for replica in range(replicas))
            return np.mean(
                [
                    np.mean(~labeled[rows])
                    * by_hand.term(state, softmax(z[rows]), weights[rows] > 0)
                    for rows in shards
                ]
            )

        nudges = 1e-6 * np.eye(24).reshape(24, 8, 3)
        slope = np.reshape([(terms(z + d) - terms(z - d)) / 2e-6 for d in nudges], (8, 3))
        unsupervised = weights[:, None] * (softmax(z) - np.eye(3)[q.argmax(1)]) / 8
        dz = labeled[:, None] * (softmax(z) - np.eye(3)[y]) / 8
        dz += WEIGHT * (step > 0) * (unsupervised + fairness * slope)
        w, b, state = w - 0.5 * x.T @ dz, b - 0.5 * dz.sum(0), by_hand.after(state, q[~labeled])

    assert lowest < 0.9
    assert_allclose(model.student.get_weights()[0], w, atol=2e-4)
    for name, variable in model.method.state.items():
        for copy in strategy.experimental_local_results(variable.value):
            assert_allclose(copy, state[name], atol=1e-4)


@pytest.mark.parametrize("method", ["freematch", "softmatch"])
def test_a_dataset_will_do_in_place_of_arrays(method):
    model = MeanTeacher(
        keras.Sequential([keras.Input(X.shape[1:]), keras.layers.Dense(3)]), method=method
    )
    model.compile()
    model.fit(tf.data.Dataset.from_tensors((X, Y)), verbose=0)
    assert np.sum(model.method.state["probabilities"]) == pytest.approx(1)
