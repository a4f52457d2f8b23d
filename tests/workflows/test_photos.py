"""A practitioner's whole job, on a tiny backbone."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from mean_teacher_tf import resolve, train
from mean_teacher_tf.backbones import loading
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.runs.teacher import load_teacher
from tests.helpers import COLOURS, TINY, class_folders, photo, read_csv, read_json, read_table
from tests.serving import Server


@pytest.fixture
def quick(backbone):
    return f"--backbone={backbone}", "--image_size=16", "--steps=10", "--learning_rate=0.03"


def colour_of(path):
    return Path(path).stem.rstrip("0123456789")


def test_from_folders_to_a_served_model(cli, refused, quick):
    names = {"red": "=1+1", "green": "<b>зелёный", "blue": "青"}
    for root, each, start in (("labeled", 2, 0), ("test", 4, 50)):
        class_folders(root, each, start)
        for colour, name in names.items():
            Path(root, colour).rename(Path(root, name))
    class_folders("rest", 8, start=10)
    Path("rest/broken.jpg").write_text("no")
    output = cli(
        "train", *quick, "--dataset=labeled", "--unlabeled=rest", "--test=test", "--run_dir=run"
    )
    assert "6 labelled, 24 unlabelled, 12 test" in output and "1 skipped" in output
    assert "can't tell" in output and "Ship the teacher: run/export/1" in output
    assert read_csv("run/problems.csv")[0]["path"].endswith("broken.jpg")
    assert Run(Path("run/labels_only")).config().method == "supervised"
    assert read_json("run/verdict.json")["error"] == read_json("run/result.json")["test_error"] == 0
    assert "<b>" not in Path("run/report.html").read_text(encoding="utf-8")

    shutil.move("run", "moved")
    shutil.move("labeled", "gone")
    Path("out").mkdir()
    assert "1 skipped" in cli("predict", "--run_dir=moved", "--images=rest", "--output=out/p.csv")
    predicted = read_table(Path("out/p.csv"))
    assert len(predicted) == 24 and all(
        names[colour_of(path)] == label for path, label in predicted
    )
    assert "'=1+1" in Path("out/p.csv").read_text(encoding="utf-8")
    assert "holds something else" in refused(
        "predict", "--run_dir=moved", "--images=rest", "--output=moved/split.csv"
    )
    predict = "predict", "--run_dir=moved", "--images=test", "--output=out/again.csv"
    assert "the labels-only model" in cli(*predict, "--model=labels_only")
    assert "the teacher, which the verdict named" in cli(*predict)
    Path("out/again.csv").write_text(Path("out/again.csv").read_text().replace("青", "other"))
    assert "was changed" in refused(*predict)
    Path("out/again.csv").rename("out/mine.csv")
    assert "holds something else" in refused(*predict[:-1], "--output=out/mine.csv")

    for number in range(30):  # a picture that it gets wrong, and one that it was trained on
        wrong = Image.open("rest/red/red10.png" if number == 0 else "test/青/blue50.png")
        wrong.resize((41 + number, 31)).save(f"test/=1+1/copy{number}.jpg", quality=95)
    output = cli("evaluate", "--run_dir=moved", "--test=test")
    assert "copy0.jpg: not scored" in output
    assert "on 41 images, or 12 with near-duplicates counted once" in output
    (mistakes,) = Path("moved").glob("evaluations/*/mistakes.csv")
    assert [row["predicted"] for row in read_csv(mistakes)] == ["青"] * 29
    assert "=1+1 taken for 青 (29)" in mistakes.with_name("report.html").read_text()
    for copy in Path("test").glob("*/copy*"):
        copy.unlink()
    assert "error on 12 images: 0.00%" in cli("evaluate", "--run_dir=moved", "--test=test")
    assert "trained on every image" in refused("evaluate", "--run_dir=moved", "--test=gone")
    assert "not a run directory" in refused("export", "--run_dir=rest", "--export_dir=models")

    assert "models/1" in cli("export", "--run_dir=moved", "--export_dir=models")
    served = Server("models/1").run(image_bytes=[Path(path).read_bytes() for path, _ in predicted])
    assert [name.decode() for name in served["class_name"]] == [label for _, label in predicted]
    confidences = [float(row["confidence"]) for row in read_csv("out/p.csv")]
    assert_allclose(served["probabilities"].max(1), confidences, atol=0.01)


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


def test_fine_tuning_moves_the_end_of_a_convolutional_backbone_and_exports_it(backbone, cli):
    class_folders("set", 4)
    class_folders("test", 2, start=50)
    flags = {"backbone": str(backbone), "image_size": 16, "shift": 2, "precision": "float32"}
    flags["logit_distance"] = 0.01  # the second head must not show in what follows
    run = train(
        resolve(dataset="set", test="test", finetune=True, steps=30, learning_rate=0.01, **flags)
    )
    teacher = load_teacher(run)
    original = loading.load_encoder(str(backbone), 16, mixed=True).get_weights()
    tuned = teacher.layers[1].layers[0].get_weights()
    moved = [np.abs(new - old).max() > 0.001 for new, old in zip(tuned, original, strict=True)]
    assert any(moved) and not moved[0]
    assert run.result()["test_error"] == 0
    class_folders("new", 1, start=70)
    cli("suggest", f"--run_dir={run.path}", "--images=new", "--count=3", "--output=next.csv")
    assert_guesses_are_right("next.csv")


def test_a_backbone_that_cannot_be_loaded_is_named(refused):
    class_folders("set", 1)
    assert "--backbone=" in refused("train", "--dataset=set", "--backbone=set", "--image_size=16")
