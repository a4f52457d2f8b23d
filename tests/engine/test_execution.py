"""Many steps to a call, against one step to a call."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from mean_teacher_tf import EMA, MeanTeacher
from mean_teacher_tf.data import batches
from mean_teacher_tf.engine.execution import with_xla
from mean_teacher_tf.recipes.registry import METHODS
from tests.by_hand import linear, scaled_for_teacher
from tests.helpers import compilations, mirrored

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).normal(size=(44, 4)).astype(np.float32)
Y = np.where(np.arange(44) % 3, -1, X[:, :3].argmax(1))


class Ends(keras.callbacks.Callback):
    """Notes Keras's number for the last step of each execution, beside the model's own count."""

    def __init__(self):
        super().__init__()
        self.batches, self.steps = [], []

    def on_train_batch_end(self, batch, logs=None):
        self.batches.append(batch)
        self.steps.append(int(self.model.step.numpy()))


def compiled(replicas=1, method="mean_teacher", optimizer=keras.optimizers.AdamW, **options):
    strategy = mirrored(replicas) if replicas else tf.distribute.get_strategy()
    with strategy.scope():
        network = linear(keras.layers.BatchNormalization())
        model = MeanTeacher(network, scaled_for_teacher, method=method)
        model.compile(optimizer(0.05, weight_decay=0.1), **options)
    return model


def assert_same_training(models, train):
    """Every replica's copy of every variable, and every epoch's logs."""
    results = []
    for model in models:
        logs = train(model).history
        variables = [*model.weights, *model.optimizer.variables, *model.method.state.values()]
        copies = model.distribute_strategy.experimental_local_results
        results.append([*(c for each in variables for c in copies(each.value)), *logs.values()])
    for got, expected in zip(*results, strict=True):
        assert_allclose(got, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("method", "replicas", "xla"),
    [pytest.param(method, 1, True, marks=pytest.mark.gpu) for method in METHODS]
    + [("softmatch", 2, True), ("temporal_ensembling", 2, False), ("pi", 1, False)]
    + [("mean_teacher", 0, True)],
)
def test_the_steps_to_a_call_change_no_result(method, replicas, xla):
    plain = compiled(replicas, method, jit_compile=False)
    stacked = compiled(replicas, method, jit_compile=xla, steps_per_execution=4)

    def train(model):
        options = {"validation_data": (X, Y), "callbacks": [EMA(0.9, 0.5, 7)], "verbose": 0}
        return model.fit(X, Y, 8, epochs=3, labeled_per_batch=3, **options)

    assert_same_training([stacked, plain], train)
    assert stacked.step.numpy() == stacked.optimizer.iterations.numpy() == 18
    assert stacked.steps_per_execution == 4
    assert_allclose(stacked.predict(X, 8, verbose=0), plain.predict(X, verbose=0), atol=1e-4)


@pytest.mark.parametrize(("replicas", "known_length"), [(1, True), (1, False), (2, True)])
@pytest.mark.filterwarnings("ignore:Your input ran out of data")
def test_a_dataset_is_stacked_too_with_its_short_last_batch(replicas, known_length):
    dataset = tf.data.Dataset.from_tensor_slices((X, Y)).batch(8)
    dataset = dataset if known_length else dataset.filter(lambda *_: True)
    models, ends = [compiled(replicas), compiled(replicas, steps_per_execution=4)], Ends()
    assert_same_training(
        models, lambda model: model.fit(dataset, epochs=2, callbacks=[ends], verbose=0)
    )
    assert ends.batches[12:] == [3, 5, 3, 5] and ends.steps[12:] == [4, 6, 10, 12]


def test_executions_end_where_asked_and_one_compilation_serves_them_all():
    class Limit(Ends):
        def on_train_batch_begin(self, batch, logs=None):
            self.model.limit_execution(3 if batch == 0 else 100)

    model, ends = compiled(jit_compile=True, steps_per_execution=5), Limit()
    with compilations() as count:
        model.fit(X, Y, 8, steps_per_epoch=12, callbacks=[ends, EMA(0.9)], verbose=0)
        model.fit(X, Y, 8, steps_per_epoch=2, callbacks=[ends, EMA(0.9)], verbose=0)
    assert ends.steps == [3, 5, 10, 12, 14] and ends.batches == [2, 4, 9, 11, 1]
    assert count == [1]


@pytest.mark.gpu
def test_a_long_call_runs_in_blocks_of_a_length_that_xla_knows():
    models = compiled(jit_compile=True, steps_per_execution=24), compiled(jit_compile=False)
    with compilations() as count:  # the calls take the steps 0 to 24, 24 to 27, 27 to 48, 48 to 54
        assert_same_training(models, lambda m: m.fit(X, Y, 8, 2, steps_per_epoch=27, verbose=0))
    assert count == [1]
    model = compiled(0, jit_compile=True, steps_per_execution=24)
    model.fit(X, Y, 8, verbose=0)
    loop = with_xla(model.executor._compiled_loop)
    program = loop.experimental_get_compiler_ir(model.loop.stack, tf.constant([0, 24]))
    assert '"known_trip_count":{"n":"10"}' in program("optimized_hlo")


def test_a_callback_can_compile_again():
    def slow_down(epoch, logs):
        model.compile(keras.optimizers.SGD(0.0))
        model.make_train_function(force=True)

    model = compiled(0)
    before = model.student.layers[-1].kernel.numpy()
    model.fit(X, Y, 8, callbacks=[keras.callbacks.LambdaCallback(slow_down)], verbose=0)
    assert model.step.numpy() == 6 and (model.student.layers[-1].kernel.numpy() == before).all()


def test_another_decay_takes_effect_in_the_next_fit():
    model = compiled(steps_per_execution=2)
    model.fit(X, Y, 8, callbacks=[EMA(0.9)], verbose=0)
    model.fit(X, Y, 8, callbacks=[EMA(0.0)], verbose=0)
    assert_allclose(*(n.layers[-1].kernel.numpy() for n in (model.teacher, model.student)), 1e-5)


def test_with_two_replicas_each_compiles_its_gradients_its_optimizer_and_its_ema():
    model = compiled(2, jit_compile=True, steps_per_execution=3)
    with compilations() as count:
        model.fit(X, Y, 8, steps_per_epoch=7, verbose=0)
    assert count == [2 * 3]


def test_gradients_are_clipped_after_their_sum():
    def clipping(rate, weight_decay):
        return keras.optimizers.SGD(1.0, global_clipnorm=1e-2)

    model = compiled(2, optimizer=clipping)

    def flat():
        return np.concatenate([each.numpy().ravel() for each in model.student.trainable_weights])

    before = flat()
    model.fit(X, Y, 8, steps_per_epoch=1, verbose=0)
    assert np.linalg.norm(flat() - before) == pytest.approx(1e-2, rel=1e-3)


def test_large_batches_make_shorter_stacks(monkeypatch):
    monkeypatch.setattr(batches, "MAX_STACK_BYTES", 3 * 8 * (16 + 4 + 4 + 1))
    model, ends = compiled(steps_per_execution=50), Ends()
    model.fit(X, Y, 8, steps_per_epoch=7, callbacks=[ends], verbose=0)
    assert ends.steps == [3, 6, 7]


def test_an_execution_can_be_debugged_eagerly():
    models = compiled(0, steps_per_execution=2, run_eagerly=True), compiled(0)
    assert_same_training(models, lambda model: model.fit(X, Y, 8, steps_per_epoch=3, verbose=0))
