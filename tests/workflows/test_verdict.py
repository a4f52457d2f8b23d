"""The comparison with the labels-only twin."""

from pathlib import Path

import numpy as np
import pytest

from mean_teacher_tf import resolve
from mean_teacher_tf.data import sources
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.workflows import verdict
from tests.helpers import class_folders, read_json
from tests.serving import Server


@pytest.mark.parametrize(
    ("worse", "better", "count", "word"),
    [
        (2, 20, 200, "helped"),
        (20, 2, 200, "hurt"),
        (0, 3, 20, "can't tell"),
        (0, 0, 9, "can't tell"),
    ],
)
def test_the_verdict(worse, better, count, word):
    ids = np.arange(count)
    assert verdict.Comparison.of(ids < worse, ids >= count - better).word == word


def test_the_interval_covers_the_true_difference_95_times_in_100():
    outcomes = np.random.default_rng(0).choice(3, (2000, 100), p=[0.04, 0.1, 0.86])
    intervals = [verdict.Comparison.of(row == 0, row == 1) for row in outcomes]
    assert 0.94 < np.mean([each.low <= -0.06 <= each.high for each in intervals]) < 0.975


def test_when_unlabelled_images_hurt_the_twin_is_exported_and_shipped(backbone, capsys):
    class_folders("set/train", 2)
    class_folders("set/val", 4, start=10)
    class_folders("set/test", 1, start=20)
    config = resolve(dataset="set", labels=3, image_size=8, backbone=str(backbone), run_dir="run")
    data = sources.load(config)
    Path("run").mkdir()
    np.savez("run/predictions.npz", validation=np.eye(3)[(data.validation.labels + 1) % 3])
    assert verdict.judge(config, data, Run(Path("run"))).path.name == "run-labels-only"
    assert "hurt: +100.0 points" in capsys.readouterr().out
    export = Path("run", read_json("run/verdict.json")["ship"])
    served = Server(export).run(image_bytes=[Path("set/test/red/red20.png").read_bytes()])
    assert list(served["class_name"]) == [b"red"]
