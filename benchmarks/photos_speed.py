"""How long the photos recipe takes, beside the rival in PyTorch's fastest mode.

    python -m benchmarks.photos_speed SET TORCH_PYTHON [--flag=value ...]

SET is one folder of `benchmarks.field`. TORCH_PYTHON is a Python that can run torch_rival.py.
Further flags, such as --backbone, go to `train`. The backbones must already be downloaded.
Everything else starts from an empty cache.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from mean_teacher_tf import resolve
from mean_teacher_tf.backbones import loading
from mean_teacher_tf.backbones.interface import BackboneSpec
from mean_teacher_tf.base.cache import cache_dir
from mean_teacher_tf.engine import devices
from mean_teacher_tf.pipelines import feature_cache
from mean_teacher_tf.recipes.paths import backbone_names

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


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    photos, torch_python = Path(sys.argv[1]).absolute(), sys.argv[2]
    precision = devices.native_precision()
    modes = [(precision, 1), (precision, 4), (precision, 16), (f"{precision}-compiled", 4)]
    rates = {mode: float(timed(torch_python, RIVAL, *mode)[1]) for mode in modes}
    for (mode, batch_size), rate in rates.items():
        print(f"Features, PyTorch in {mode} at batch {batch_size}: {rate:.1f} images a second")
    for name in backbone_names(resolve(dataset=photos / "train").model.backbone):
        print(f"Features of {name}, ours: {our_images_per_second(name):.1f} images a second")

    # For 800 images, compiling costs more than it saves.
    fastest = max(modes[:-1], key=lambda mode: rates[mode])
    few, more, test = photos / "labels-4-0.csv", photos / "labels-16-0.csv", photos / "test"
    print(f"The rival's script: {timed(torch_python, RIVAL, *fastest, few, test)[0]:.0f} s")
    with tempfile.TemporaryDirectory() as folder:
        weights = list(cache_dir.path().glob("*.npz"))
        os.environ["MEAN_TEACHER_CACHE"] = f"{folder}/cache"
        for file in weights:
            shutil.copy(file, cache_dir.path())
        commands = {
            "The first command": [
                "train",
                f"--dataset={few}",
                f"--test={test}",
                f"--run_dir={folder}/a",
            ],
            "More labels": [
                "train",
                f"--dataset={more}",
                f"--test={test}",
                f"--run_dir={folder}/b",
            ],
            "More labels, no test set": ["train", f"--dataset={more}", f"--run_dir={folder}/c"],
            "Predicting one photo": [
                "predict",
                f"--run_dir={folder}/b",
                f"--images={min(test.glob('*/*'))}",
                f"--output={folder}/predicted.csv",
            ],
        }
        for name, arguments in commands.items():
            arguments += sys.argv[3:] if arguments[0] == "train" else []
            seconds = timed(sys.executable, "-m", "mean_teacher_tf", *arguments)[0]
            print(f"{name}: {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
