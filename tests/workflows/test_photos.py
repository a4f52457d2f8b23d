"""A practitioner's whole job, on a tiny backbone."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from mean_teacher_tf import resolve, train
from mean_teacher_tf.backbones.interface import BackboneSpec
from mean_teacher_tf.backbones.loading import load_backbone
from mean_teacher_tf.pipelines.frozen import FrozenFeatures
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_teacher
from tests.helpers import (
    COLOURS,
    TINY,
    class_folders,
    events,
    photo,
    read_csv,
    read_json,
    read_table,
)
from tests.serving import Server

NAMES = {"red": "=1+1", "green": "<b>зелёный", "blue": "青"}


@pytest.fixture
def quick(backbone):
    return f"--backbone={backbone}", "--image_size=16", "--steps=10", "--learning_rate=0.03"


def colour_of(path):
    return Path(path).stem.rstrip("0123456789")


@pytest.fixture(scope="module")
def trained(backbone, tmp_path_factory):
    """A folder with a run on classes of awkward names. The run and its labels have since moved."""
    root = tmp_path_factory.mktemp("photos")
    for folder, each, start in (("labeled", 2, 0), ("test", 4, 50)):
        class_folders(root / folder, each, start)
        for colour, name in NAMES.items():
            (root / folder / colour).rename(root / folder / name)
    (class_folders(root / "rest", 8, start=10) / "broken.jpg").write_text("no")
    folders = {"dataset": "labeled", "unlabeled": "rest", "test": "test", "run_dir": "first"}
    flags = {"backbone": str(backbone), "image_size": 16, "steps": 10, "learning_rate": 0.03}
    train(resolve(**flags, **{flag: root / name for flag, name in folders.items()}))
    (root / "first").rename(root / "run")
    (root / "labeled").rename(root / "gone")
    return root


@pytest.fixture
def run(trained):
    """A copy of all that in the current folder."""
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    return Run(Path("run"))


def test_a_run_on_folders_has_a_verdict_and_a_report(run):
    counts, verdict = run.result()["counts"], run.verdict()
    assert (counts["labeled"], counts["unlabeled"], counts["test"]) == (6, 24, 12)
    assert (verdict["verdict"], verdict["ship"]) == ("can't tell", "export/1")
    assert verdict["error"] == run.result()["test_error"] == 0
    (problem,) = read_csv("run/problems.csv")
    assert (Path(problem["path"]).name, problem["kind"]) == ("broken.jpg", "skipped")
    assert run.baseline.config().algorithm.method == "supervised"
    assert "<b>" not in run.report_file.read_text(encoding="utf-8")


def test_predict_and_a_new_export_agree(run, cli):
    assert "1 skipped" in cli("predict", "--run_dir=run", "--images=rest", "--output=out/p.csv")
    paths, labels = zip(*read_table("out/p.csv"), strict=True)
    assert len(paths) == 24 and labels == tuple(NAMES[colour_of(path)] for path in paths)
    assert "'=1+1" in Path("out/p.csv").read_text(encoding="utf-8")

    assert "models/1" in cli("export", "--run_dir=run", "--export_dir=models")
    served = Server("models/1").run(image_bytes=[Path(path).read_bytes() for path in paths])
    assert tuple(name.decode() for name in served["class_name"]) == labels
    confidences = [float(row["confidence"]) for row in read_csv("out/p.csv")]
    assert_allclose(served["probabilities"].max(1), confidences, atol=0.01)


def test_predict_overwrites_only_its_own_unchanged_output(run, cli, refused):
    predict = "predict", "--run_dir=run", "--images=test"
    assert "holds something else" in refused(*predict, "--output=run/split.csv")
    assert "the labels-only model" in cli(*predict, "--output=p.csv", "--model=labels_only")
    assert "the teacher, which the verdict named" in cli(*predict, "--output=p.csv")
    Path("p.csv").write_text(Path("p.csv").read_text().replace("青", "other"))
    assert "was changed" in refused(*predict, "--output=p.csv")
    Path("p.csv").rename("mine.csv")
    assert "holds something else" in refused(*predict, "--output=mine.csv")


def test_evaluate_leaves_out_training_images_and_counts_near_duplicates_once(run, cli):
    for number in range(30):  # the first was trained on, and the others have a wrong label
        wrong = Image.open("rest/red/red10.png" if number == 0 else "test/青/blue50.png")
        wrong.resize((41 + number, 31)).save(f"test/=1+1/copy{number}.jpg", quality=95)
    output = cli("evaluate", "--run_dir=run", "--test=test", "--output_dir=out")
    assert "on 41 images in 12 groups" in output
    (problem,) = read_csv("out/problems.csv")
    assert (Path(problem["path"]).name, problem["kind"]) == ("copy0.jpg", "not scored")
    assert [row["predicted"] for row in read_csv("out/mistakes.csv")] == ["青"] * 29
    assert (
        "labelled =1+1, predicted 青 <small>the first 4 of 29"
        in Path("out/report.html").read_text()
    )


def test_evaluate_needs_a_run_and_images_that_it_has_not_seen(run, cli, refused):
    assert "error on 12 images: 0.00%" in cli("evaluate", "--run_dir=run", "--test=test")
    assert len(list(Path("run").glob("evaluations/*/mistakes.csv"))) == 1
    assert "trained on every image" in refused("evaluate", "--run_dir=run", "--test=gone")
    assert "not a run directory" in refused("evaluate", "--run_dir=rest", "--test=test")


def assert_guesses_are_right(table):
    chosen = [row for row in read_csv(table) if row["picked"] == "suggested"]
    assert chosen and all(row["guess"] == colour_of(row["path"]) for row in chosen)


def fill_in(table):
    rows = read_csv(table)
    assert list(rows[0])[:2] == ["path", "label"] and not any(row["label"] for row in rows)
    assert Path(table).read_bytes().startswith(b"\xef\xbb\xbf")
    assert not any(row.get("guess") for row in rows if row["picked"] == "random")
    lines = [f"{row['path']},{colour_of(row['path'])},{row['picked']}\n" for row in rows]
    Path(table).write_text("".join(["path,label,picked\n", *lines]))
    return {row["path"] for row in rows}


@pytest.mark.slow
def test_rounds_of_labelling_from_no_labels(cli, refused, quick):
    class_folders("pool", 12)
    cli("suggest", *quick[:2], "--images=pool", "--count=6", "--output=round1.csv")
    assert Path("round1.sheet.html").read_text().count("data:image/jpeg") == 6
    labeled = fill_in("round1.csv")
    assert {colour_of(path) for path in labeled} == set(COLOURS)
    flags = ["train", *quick, "--dataset=round1.csv", "--unlabeled=pool"]
    output = cli(*flags, "--run_dir=first")
    assert "It takes 8 more random picks" in output and "uncalibrated" in output
    assert read_json("first/verdict.json")["error"] is None

    suggest = "suggest", "--run_dir=first", "--output=round2.csv"
    assert "--count=99 is more than the 30" in refused(*suggest, "--count=99", "--images=pool")
    cli(*suggest, "--count=24")
    assert len(labeled | fill_in("round2.csv")) == 30
    assert "may hold your labels" in refused(*suggest, "--count=2")

    output = cli(*flags, "--extra_labels=round2.csv", "--run_dir=last")
    assert "30 labelled, 6 unlabelled" in output and "Only the random picks" in output
    assert read_json("last/result.json")["test_error"] is None
    judged = read_json("last/verdict.json")
    assert (judged["basis"], judged["images"], judged["error"]) == ("cross-validation", 10, 0)
    assert judged["error_high"] == pytest.approx(0.4345, abs=1e-4)


@pytest.mark.slow
def test_from_scratch_a_small_class_is_not_ignored(cli):
    class_folders("set", 40, colours=["red", "green"])
    photo(Path("set/blue/only.png"), "blue", 0)
    class_folders("pool", 5, start=50)
    class_folders("test", 5, start=60)
    flags = "--preset=small", "--dataset=set", "--unlabeled=pool", "--steps=70", "--run_dir=run"
    assert "one held-out fold" in cli("train", *TINY, *flags)
    assert "error on 15 images: 0.00%" in cli("evaluate", "--run_dir=run", "--test=test")
    cli("suggest", "--run_dir=run", "--count=3", "--output=next.csv")
    assert_guesses_are_right("next.csv")


@pytest.mark.slow
def test_fine_tuning_moves_the_end_of_a_convolutional_backbone_and_exports_it(backbone, cli):
    class_folders("set", 4)
    class_folders("test", 2, start=50)
    flags = {"backbone": str(backbone), "image_size": 16, "shift": 2, "precision": "float32"}
    flags["logit_distance"] = 0.01  # the second head must not show in what follows
    flags["finetune_share"] = 0.2
    run = train(
        resolve(dataset="set", test="test", finetune=True, steps=30, learning_rate=0.01, **flags),
        verdict=False,
    )
    teacher = load_teacher(run)
    original = load_backbone(BackboneSpec(str(backbone), 16, mixed=True)).get_weights()
    tuned = teacher.backbone.get_weights()
    moved = [np.abs(new - old).max() > 0.001 for new, old in zip(tuned, original, strict=True)]
    assert any(moved) and not moved[0]
    assert run.result()["test_error"] == 0
    class_folders("new", 1, start=70)
    cli("suggest", f"--run_dir={run.path}", "--images=new", "--count=3", "--output=next.csv")
    assert_guesses_are_right("next.csv")


def test_a_backbone_that_cannot_be_loaded_is_named(refused):
    class_folders("set", 1)
    assert "--backbone=" in refused("train", "--dataset=set", "--backbone=set", "--image_size=16")


@pytest.mark.slow
def test_the_verdict_says_when_folds_held_scenes_out_together(backbone, monkeypatch):
    def in_pairs(self, examples):
        return np.eye(4)[[int(Path(name).stem[-1]) // 2 for name in examples.names]]

    monkeypatch.setattr(FrozenFeatures, "similarity_vectors", in_pairs)
    flags = {"dataset": class_folders("eight", 8), "backbone": backbone, "image_size": 16}
    for choice, count in (("", 12), ("none", None)):
        config = resolve(group_column=choice, run_dir=f"run{choice}", steps=2, **flags)
        verdict = train(config, serve=False).verdict()
        assert verdict["scenes"] == count
        assert any("12 scenes" in line for line in verdict["summary"]) == bool(count)


def test_without_a_test_set_the_report_and_tensorboard_give_one_estimate(quick, cli):
    rows = [f"{path},{path.parent.name}" for path in sorted(class_folders("set", 8).glob("*/*"))]
    rows[0] = rows[0].replace(",blue", ",red")
    Path("labels.csv").write_text("\n".join(["path,label", *rows]))
    for i in range(20, 26):  # near-duplicates of labelled images would leave the pool
        Image.effect_noise((40, 30), 3 * i).save(photo(Path(f"rest/{i}.png"), "red", i))
    flags = "--dataset=labels.csv", "--unlabeled=rest", "--group_column=none", *quick
    printed = cli("train", *flags, "--run_dir=run")
    logged, error = events("run/tensorboard/train"), read_json("run/verdict.json")["error"]
    assert error > 0 and not events("run/tensorboard/teacher") and "confusion/train" not in logged
    assert [float(value) for _, value in logged["final/cross_validated_error"]] == [
        pytest.approx(error)
    ]
    assert re.search(r"mean_teacher:\S*run/tensorboard,labels_only:", printed)
    assert [Path(row["path"]).name for row in read_csv("run/mistakes.csv")] == ["blue0.png"]

    commands = re.findall(r"<pre>(.*?)</pre>", Path("run/report.html").read_text())
    assert "Your label: red. The model&#39;s: blue" in Path("run/report.html").read_text()
    Path("corrected.csv").write_text("path,label\nset/blue/blue0.png,blue\n")
    assert [each.split()[1] for each in commands] == ["train", "suggest"]
    assert "error: 0.0%" in cli(*shlex.split(commands[0])[1:])
    assert "next.csv" in cli(*shlex.split(commands[1])[1:])
