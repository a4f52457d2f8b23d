"""A model small enough to check by hand."""

import keras
import numpy as np
import tensorflow as tf

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(8, 4)).astype(np.float32)
Y = np.array([0, 1, 2, -1, -1, -1, -1, -1])


def linear(*before, inputs=4):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((inputs,)), *before, keras.layers.Dense(3)])


def fit(model, x=X, y=Y, steps=1, callbacks=()):
    batches = tf.data.Dataset.from_tensors((x, y)).repeat(steps)
    return model.fit(batches, steps_per_epoch=steps, callbacks=callbacks, verbose=0).history


def scaled_for_teacher(inputs, seed, role):
    return inputs * (0.5 if role == "teacher" else 1.0)
