"""Choosing devices. The tests that need a GPU run with `pytest -m gpu`."""

import json
import subprocess
import sys

import pytest
import tensorflow as tf

from mean_teacher_tf import resolve
from mean_teacher_tf.engine import devices
from tests.helpers import importing_the_checkout, mirrored, read_json, start_training

GPUS = len(tf.config.list_physical_devices("GPU"))


def needs_gpus(count):
    return [pytest.mark.gpu, pytest.mark.skipif(count > GPUS, reason=f"it needs {count} GPUs")]


@pytest.fixture
def four_pretended_gpus(monkeypatch):
    """Strategies are then only described, as (kind, replicas)."""
    visible = ["GPU"] * 4
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: visible)
    monkeypatch.setattr(
        tf.config, "set_visible_devices", lambda some, kind: visible.__init__(list(some))
    )
    monkeypatch.setattr(devices, "_mirrored", lambda *described: described)
    monkeypatch.setattr(devices, "_multi_worker", lambda: ("GPU", len(visible)))


def test_strategies_of_two_sizes_sum_in_one_process():
    def total(strategy):
        def on_replica():
            return tf.distribute.get_replica_context().all_reduce("SUM", tf.ones(3))

        summing = tf.function(lambda: strategy.run(on_replica), autograph=False)
        operations = summing.get_concrete_function().graph.get_operations()
        assert any(each.type.startswith("CollectiveReduce") for each in operations)  # as on GPUs
        return strategy.experimental_local_results(summing())[0][0]

    assert [total(mirrored(replicas)) for replicas in (2, 4, 2)] == [2, 4, 2]


@pytest.mark.parametrize(
    ("flags", "replicas"),
    [
        ({"dataset": "cifar10"}, 1),
        ({"dataset": "svhn"}, 1),
        ({"preset": "laine_aila"}, 1),
        ({"dataset": "cifar10", "replicas": None}, 4),
        ({"preset": "shake_shake"}, 4),
    ],
)
@pytest.mark.parametrize("workers", [1, 2])
def test_the_convnet_recipes_take_one_gpu(
    flags, replicas, workers, four_pretended_gpus, monkeypatch
):
    cluster = {"worker": [f"127.0.0.1:{port}" for port in range(workers)]}
    task = {"type": "worker", "index": 0}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
    assert devices.find(64, resolve(**flags).runtime.replicas).strategy == ("GPU", replicas)


def python(code):
    environment = importing_the_checkout()
    del environment["TF_FORCE_GPU_ALLOW_GROWTH"]
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)


def test_the_library_asks_for_gpu_memory_as_it_needs_it():
    code = "import mean_teacher_tf, os; print(os.environ['TF_FORCE_GPU_ALLOW_GROWTH'])"
    assert python(code).strip() == "true"


@pytest.mark.gpu
@pytest.mark.skipif(not GPUS, reason="it needs a GPU")
def test_training_and_predicting_from_python_leave_most_of_the_memory_free():
    query = ["nvidia-smi", "--query-gpu=memory.free", "--format=csv,noheader,nounits"]
    code = f"""
import subprocess, numpy, mean_teacher_tf as library
def free(): return sum(map(int, subprocess.check_output({query}).split()))
before = free()
library.load(library.train(library.resolve(steps=20))).predict(numpy.zeros((8, 8), "uint8"))
print(before - free())
"""
    assert int(python(code).split()[-1]) < 2000 * GPUS  # MiB


@pytest.mark.parametrize("replicas", [pytest.param(n, marks=needs_gpus(n)) for n in (1, 2)])
def test_the_default_run_learns_on_gpus_with_many_steps_to_a_call(replicas):
    process = start_training(f"--replicas={replicas}", "--run_dir=run")
    output = process.communicate()[0]
    assert process.returncode == 0 and "up to 50 steps a call" in output, output
    assert read_json("run/result.json")["test_error"] < 0.05
