"""Multi-label classification: its losses, its scores, and a run from a table to served tags."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import average_precision_score, f1_score

from mean_teacher_tf import load, losses, resolve, train
from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.heads import ridge_multilabel
from mean_teacher_tf.heads.ridge import Parts
from mean_teacher_tf.tasks.multilabel import MultiLabel, TagObjective, thresholds
from mean_teacher_tf.tasks.multilabel.metrics import TagScores
from tests.helpers import events, read_csv, read_json, tagged_table
from tests.serving import Server

TEACHER = "--run_dir=run", "--model=teacher"


def test_each_tag_has_a_sigmoid_of_its_own_and_an_unknown_one_costs_nothing():
    z, target = np.array([[2.0, -1, 0.5]], "f4"), np.array([[0.0, 3, -2]], "f4")
    objective, p = TagObjective(), expit(z)[0]
    logits = objective.as_logits(z)
    loss = objective.loss(logits, tf.constant([[1, 0, -1]]))
    assert_allclose(loss, [[-np.log(p[0]), -np.log(1 - p[1]), 0]], rtol=1e-5)
    assert_allclose(losses.mse(logits, objective.as_logits(target)), (p - expit(target)) ** 2, 1e-5)


@given(st.integers(0, 1000))
def test_the_figures_equal_scikit_learns_on_the_known_cells(seed):
    random = np.random.default_rng(seed)
    truth = np.vstack([[[0] * 3, [1] * 3], random.integers(-1, 2, (20, 3))])
    probabilities = random.random(truth.shape).round(1)  # so that some are equal
    pairs = [(t[t >= 0], p[t >= 0]) for t, p in zip(truth.T, probabilities.T, strict=True)]
    record = TagScores(probabilities, truth, np.full(3, 0.45)).as_dict()
    assert record["map"] == pytest.approx(np.mean([average_precision_score(*e) for e in pairs]))
    assert record["f1"] == pytest.approx(np.mean([f1_score(t, p >= 0.45) for t, p in pairs]))


def test_a_few_perfect_images_do_not_claim_certainty():
    truth = np.array([[0, 1], [1, 0]] * 3)
    assert TagScores(truth * 0.8 + 0.1, truth).as_dict()["map_low"] < 0.7


def test_thresholds_follow_the_evidence_but_never_an_images_own_label():
    random = np.random.default_rng(0)
    truth = random.integers(0, 2, (200, 1))
    timid = expit(3 * truth - 4 + random.normal(0, 0.3, truth.shape))
    assert 0.04 < thresholds.fit(timid, truth)[0] < 0.15
    assert thresholds.fit(timid[:0], truth[:0])[0] == 0.5
    changed, groups = truth.copy(), np.arange(200)
    changed[::5] = 1
    vague = expit(truth + random.normal(0, 1, truth.shape))
    before, after = (thresholds.cross_fitted(vague, each, groups) for each in (truth, changed))
    assert (before[::5] == after[::5]).all() and (before != after).any()


def test_the_closed_form_gains_from_unlabelled_images_and_leaves_unknown_cells_out():
    random = np.random.default_rng(0)
    truth = np.int32(random.random((700, 4)) < [0.5, 0.3, 0.3, 0.1])
    features = np.float32(truth @ random.normal(size=(4, 200)) + random.normal(0, 3, (700, 200)))
    labels = np.where(np.arange(500)[:, None] < 30, truth[:500], -1)

    def head(labels):
        return ridge_multilabel.fit(
            LazyArray.of(features[: len(labels)]), labels, 4, Parts.of((200,)), 0
        )

    alone, helped = (
        average_precision_score(truth[500:], head(each).logits(features[500:]))
        for each in (labels[:30], labels)
    )
    assert helped > alone + 0.03
    labels[:10, 0] = -1
    assert_allclose(head(labels[:30]).kernel[:, 1], head(truth[:30]).kernel[:, 1], atol=1e-4)
    assert np.isfinite(head(labels).kernel).all()


@pytest.fixture(scope="module")
def trained(backbone, tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("tags")):
        tagged_table("train.csv", 40, 16)
        tagged_table("test.csv", 12, 12, start=100)
        flags = {"backbone": str(backbone), "image_size": 16, "steps": 5, "run_dir": "run"}
        train(resolve(dataset="train.csv", test="test.csv", **flags))
    return folder


@pytest.fixture
def result(trained, monkeypatch):
    """That of the run in run/, in a folder that becomes the current one."""
    monkeypatch.chdir(trained)
    return read_json("run/result.json")


def test_a_run_on_a_table_of_tags_reports_its_metrics(result):
    assert read_json("run/run.json")["task"] == "multilabel"
    assert result["test_map"] > 0.9 and len(result["thresholds"]) == 2
    assert {"map_low", "f1", "labels_only_map", "verdict"} <= read_json("run/verdict.json").keys()
    assert "map/test" in events("run/tensorboard/teacher")
    assert "mean F1" in Path("run/report.html").read_text()
    assert len(read_csv("run/suspects.csv")) == 16


def test_predict_and_evaluate_give_the_runs_own_metrics(result, cli):
    cli("predict", *TEACHER, "--images=test.csv", "--output=out.csv", "--probabilities")
    rows = read_csv("out.csv")
    found = np.array([[float(row[name]) for name in ("blue", "red")] for row in rows])
    truth = [[int(row[name]) for name in ("blue", "red")] for row in read_csv("test.csv")]
    assert average_precision_score(truth, found) == pytest.approx(result["test_map"])
    assert f1_score(truth, found >= result["thresholds"], average="macro") == result["test_f1"]
    assert {"none", "blue;red"} <= {row["label"] for row in rows}
    assert f"{result['test_map']:.2%}" in cli("evaluate", *TEACHER, "--test=test.csv")


def test_the_export_gives_the_tags_that_python_gives(result):
    paths = [row["path"] for row in read_csv("test.csv")]
    served = Server(Path("run/export/1")).run(image_bytes=[Path(p).read_bytes() for p in paths])
    loaded = load("run", "teacher").predict(paths)
    assert [name.decode() for name in served["class_name"]] == [each.label for each in loaded]
    assert_allclose(served["probabilities"], [each.probabilities for each in loaded], atol=0.02)


def test_suggest_leaves_a_column_for_tags(result, cli):
    cli("suggest", *TEACHER, "--count=6", "--output=next.csv")
    assert [row["tags"] for row in read_csv("next.csv")] == [""] * 6


@pytest.mark.slow
@pytest.mark.parametrize("finetune", [False, True])
def test_tags_are_learnt_from_pixels_too(finetune, backbone):
    flags = {"network": "compact", "width": 8, "image_size": 8, "steps": 80, "replicas": 2}
    if finetune:
        flags = {"finetune": True, "backbone": str(backbone), "image_size": 16, "steps": 5}
    tables = {"dataset": tagged_table("a.csv", 40, 24), "test": tagged_table("b.csv", 12, 12, 50)}
    run = train(resolve(**flags, **tables, precision="float32"), save=False)
    assert run.result()["test_map"] > 0.9


def test_a_guides_guesses_stand_in_for_the_pseudo_labels():
    random = np.random.default_rng(0)
    truth = np.int32(random.random((500, 3)) < 0.4)
    features = np.float32(truth @ random.normal(size=(3, 200)) + random.normal(0, 4, (500, 200)))
    labels = np.where(np.arange(400)[:, None] < 8, truth[:400], -1)

    def score(guide):
        pool, parts = LazyArray.of(features[:400]), Parts.of((200,))
        head = ridge_multilabel.fit(pool, labels, 3, parts, 0, guide)
        return average_precision_score(truth[400:], head.logits(features[400:]))

    assert score(LazyArray.of(np.eye(2, dtype="f4")[truth[:400]])) > score(None) + 0.05


def test_a_close_call_is_near_a_tags_own_threshold():
    task = MultiLabel(["rare", "common"], [0.1, 0.5])
    probabilities = np.array([[0.102, 0.9], [0.5, 0.9], [0.0, 1.0], [0.9, 0.495]])
    assert task.is_close_call(probabilities).tolist() == [True, False, False, True]
