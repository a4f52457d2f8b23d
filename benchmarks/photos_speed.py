"""How long the photos recipe takes, beside the rival in PyTorch's fastest mode.

    python -m benchmarks.photos_speed SET TORCH_PYTHON

SET is one folder of `benchmarks.field`. TORCH_PYTHON is a Python that can run torch_rival.py.
The backbones must already be downloaded. Everything else starts from an empty cache.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.exports import converted
from benchmarks.field import QUICK
from mean_teacher_tf import resolve
from mean_teacher_tf.backbones import loading
from mean_teacher_tf.backbones.interface import BackboneSpec
from mean_teacher_tf.base.cache import cache_dir
from mean_teacher_tf.engine import devices
from mean_teacher_tf.pipelines import feature_cache
from mean_teacher_tf.runs.directory import Run

RIVAL = Path(__file__).with_name("torch_rival.py")


def timed(*command: object) -> tuple[float, str]:
    started = time.perf_counter()
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - started, done.stdout


def our_images_per_second(backbone: str, count: int = 100) -> float:
    encoder = loading.load_backbone(BackboneSpec(backbone, 224))

    def blank(positions: np.ndarray) -> np.ndarray:
        return np.zeros((len(positions), 224, 224, 3), np.uint8)

    features = feature_cache.encode_all(
        encoder, devices.native_precision(), np.arange(count), blank
    )
    times = [time.perf_counter() for _ in features]
    warm = count // 4
    return (count - warm) / (times[-1] - times[warm - 1])


def onnx_images_per_second(run_dir: str, seconds: float = 8) -> float:
    """Of the run's whole model in ONNX Runtime, at the better of two batch sizes."""
    with tempfile.TemporaryDirectory() as folder:
        runner, _ = converted(Run.finished_at(run_dir), ("onnx", False), folder)
    rates = []
    for size in (1, 4):
        runner(blank := np.zeros((size, 224, 224, 3), np.uint8))
        started, count = time.perf_counter(), 0
        while time.perf_counter() - started < seconds:
            count += len(runner(blank)[0])
        rates.append(count / (time.perf_counter() - started))
    return max(rates)


def time_commands(photos: Path, backbone: str, folder: str) -> None:
    cache = Path(folder, "cache")
    cache.mkdir()
    for weights in cache_dir.path().glob("*.npz"):
        shutil.copy(weights, cache)
    train = "train", f"--backbone={backbone}", f"--test={photos}/test"
    predict = "predict", f"--images={min(photos.glob('test/*/*'))}", f"--output={folder}/p.csv"
    few, more = (f"--dataset={photos}/labels-{count}-0.csv" for count in (4, 16))
    commands = {
        "The first command": (*train, few, f"--run_dir={folder}/first"),
        "More labels": (*train, more, f"--run_dir={folder}/run"),
        "Predicting one photo": (*predict, f"--run_dir={folder}/run"),
    }
    with mock.patch.dict(os.environ, MEAN_TEACHER_CACHE=str(cache)):
        for name, arguments in commands.items():
            seconds = timed(sys.executable, "-m", "mean_teacher_tf", *arguments)[0]
            print(f"  {name}: {seconds:.1f} s", flush=True)
    print(f"  ONNX Runtime: {onnx_images_per_second(f'{folder}/run'):.1f} images a second")


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    photos, torch_python = Path(sys.argv[1]).absolute(), sys.argv[2]
    precision = devices.native_precision()
    modes = [(precision, 1), (precision, 4), (precision, 16), (f"{precision}-compiled", 4)]
    rates = {mode: float(timed(torch_python, RIVAL, *mode)[1]) for mode in modes}
    for (mode, batch_size), rate in rates.items():
        print(f"Features, PyTorch in {mode} at batch {batch_size}: {rate:.1f} images a second")
    # For 800 images, compiling costs more than it saves.
    fastest = max(modes[:-1], key=lambda mode: rates[mode])
    seconds, _ = timed(torch_python, RIVAL, *fastest, photos / "labels-4-0.csv", photos / "test")
    print(f"The rival's script: {seconds:.0f} s")

    for backbone in (resolve(dataset=photos / "train").model.backbone, QUICK):
        print(f"{backbone}\n  Features: {our_images_per_second(backbone):.1f} images a second")
        with tempfile.TemporaryDirectory() as folder:
            time_commands(photos, backbone, folder)


if __name__ == "__main__":
    main()
