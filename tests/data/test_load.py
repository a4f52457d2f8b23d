"""Folders and tables of users' images, and the cache behind them."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mean_teacher_tf import UserError
from mean_teacher_tf.data.images import decode
from tests.helpers import class_folders, load, photo, problem_kinds


def labels_by_name(data, examples=None):
    examples = examples or data.train
    names = (*data.classes, None)
    return {Path(n).name: names[i] for n, i in zip(examples.names, examples.labels, strict=True)}


def test_splits_are_never_classes():
    class_folders("set/Train", 3)
    class_folders("set/val", 1, start=10)
    class_folders("set/test", 2, start=20)
    photo(Path("set/unlabeled/deep/x.JPG"), "red", 99)
    data = load(dataset="set")
    assert data.counts() == {"classes": 3, "labeled": 9, "unlabeled": 1, "validation": 3, "test": 6}
    assert all(name.startswith(label) for name, label in labels_by_name(data, data.test).items())


def test_a_class_may_be_called_train():
    photo(Path("set/train/a.png"), "red", 0)
    photo(Path("set/bus/b.png"), "red", 1)
    assert load(dataset="set").classes == ("bus", "train")


def test_a_table_is_joined_by_path_and_spellings_are_one_class():
    class_folders("in", 2)
    rows = [
        "in/red/red1.png,Кот",
        "in/blue/blue0.png,犬",
        "in\\red\\red0.png, кот ",
        "in/blue/blue1.png,",
    ]
    Path("a.csv").write_text("\n".join(["path,label", *rows]), encoding="utf-8")
    Path("b.csv").write_text("\n".join(["path,label", *rows[::-1]]), encoding="utf-8")
    data = load(dataset="a.csv")
    assert labels_by_name(data) == {
        "red0.png": "кот",
        "red1.png": "кот",
        "blue0.png": "犬",
        "blue1.png": None,
    }
    assert load(dataset="b.csv").fingerprints() == data.fingerprints()


def test_clutter_is_passed_over_and_bad_files_are_reported():
    root = class_folders("set", 2)
    for hidden in ("red/._a.png", "__MACOSX/red/b.png", ".git/c.png"):
        photo(root / hidden, "red", 50)
    (root / "red/notes.txt").write_text("not an image")
    (root / "red/empty.jpg").touch()
    (root / "red/cut.png").write_bytes((root / "red/red0.png").read_bytes()[:200])
    (root / "red/loop").symlink_to(".")
    Image.new("1", (11_000, 11_000)).save(root / "red/huge.png")
    before = {path: path.read_bytes() for path in root.rglob("*.*") if path.is_file()}
    data = load(dataset="set")
    assert data.counts()["labeled"] == 6
    reasons = {Path(each.path).name: each.reason for each in data.problems}
    assert reasons.keys() == {"empty.jpg", "cut.png", "huge.png"}
    assert "120 megapixels" in reasons["huge.png"] and "truncated" in reasons["cut.png"]
    assert set(problem_kinds(data).values()) == {"skipped"}
    assert before == {path: path.read_bytes() for path in root.rglob("*.*") if path.is_file()}


def test_copies_never_leak_and_conflicts_lose_their_label():
    class_folders("set", 3)
    class_folders("test", 1, start=10)
    Path("pool").mkdir()
    shutil.copy("test/red/red10.png", "set/red/leak.png")
    Image.open("test/blue/blue10.png").save("pool/leak.bmp")  # other bytes, the same image
    shutil.copy("set/green/green0.png", "set/blue/conflict.png")
    shutil.copy("set/green/green1.png", "pool/again.png")
    data = load(dataset="set", test="test", unlabeled="pool")
    labels = labels_by_name(data)
    assert len(labels) == 9 and not np.isin(data.train.digests, data.test.digests).any()
    assert labels["conflict.png"] is None and labels["green1.png"] == "green"
    assert sorted(problem.kind for problem in data.problems) == [
        *("duplicate", "held out", "held out", "label ignored", "label ignored")
    ]


def test_a_validation_count_is_kept_out_of_the_pool_too():
    class_folders("set", 6)
    data = load(dataset="set", validation=4, labels=3, unlabeled="set")
    assert data.counts() == {
        "classes": 3,
        "labeled": 3,
        "unlabeled": 11,
        "validation": 4,
        "test": 0,
    }


def test_extra_labels_come_on_top_of_the_kept_ones():
    class_folders("set", 4)
    hidden = next(
        name for name, label in labels_by_name(load(dataset="set", labels=3)).items() if not label
    )
    Path("more.csv").write_text(f"path,label\nset/{hidden[:-5]}/{hidden},{hidden[:-5].upper()}\n")
    data = load(dataset="set", labels=3, extra_labels=["more.csv"])
    assert data.counts()["labeled"] == 4 and len(data.classes) == 3 and len(data.suggested) == 1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"dataset": "empty"}, "empty holds no images"),
        ({"dataset": "one"}, "only the class 'red'"),
        ({"dataset": "set/red"}, "has no labels"),
        (
            {"dataset": "one", "extra_labels": "two", "test": "set"},
            "the class 'blue', which is not",
        ),
        ({"dataset": "set", "unlabeled": "empty"}, "--unlabeled=.*empty holds no images"),
        ({"dataset": "set", "test": "set/red"}, "--test=.*has no labels"),
        ({"dataset": "set", "test": "one"}, "'red' has no label left"),
    ],
)
def test_unusable_data_is_refused(flags, words):
    Path("empty").mkdir()
    class_folders("set", 2)
    class_folders("one", 2, colours=["red"])
    class_folders("two", 2, colours=["red", "green"])
    with pytest.raises(UserError, match=words):
        load(**flags)


def test_only_new_and_changed_files_are_decoded_again(monkeypatch):
    decoded, read = [], decode.read
    monkeypatch.setattr(decode, "read", lambda p, s: decoded.append(Path(p).name) or read(p, s))
    photo(class_folders("set", 2) / "red/a.bmp", "red", 7)
    first = load(dataset="set")
    decoded.clear()
    assert load(dataset="set").fingerprints() == first.fingerprints() and not decoded

    stat = os.stat("set/red/a.bmp")
    photo(Path("set/red/a.bmp"), "blue", 7)  # the same size, with its old date put back
    os.utime("set/red/a.bmp", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    photo(Path("set/red/new.png"), "red", 8)
    data = load(dataset="set")
    assert sorted(decoded) == ["a.bmp", "new.png"]
    changed = data.train.images[data.train.names == os.path.abspath("set/red/a.bmp")]
    assert changed.mean((0, 1, 2)).argmax() == 2


def test_a_held_out_label_that_training_disputes_is_not_scored():
    class_folders("set", 2)
    shutil.copy(class_folders("test", 1, start=10) / "red/red10.png", "set/blue")
    data = load(dataset="set", test="test")
    assert (len(data.train), sorted(labels_by_name(data, data.test))) == (
        6,
        ["blue10.png", "green10.png"],
    )
    assert [problem.kind for problem in data.problems].count("label ignored") == 1


def test_misnamed_splits_and_unfilled_tables_are_refused():
    class_folders("set/seg_train", 1)
    class_folders("set/seg_test", 1, start=5)
    with pytest.raises(UserError, match="look like splits"):
        load(dataset="set")
    Path("todo.csv").write_text("path,label\nset/seg_test/red/red5.png,\n")
    with pytest.raises(UserError, match=r"--extra_labels=.*has no labels"):
        load(dataset="set/seg_train", extra_labels=["todo.csv"])


def test_a_list_of_paths_is_a_pool_and_our_own_runs_are_no_class():
    class_folders(".", 1)
    photo(Path(".pool/a.png"), "red", 77)
    Path("paths.csv").write_text("path\n.pool/a.png\n")
    Path("runs/first").mkdir(parents=True)
    Path("runs/first/run.json").write_text(json.dumps({"classes": [], "format_version": 1}))
    counts = load(dataset=".", unlabeled="paths.csv").counts()
    assert (counts["classes"], counts["unlabeled"]) == (3, 1)


def test_nothing_that_could_be_an_image_or_a_class_vanishes_unreported():
    root = class_folders("set", 1)
    photo(root / ".22/a.png", "red", 60)
    photo(root / ".net/b.png", "red", 61)
    photo(root / "red/.c.png", "red", 62)
    photo(root / "red/d.png", "red", 63).rename(root / "red/d.jpg_large")
    photo(root / "red/e.png", "red", 64).rename(root / "red/scan")
    photo(root / "red/f.tiff", "red", 65).rename(root / "red/f.NEF")
    (root / "blue/run.json").write_text('{"camera": 1}')
    (root / "red/README").write_text("no image")
    (root / "red/IM0001").write_text("a format that is not read")
    (root / "red/gone").symlink_to("/unmounted")
    os.mkfifo(root / "red/pipe.jpg")
    os.mkfifo(root / "red/pipe")
    pages = [Image.open(photo(Path(f"{i}.png"), "red", 70 + i)) for i in range(2)]
    pages[0].save(root / "red/pages.tif", save_all=True, append_images=pages[1:])
    for _ in ("decoded", "cached"):
        data = load(dataset="set")
        assert data.classes == (".22", "blue", "green", "red") and len(data.train) == 7
        assert problem_kinds(data) == {
            **dict.fromkeys([".net", ".c.png"], "passed over"),
            **dict.fromkeys(["f.NEF", "IM0001", "gone", "pipe.jpg"], "skipped"),
            "pages.tif": "first page only",
        }
    (root / "bird").symlink_to("/unmounted")
    with pytest.raises(UserError, match="bird is a link that leads nowhere"):
        load(dataset="set")


@pytest.mark.parametrize("name", ["test", "Val"])
def test_a_split_beside_class_folders_is_no_class(name):
    photo(class_folders("set", 1) / name / "a.png", "red", 60)
    with pytest.raises(UserError, match=f"{name} stands among class folders"):
        load(dataset="set")


def test_the_last_extra_label_counts():
    class_folders("set", 2)
    path = photo(Path("more/a.png"), "red", 9)
    Path("round.csv").write_text(f"path,label\n{path},blue\n")
    Path("corrected.csv").write_text(f"path,label\n{path},red\n")
    data = load(dataset="set", extra_labels=["round.csv", "corrected.csv"])
    (label,) = data.train.labels[data.train.names == str(path.absolute())]
    assert data.classes[label] == "red" and not data.problems
