"""Two real workers on 127.0.0.1."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from mean_teacher_tf import train
from mean_teacher_tf.commands.train import read_config
from tests.helpers import events, importing_the_checkout, last_checkpoint, overridden

pytestmark = pytest.mark.slow

FLAGS = ["--width=8", "--image_size=8", "--steps=250", "--checkpoint_every=50"]
FLAGS += ["--precision=float32", "--run_dir=run"]

# The command itself, which then prints a hash of this worker's own weights and state.
WORKER = """
import hashlib, sys
from mean_teacher_tf.commands import main, startup
startup.load_tensorflow()
from mean_teacher_tf.data.images.originals import RandomCrops
from mean_teacher_tf.networks import resnext
from mean_teacher_tf.workflows import plan
resnext.BLOCKS_PER_STAGE = (1, 1)
read = RandomCrops.read
RandomCrops.read = lambda self, ids, seeds: print("read", seeds) or read(self, ids, seeds)
build, made = plan.build, []
plan.build = lambda *args: made.append(build(*args)) or made[0]
status = main(["train", *sys.argv[1:]])
if status == 0:
    model = made[0].model
    state = [*model.trainable_weights, *model.method.state.values()]
    weights = b"".join(each.numpy().tobytes() for each in state)
    print(hashlib.sha256(weights).hexdigest())
sys.exit(status)
"""


@pytest.fixture
def start_workers():
    started = []

    def start(*flags):
        with ExitStack() as stack:
            sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in "01"]
            cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]}
        for index in (0, 1):
            spec = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            os.makedirs(f"machine{index}", exist_ok=True)  # they share no files
            process = subprocess.Popen(
                [sys.executable, "-c", WORKER, *overridden(*FLAGS, *flags)],
                cwd=f"machine{index}",
                env=importing_the_checkout() | {"TF_CONFIG": spec},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            started.append(process)
        return started[-2:]

    yield start
    for process in started:
        process.kill()


def test_two_workers_survive_a_kill_and_learn_as_one_does(start_workers):
    chief, other = start_workers()
    while not list(Path("machine0/run/checkpoints").glob("step-*")):
        assert chief.poll() is None, chief.stdout.read()
        time.sleep(0.02)
    other.kill()
    output = chief.communicate(timeout=120)[0]
    assert chief.returncode == 1 and "Another worker stopped" in output.splitlines()[-1], output

    workers = start_workers()
    outputs = [worker.communicate(timeout=400)[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], outputs
    assert all("Resuming" in output for output in outputs)
    assert outputs[0].splitlines()[-1] == outputs[1].splitlines()[-1]
    assert not os.listdir("machine1")
    result = json.loads(Path("machine0/run/result.json").read_text())
    assert result["hardware"]["workers"] == 2
    alone = train(read_config(FLAGS), save=False).result()["test_error"]
    assert result["test_error"] < min(alone + 0.04, 0.2)


def test_two_workers_keep_the_same_state_of_a_method(start_workers):
    as_on_gpus = "--xla=on", "--steps_per_execution=8"
    workers = start_workers("--method=freematch", "--steps=20", "--log_every=20", *as_on_gpus)
    outputs = [worker.communicate(timeout=400)[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], outputs
    assert outputs[0].splitlines()[-1] == outputs[1].splitlines()[-1]
    assert last_checkpoint("machine0/run")["method/threshold"] > 0.11


def test_the_imagenet_recipe_steps_and_each_worker_reads_only_its_rows(start_workers, imagenet):
    flags = f"--dataset=imagenet2012 --data_dir={imagenet} --labels=20 --batch_size=8 --steps=3"
    workers = start_workers(*flags.split(), "--image_size=16", "--log_every=1")
    outputs = [worker.communicate(timeout=400)[0] for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], outputs
    assert outputs[0].splitlines()[-1] == outputs[1].splitlines()[-1]
    for step in range(3):
        lines = (re.findall(r"read (\[\[.*?]])", output) for output in outputs)
        seeds = ([seed for line in some for seed in json.loads(line)] for some in lines)
        first, second = ([row for *_, at, row in some if at == step] for some in seeds)
        assert len(first) == len(second) == 4 and sorted(first + second) == list(range(8))
    logged = events("machine0/run/tensorboard/train")
    assert logged["loss/classification"][-1][1] > 0 and logged["loss/consistency"][-1][1] > 0
    assert "top-5 error" in outputs[0]
    assert "top5_error/test" in events("machine0/run/tensorboard/teacher")
    result = json.loads(Path("machine0/run/result.json").read_text())
    assert result["test_top5_error"] <= result["test_error"]


def test_a_malformed_tf_config_is_named(refused, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"worker": []}}')
    assert "TF_CONFIG must be" in refused("train")
