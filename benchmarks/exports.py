"""Each way of shipping a model, against the teacher.

python -m benchmarks.exports agreement ROOT [SET ...]    on the test sets of `benchmarks.field`
python -m benchmarks.exports speed RUN PHOTO             size, and time for one image
python -m benchmarks.exports memory RUN                  serving 120 megapixels. Linux only.
"""

import io
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

from benchmarks.field import QUICK
from mean_teacher_tf import listening, load, resolve, train
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.exporting import portable, saved_model
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_task, load_teacher

KINDS = [(name, quantize) for name in portable.FORMATS for quantize in (False, True)]


def converted(run: Run, kind: tuple[str, bool], folder: str) -> tuple[portable.Runner, Path]:
    form = portable.FORMATS[kind[0]]
    file = Path(folder, form.file_name)
    form.write(load_teacher(run), load_task(run), file, kind[1])
    return form.runner(file), file


def against_teacher(folder: Path) -> list[tuple[float, float]]:
    """For each kind: the share of test labels that are the teacher's, and the error added."""
    config = resolve(dataset=folder / "labels-16-0.csv", test=folder / "test", backbone=QUICK)
    with tempfile.TemporaryDirectory() as scratch, listening(lambda event: None):
        run = train(config.replace(run_dir=f"{scratch}/run"), serve=False, verdict=False)
        test = load_data(config).test
        expected, rows = run.predictions("test").argmax(1), []
        for kind in KINDS:
            runner, _ = converted(run, kind, scratch)
            found = np.array([runner(image[None])[0].argmax() for image in test.images[:]])
            added = np.mean(found != test.labels) - np.mean(expected != test.labels)
            rows.append((float(np.mean(found == expected)), float(added)))
    return rows


def agreement(root: Path, names: list[str]) -> None:
    def report(name: str, rows: list[tuple[float, float]]) -> None:
        print(name, *(f"| {same:.2%}, {100 * added:+.2f}" for same, added in rows), flush=True)

    print("Agreement, and points of error added:", KINDS)
    results = []
    for name in names or sorted(table.parent.name for table in root.glob("*/labels-16-0.csv")):
        results.append(against_teacher(root / name))
        report(name, results[-1])
    report("Mean", np.mean(results, axis=0).tolist())


def speed(run: Run, photo: str) -> None:
    teacher = load_teacher(run)
    image = decode.read(photo, run.preprocessing(teacher.pixel_shape))[None]

    def report(name: object, classify: Callable[[np.ndarray], object], path: Path) -> None:
        seconds = []
        for _ in range(25):
            started = time.perf_counter()
            classify(image)
            seconds.append(time.perf_counter() - started)
        size = sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())
        print(f"{name}: {size / 1e6:.0f} MB, {1000 * np.median(seconds):.0f} ms", flush=True)

    report("python", load(run, "teacher").predict, run.teacher_file)
    report("savedmodel", saved_model.runner(run.export / "1"), run.export / "1")
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as scratch:
            report(kind, *converted(run, kind, scratch))


def large_png(size: tuple[int, int], mode: str) -> bytes:
    file = io.BytesIO()
    Image.new(mode, size).save(file, "PNG", compress_level=1)
    return file.getvalue()


def peak_gigabytes(export: str, png: bytes) -> float:
    """In a Session, as TF Serving runs it, with two such files in one request."""
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], export).signature_def
        inputs, outputs = signature["serving_default"].inputs, signature["serving_default"].outputs
        session.run(outputs["class_id"].name, {inputs["image_bytes"].name: [png, png]})
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def memory(run: Run) -> None:
    shapes = [((12_000, 10_000), "RGBA"), ((12_000, 10_000), "I;16"), ((1_000_000, 120), "RGB")]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for shape in [((64, 64), "RGB"), *shapes]:
            png = pool.apply(large_png, shape)
            peak = pool.apply(peak_gigabytes, [str(run.export / "1"), png])
            print(f"{shape}: {peak:.2f} GB", flush=True)


def main() -> None:
    match sys.argv[1:]:
        case ["agreement", root, *names]:
            agreement(Path(root).absolute(), names)
        case ["speed", run, photo]:
            speed(Run.finished_at(run), photo)
        case ["memory", run]:
            memory(Run.finished_at(run))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
