"""Multi-label classification and segmentation on real sets, by the command that a user would run.

    python -m benchmarks.tasks DATASET LABELS [--seeds=0,1,2] [--keep=FOLDER] [--flag=value ...]

For each seed it gives the test score of the teacher and its labels-only baseline, and the time of
the whole command. Features are computed only by the first run that needs them, so for a time that
includes them, name an empty folder in MEAN_TEACHER_CACHE.

For tags there is a rival: one balanced logistic regression for each, on DINOv2-small's class token.
For masks it gives the teacher's largest error in a class's total area, in percent of that area.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from benchmarks.field import QUICK, TOKEN
from mean_teacher_tf import listening
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.pipelines.frozen import FrozenFeatures
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_task


def rival(run: Run) -> float:
    with listening(lambda event: None):
        data, pipeline = (
            load_data(run.config()),
            FrozenFeatures(run.config().replace(backbone=QUICK)),
        )
        labeled = data.train.take(data.train.labeled)
        train, test = (pipeline.features(each)[:][:, :TOKEN] for each in (labeled, data.test))
    model = LogisticRegression(class_weight="balanced", max_iter=1000)
    scores = [model.fit(train, tag).decision_function(test) for tag in labeled.values.T]
    return average_precision_score(data.test.values, np.transpose(scores))


def measure(flags: list[str], folder: Path) -> dict[str, float]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "mean_teacher_tf", "train", *flags, f"--run_dir={folder}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds, run = time.perf_counter() - started, Run(folder)
    key = f"test_{load_task(run).metric}"
    scores = {"Mean Teacher": run.result()[key]}
    if run.baseline.finished:
        scores["labels only"] = run.baseline.result()[key]
    if run.description()["task"] == "multilabel":
        scores |= {"rival": rival(run), "F1": run.result()["test_f1"]}
    else:
        pixels = run.predictions("test")
        errors = pixels["predicted"].sum(0) / pixels["true"].sum(0) - 1
        scores["worst area error"] = errors[np.nanargmax(np.abs(errors))]
    return {name: 100 * score for name, score in scores.items()} | {"seconds": seconds}


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    dataset, labels, *flags = sys.argv[1:]
    own = {"--seeds": "0,1,2", "--keep": ""}
    given = [flag for flag in flags if flag.partition("=")[0] in own]
    own |= dict(flag.split("=", 1) for flag in given)
    flags = [f"--dataset={dataset}", f"--labels={labels}", *(f for f in flags if f not in given)]
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in own["--seeds"].split(","):
            rows.append(measure([*flags, f"--seed={seed}"], Path(own["--keep"] or scratch, seed)))
            print(f"Seed {seed}:", *(f"{k} {v:.1f};" for k, v in rows[-1].items()), flush=True)
    print("Mean:", *(f"{name} {np.mean([row[name] for row in rows]):.1f};" for name in rows[0]))


if __name__ == "__main__":
    main()
