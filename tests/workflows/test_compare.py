"""The comparison with the labels-only baseline."""

from pathlib import Path

import numpy as np
import pytest

from mean_teacher_tf import resolve, train
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.runs.teacher import load_teacher, save_teacher
from mean_teacher_tf.tasks.classification import Classification
from mean_teacher_tf.tasks.classification.metrics import ClassScores
from mean_teacher_tf.workflows import estimate
from tests.helpers import class_folders, read_json
from tests.serving import Server


def compared(wrong, baseline_wrong, groups=None):
    teacher, baseline = (
        ClassScores(np.eye(2)[each * 1], 0 * each, groups=groups)
        for each in (wrong, baseline_wrong)
    )
    return teacher.compared_with(baseline)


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
    assert compared(ids < worse, ids >= count - better).word == word


def test_the_interval_covers_the_true_difference_95_times_in_100():
    outcomes = np.random.default_rng(0).choice(3, (2000, 100), p=[0.04, 0.1, 0.86])
    intervals = [compared(row == 0, row == 1) for row in outcomes]
    assert 0.94 < np.mean([each.low <= -0.06 <= each.high for each in intervals]) < 0.975


def test_shots_of_one_scene_are_not_taken_for_evidence():
    random, scene = np.random.default_rng(0), np.repeat(range(40), 5)
    words = [compared(*(random.random((2, 40)) < 0.3)[:, scene], scene).word for _ in range(1000)]
    assert 0.93 < words.count("can't tell") / 1000 < 0.98


def test_a_lost_class_and_one_that_was_never_scored_are_named():
    labels, predicted = np.repeat([0, 1], [41, 9]), np.ones(50, int)
    task = Classification(["Industry", "Parking", "Lake"])
    lost, unscored = ClassScores(np.eye(3)[predicted], labels).class_warnings(task.classes)
    assert "lost the class Industry: it found none of its 41 images, and 41 went to Parking" in lost
    assert unscored == "No image was scored of Lake."
    (unused,) = estimate.never_predicted(task, np.eye(3)[predicted])
    assert "none of 50 unlabelled images in Industry, Lake." in unused


def test_when_unlabelled_images_hurt_every_command_uses_the_baseline(transformer, cli, refused):
    class_folders("set/train", 2)
    class_folders("set/val", 4, start=10)
    class_folders("set/test", 1, start=20)
    flags = {"labels": 3, "image_size": 16, "backbone": str(transformer), "run_dir": "run"}
    config = resolve(dataset="set", **flags)
    data = load_data(config)
    run = train(config, data, serve=False, verdict=False)
    teacher = load_teacher(run)  # this one is made to get every image wrong
    logits = teacher.head[0]
    logits.set_weights([np.roll(weight, 1, -1) for weight in logits.get_weights()])
    save_teacher(run, teacher)
    outputs = {name: teacher.predict(each.images[:]) for name, each in data.held_out.items()}
    np.savez(run.predictions_file, **{name: each.probabilities for name, each in outputs.items()})

    assert train(config, data, serve=False).verdict()["verdict"] == "hurt"
    Path("run").rename("moved")
    evaluate = "evaluate", "--run_dir=moved", "--test=set/test"
    output = cli(*evaluate)
    assert "on 3 images: 0.00%" in output
    assert "the labels-only model, which the verdict named" in output
    assert "on 3 images: 100.00%" in cli(*evaluate, "--model=teacher")
    assert "--model=best must be one of" in refused(*evaluate, "--model=best")
    export = Path("moved", read_json("moved/verdict.json")["ship"])
    served = Server(export).run(image_bytes=[Path("set/test/red/red20.png").read_bytes()])
    assert list(served["class_name"]) == [b"red"]
