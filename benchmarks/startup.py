"""How long users wait before training starts.

    python -m benchmarks.startup first-step --dataset=cifar10 --labels=4000
    python -m benchmarks.startup photos

`first-step` times any training flags from the command to the end of step 1, with an empty cache
and then with a full one. `photos` times the reading of 12-megapixel JPEGs.
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from mean_teacher_tf.data import cached_files
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.records import Record


def first_step(flags: list[str], folder: Path) -> None:
    train = Path(__file__).parent.parent / "train.py"
    for state in ("empty", "full"):
        run, started = folder / state, time.perf_counter()
        command = [sys.executable, str(train), *flags, "--checkpoint_every=1", f"--run_dir={run}"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while not (run / "checkpoints").exists():
                if process.poll() is not None:
                    sys.exit("Training failed.")
                time.sleep(0.05)
            print(f"{state} cache: {time.perf_counter() - started:.1f} s")
            process.kill()


def photos(folder: Path, count: int = 200) -> None:
    random = np.random.default_rng(0)
    scene = Image.fromarray(random.integers(0, 256, (300, 400, 3), np.uint8)).resize((4032, 3024))
    grain = random.normal(0, 4, (3024, 4032, 1))
    jpeg = io.BytesIO()
    Image.fromarray((np.asarray(scene) + grain).clip(0, 255).astype(np.uint8)).save(
        jpeg, "JPEG", quality=88
    )
    paths = [folder / f"{i}.jpg" for i in range(count)]
    for path in paths:
        path.write_bytes(jpeg.getvalue())
    started = time.perf_counter()
    cached_files.read(
        [Record(str(path)) for path in paths],
        LabelStore(),
        Preprocessing((224, 224, 3), "stretch"),
        [],
        cache_pixels=False,
    )
    rate = count / (time.perf_counter() - started)
    print(f"{rate:.0f} a second, of {jpeg.tell() / 1e6:.1f} MB each")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MEAN_TEACHER_CACHE"] = os.path.join(scratch, "cache")
        match sys.argv[1:]:
            case ["first-step", *flags]:
                first_step(flags, Path(scratch))
            case ["photos"]:
                photos(Path(scratch))
            case _:
                sys.exit(__doc__)
