"""The Keras-style API, as a user meets it."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from mean_teacher_tf import EMA, MeanTeacher
from mean_teacher_tf.engine import private_api
from tests.helpers import ROOT, mirrored, softmax

X = np.random.default_rng(0).normal(size=(21, 4)).astype(np.float32)
Y = (X[:, 0] > 0).astype(int)


def network(*layers):
    return keras.Sequential([keras.Input((4,)), *layers, keras.layers.Dense(2)])


@pytest.mark.slow
def test_the_examples_in_the_docs():
    keras.utils.set_random_seed(0)
    page, names = (ROOT / "docs/library.md").read_text(), {}
    arrays, datasets = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:2]
    exec(arrays, names)
    assert names["accuracy"] > 0.75
    assert names["probabilities"].shape == (297, 10)
    before = int(names["model"].step)
    exec(datasets, names)
    assert int(names["model"].step) == before + 100


def test_nothing_can_leave_the_teacher_behind():
    model = MeanTeacher(network())
    with pytest.raises(ValueError, match="steps_per_execution"):
        model.compile(steps_per_execution=0)
    model.compile()
    with pytest.raises(ValueError, match="teacher would not move"):
        model.train_on_batch(X, Y)
    with pytest.raises(ValueError, match="one EMA"):
        model.fit(X, Y, callbacks=[EMA(), EMA()])


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="logits"):
        MeanTeacher(keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, "softmax")]))
    with pytest.raises(ValueError, match="Build the network"):
        MeanTeacher(keras.Sequential([keras.layers.Dense(2)]))
    model = MeanTeacher(network())
    with pytest.raises(ValueError, match="own loss"):
        model.compile(loss="mse")
    model.compile()
    with pytest.raises(ValueError, match="class number"):
        model.fit(X, np.eye(2)[Y])
    with pytest.raises(ValueError, match="class_weight"):
        model.fit(X, Y, class_weight={0: 2.0})


def test_a_third_element_is_never_taken_for_ids_or_ignored():
    model = MeanTeacher(network())
    model.compile()
    weighted = tf.data.Dataset.from_tensor_slices((X, Y, np.ones(21))).batch(7)
    for call in (model.fit, model.evaluate):
        with pytest.raises(ValueError, match="sample weight"):
            call(weighted, verbose=0)
    assert int(model.step) == 0


def test_a_subclassed_network_with_a_frozen_layer():
    class Own(keras.Model):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.first = keras.layers.Dense(8, trainable=False)
            self.dropout, self.last = keras.layers.Dropout(0.1), keras.layers.Dense(2)

        def call(self, x, training=False):
            return self.last(self.dropout(self.first(x), training=training))

    keras.utils.set_random_seed(0)
    own = Own()
    own(X)
    frozen = own.first.get_weights()[0]
    model = MeanTeacher(own)
    model.compile(keras.optimizers.Adam(0.05))
    history = model.fit(X, Y, 8, 30, validation_data=(X, Y), verbose=0).history
    assert history["val_accuracy"][-1] > 0.9
    assert_allclose(model.teacher.first.get_weights()[0], frozen)


@pytest.mark.slow
def test_two_replicas_score_each_row_once_with_the_saved_statistics():
    """Five rows in batches of four leave a replica without rows, in training too."""
    with mirrored(2).scope():
        model = MeanTeacher(network(keras.layers.BatchNormalization(momentum=0.5)))
        model.compile()
    short = tf.data.Dataset.from_tensor_slices((X[:5], Y[:5])).batch(4).repeat(3)
    model.fit(short, steps_per_epoch=3, verbose=0)
    expected = softmax(model.teacher(X).numpy())
    assert np.isfinite(expected).all()
    assert_allclose(model.predict(X, batch_size=4, verbose=0), expected, atol=1e-6)
    labels = np.where(np.arange(21) % 5 == 1, -1, Y)
    known = labels >= 0
    loss = -np.log(expected[known, Y[known]]).mean()
    accuracy = (expected.argmax(1) == Y)[known].mean()
    assert_allclose(model.evaluate(X, labels, batch_size=4, verbose=0), [loss, accuracy], 1e-5)


def test_keras_still_has_the_private_names_that_are_used():
    adam, variables = keras.optimizers.Adam(), [keras.Variable(np.zeros(n, "f")) for n in (1, 2)]
    adam.build(variables)
    assert private_api.momentum_of(adam, variables[1]).shape == (2,)
    assert hasattr(keras.Model, "_maybe_symbolic_build")
    drawn = []

    def batches():
        for i in range(3):
            drawn.append(i)
            yield X[:8], Y[:8]

    specs = tf.TensorSpec((8, 4)), tf.TensorSpec((8,), tf.int32)
    with mirrored(1).scope():
        model = MeanTeacher(network())
        model.compile()
    model.fit(
        tf.data.Dataset.from_generator(batches, output_signature=specs),
        steps_per_epoch=3,
        verbose=0,
    )
    assert drawn == [0, 1, 2]


@pytest.mark.parametrize("subclassed", [False, True])
def test_a_checkpoint_callback_saves_a_model_that_predicts_the_same(subclassed):
    x, y = np.random.default_rng(0).normal(size=(16, 4)).astype("float32"), np.arange(16) % 3 - 1

    def new_model():
        if not subclassed:
            model = MeanTeacher(keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)]))
        else:
            student, teacher = Subclassed(), Subclassed()
            student(x), teacher(x)
            model = MeanTeacher(student, teacher=teacher)
        model.compile()
        return model

    model, saving = new_model(), keras.callbacks.ModelCheckpoint
    callbacks = [saving("a.keras"), saving("a.weights.h5", save_weights_only=True)]
    model.fit(x, y, batch_size=8, callbacks=callbacks, verbose=0)
    loaded = keras.saving.load_model("a.keras", custom_objects={"Subclassed": Subclassed})
    np.testing.assert_allclose(loaded(x), model(x), atol=1e-6)
    resumed = new_model()
    resumed.load_weights("a.weights.h5")
    np.testing.assert_allclose(resumed(x), model(x), atol=1e-6)
    assert resumed.step.numpy() == resumed.optimizer.iterations.numpy() == 2


class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(2)

    def call(self, x):
        return self.dense(x)
