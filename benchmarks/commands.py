"""Seconds for every command and for Python's calls, on a small set and one ten times as large.

    python -m benchmarks.commands classes|tags|masks IMAGES [SMALL] [--flag=value ...]

IMAGES has class folders, or for masks images/ and masks/. The small set takes SMALL of them at
random, and half as many more to score and predict. The tags are a class and "odd" or "even" by its
position. Further flags go to `train`. The backbones must already be downloaded, and everything
else starts from an empty cache.
"""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import requests

from mean_teacher_tf.base.cache import cache_dir

COMMAND = sys.executable, "-m", "mean_teacher_tf"
PYTHON_CALLS = """
import sys, time
started = time.perf_counter()
import mean_teacher_tf
classifier = mean_teacher_tf.load("run")
classifier.predict(sys.argv[1])
loaded = time.perf_counter()
classifier.predict(sys.argv[2:])
print(loaded - started, time.perf_counter() - loaded)
"""


def lay_out(task: str, source: Path, count: int) -> tuple[list[str], list[Path]]:
    """Make the sets "train" and "test" in the current folder. Return their names and new images."""
    files = sorted(source.glob("images/*" if task == "masks" else "*/*"))
    random.Random(0).shuffle(files)
    firsts = list({file.parent: file for file in files}.values())  # so that each class has a label
    files = list(dict.fromkeys(firsts + files)) if task != "masks" else files
    classes, labeled = sorted({file.parent.name for file in files}), 4 if task == "masks" else 28
    for name, some in (("train", files[:count]), ("test", files[count : count + count // 2])):
        Path(name, "images").mkdir(parents=True)
        rows = ["path,label"]
        for i, file in enumerate(some):
            copy = shutil.copy(file, Path(name, "images", f"{i}{file.suffix}"))
            has_label, label = name == "test" or i < labeled, file.parent.name
            label += (";even", ";odd")[classes.index(label) % 2] if task == "tags" else ""
            rows.append(f"{copy},{label if has_label else ''}")
            if task == "masks" and has_label:
                Path(name, "masks").mkdir(exist_ok=True)
                shutil.copy(next(source.glob(f"masks/{file.stem}.*")), f"{name}/masks/{i}.png")
        if task != "masks":
            Path(f"{name}.csv").write_text("\n".join(rows))
    suffix = "" if task == "masks" else ".csv"
    return [f"./train{suffix}", f"./test{suffix}"], sorted(Path("test/images").iterdir())


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    return sys.exit(done.stderr) if done.returncode else done.stdout


def labelling(table: str) -> Iterator[tuple[str, float]]:
    started, flags = time.perf_counter(), ["--images=train/images", f"--start_from={table}"]
    flags += ["--task=multilabel"] if ";" in Path(table).read_text() else []
    command = [*COMMAND, "label", "--output=page.csv", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = next(line for line in process.stdout or () if line.startswith("http:"))
            yield "label: the page opens", time.perf_counter() - started
            while not (state := requests.get(f"{address.strip()}api/state").json())["trained_on"]:
                if state["status"]["kind"] == "failed":
                    sys.exit(state["status"]["text"])
                time.sleep(0.2)
            yield "label: first guesses", time.perf_counter() - started
        finally:
            process.kill()


def timings(task: str, source: Path, count: int, flags: list[str]) -> Iterator[tuple[str, float]]:
    (train, test), new = lay_out(task, source, count)
    training, run = ["train", f"--dataset={train}", f"--test={test}", *flags], "--run_dir=run"
    training += ["--task=multilabel"] if task == "tags" else []
    output = "--output=predicted" + ("" if task == "masks" else ".csv")
    commands = {
        "train": [*training, run],
        "train again, another seed": [*training, "--seed=1"],
        "predict": ["predict", run, "--images=test/images", output],
        "predict --explain, one image": [
            "predict",
            run,
            f"--images={new[0]}",
            "--output=one.csv",
            "--explain",
        ],
        "evaluate": ["evaluate", run, f"--test={test}"],
        "suggest": ["suggest", run, "--count=2", "--output=next.csv"],
        "export": ["export", run, "--export_dir=served"],
    }
    for name, arguments in commands.items():
        if task == "masks" and "--explain" in arguments:
            continue
        started = time.perf_counter()
        output_of(*COMMAND, *arguments)
        yield name, time.perf_counter() - started
    seconds = map(float, output_of(sys.executable, "-c", PYTHON_CALLS, new[0], *new).split())
    yield from zip(("load, and predict one", "Classifier.predict"), seconds, strict=True)
    if task != "masks":
        yield from labelling(train)


def main() -> None:
    flags = [argument for argument in sys.argv[1:] if argument.startswith("--")]
    words = [argument for argument in sys.argv[1:] if argument not in flags]
    if len(words) < 2 or words[0] not in ("classes", "tags", "masks"):
        sys.exit(__doc__)
    source, small = Path(words[1]).absolute(), int(words[2]) if words[2:] else 60
    weights = list(cache_dir.path().glob("*.npz"))
    for count in (small, 10 * small):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["MEAN_TEACHER_CACHE"] = f"{folder}/cache"
            for file in weights:
                shutil.copy(file, cache_dir.path())
            print(f"{count:,} images to train on, and {count // 2:,} to score and predict")
            for name, seconds in timings(words[0], source, count, flags):
                print(f"  {name}: {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main()
