"""Time the real training loop, in turns with its own bare step and with PyTorch.

    python -m benchmarks.speed --torch_python=.venv-torch/bin/python     ConvNet-13
    python -m benchmarks.speed --preset=small                            overhead only

It needs CIFAR-10, and uses a GPU if there is one. Taking turns gives every contestant the same
noisy machine.
"""

import argparse
import collections
import dataclasses
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf import resolve, train
from mean_teacher_tf.data.batches import Batch, Batches, Steps
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.engine.devices import native_precision

GFLOP_PER_STEP = 585  # as direct convolutions; Winograd's method does fewer
LOOP, BARE = "ours, whole loop", "ours, bare step"
ON_GPU = bool(tf.config.list_physical_devices("GPU"))


def seconds(function: Callable[[], Any], times: int) -> float:
    started = time.perf_counter()
    for _ in range(times):
        function()
    return (time.perf_counter() - started) / times


class Turns(keras.callbacks.Callback):
    """Every `length` steps, notes the loop's time and lets the others have a turn."""

    def __init__(self, length: int, batch: Any, rivals: dict[str, subprocess.Popen]) -> None:
        super().__init__()
        self.length, self.batch, self.rivals = length, Batch(*map(tf.constant, batch)), rivals
        self.times: dict[str, list[float]] = collections.defaultdict(list)
        self.peaks: dict[str, float] = {}
        self.started = 0.0

    def bare_execution(self) -> None:
        """It ends by waiting for the device."""
        executor, loop = self.model.executor, self.model.loop
        if loop.max_steps == 1:
            float(executor.run_batch(self.batch)["loss"])
        else:
            float(executor.run_stack(loop.stack, 0, loop.max_steps)["loss"])

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if (batch + 1) % self.length:
            return
        self.times[LOOP].append((time.perf_counter() - self.started) / self.length)
        execution = seconds(self.bare_execution, min(self.length, 20))
        self.times[BARE].append(execution / self.model.loop.max_steps)
        for name, rival in self.rivals.items():
            assert rival.stdin and rival.stdout
            print(500 if ON_GPU else 2, file=rival.stdin, flush=True)
            time_taken, self.peaks[name] = map(float, rival.stdout.readline().split())
            self.times[name].append(time_taken)
        self.started = time.perf_counter()


def rival_modes() -> list[str]:
    if ON_GPU:
        return [f"cuda {native_precision()}{how}" for how in ("", " compiled", " compiled graph")]
    precisions = dict.fromkeys(["float32", native_precision()])  # emulated bfloat16 is no rival
    return [f"{precision}{how}" for precision in precisions for how in ("", " compiled")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="cifar10", choices=["cifar10", "small"])
    parser.add_argument("--torch_python", help="a Python that has torch==2.13.0")
    arguments = parser.parse_args()
    paper = arguments.preset == "cifar10"
    config = resolve(preset=arguments.preset, dataset="cifar10", labels=4000)
    data, length = load_data(config), 500
    is_slow = paper and not ON_GPU
    if is_slow:  # the last turn holds one evaluation and one checkpoint, sized for 500 steps
        length, data = 4, dataclasses.replace(data, test=data.test.take(range(1250)))
        config = config.replace(steps=7 * length, log_every=length, eval_every=500)
    elif paper:  # after the first turn come two of the recipe's intervals between evaluations
        config = config.replace(steps=length + 2 * config.runtime.eval_every)
    batches = Batches(data.train.images, data.train.labels, config.optimization.batch_size)

    script = Path(__file__).with_name("torch_step.py")
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    rivals = {
        f"PyTorch {mode}": subprocess.Popen([arguments.torch_python, script, mode], **pipes)
        for mode in (rival_modes() if paper and arguments.torch_python else ())
    }
    turns = Turns(length, batches.at(0), rivals)
    with tempfile.TemporaryDirectory() as folder:
        run = train(config.replace(run_dir=folder), data, callbacks=[turns], save=False)
        print(run.result()["hardware"])
    for rival in rivals.values():
        rival.communicate()

    medians = {name: statistics.median(times[1:]) for name, times in turns.times.items()}
    if is_slow:
        *ordinary, last = turns.times[LOOP][1:]
        medians[LOOP] = statistics.median(ordinary) + (last - np.median(ordinary)) * length / 500
    else:  # evaluations and plots fall in some turns only
        medians[LOOP] = statistics.mean(turns.times[LOOP][1:])
    own_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{'':40}{'ms/step':>9}{'vs loop':>9}{'peak GB':>9}{'GFLOP/s' * paper:>9}")
    for name, median in medians.items():
        rate = f"{GFLOP_PER_STEP / median:9.0f}" * paper
        peak = turns.peaks.get(name, own_peak) / 1e9
        print(f"{name:40}{1000 * median:9.2f}{median / medians[LOOP]:9.2f}{peak:9.1f}{rate}")
    print(f"The loop adds {medians[LOOP] / medians[BARE] - 1:.1%} to the bare step.")
    inputs = Steps(batches, 0, 2000).dataset()
    rate = 2000 * batches.size / seconds(lambda: collections.deque(inputs, maxlen=1), 1)
    print(f"Input pipeline alone: {rate:,.0f} images/s")


if __name__ == "__main__":
    main()
