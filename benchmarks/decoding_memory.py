"""Peak memory while reading folders of the largest images allowed, on 16 threads. Linux only.

python -m benchmarks.decoding_memory
"""

import multiprocessing
import resource
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from mean_teacher_tf.data.images import decode
from mean_teacher_tf.data.images.preprocessing import Preprocessing

LARGEST, PHONE = (12_000, 10_000), (8000, 6000)
# file name: (size, mode, how it is saved, how many of it)
KINDS: dict[str, tuple[tuple[int, int], str, dict, int]] = {
    "cut.png": (PHONE, "RGB", {"compress_level": 1}, 30),
    "phone.jpg": (PHONE, "RGB", {}, 30),
    "clear.png": (LARGEST, "RGBA", {"compress_level": 1}, 3),
    "deep.tiff": (LARGEST, "I;16", {}, 3),
    "progressive.jpg": (LARGEST, "CMYK", {"progressive": True}, 3),
    "large.webp": (LARGEST, "RGBA", {"method": 0, "lossless": True, "quality": 0}, 3),
    "large.avif": (LARGEST, "RGB", {"speed": 10}, 3),
}


def write(path: Path) -> None:
    size, mode, options, _ = KINDS[path.name]
    colours = np.random.default_rng(0).integers(0, 256, (6, 8, 4), np.uint8)
    small = Image.fromarray(colours[..., 0] if mode == "I;16" else colours).convert(mode)
    small.resize(size, Image.Resampling.NEAREST).save(path, **options)
    if path.stem == "cut":
        path.write_bytes(path.read_bytes()[:-5000])


def peak_gigabytes(path: Path) -> float:
    paths = [str(path)] * KINDS[path.name][3]
    with mock.patch("joblib.cpu_count", lambda: 16):
        results = list(decode.read_all(paths, Preprocessing((224, 224, 3), "stretch")))
    assert isinstance(results[0], decode.Unreadable) == (path.stem == "cut"), results[0]
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main() -> None:
    processes = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with tempfile.TemporaryDirectory() as folder, processes:
        for name, ((width, height), mode, _, count) in KINDS.items():
            processes.apply(write, [Path(folder, name)])
            peak = processes.apply(peak_gigabytes, [Path(folder, name)])
            print(
                f"{count} of {name}, {width * height // 10**6} MP {mode}: {peak:.2f} GB", flush=True
            )


if __name__ == "__main__":
    main()
