"""The splits and groups that tables, folders and look-alike photos give."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from mean_teacher_tf import UserError
from mean_teacher_tf.data import cached_files, folds, scenes
from mean_teacher_tf.tasks.classification.metrics import ClassScores
from tests.helpers import class_folders, load, photo, problem_kinds


def table(header, cells, count=24):
    """Three images for each of eight subjects, whose number `cells` is given."""
    rows = [f"path,label,{header}"]
    for i in range(count):
        colour = ("red", "blue")[i // 3 % 2]
        rows.append(f"{photo(Path(f'{i}.png'), colour, i)},{colour},{cells(i // 3)}")
    Path("t.csv").write_text("\n".join(rows))
    return "t.csv"


def subjects(examples):
    return {int(Path(name).stem) // 3 for name in examples.names}


@pytest.mark.parametrize(
    ("header", "values", "role"),
    [
        ("split", ("train", "test"), "test"),
        ("Subset", ("TRAINING", "Val"), "validation"),
        ("is_valid", ("False", "True"), "validation"),
        ("is_train", ("1", "0"), "test"),
        ("part", ("train", "test"), "test"),
        ("valid", ("0", "1"), "validation"),
        ("is_train", ("x", ""), "test"),
        ("Usage", ("Training", "PublicTest"), "test"),
    ],
)
def test_a_split_column_is_honoured(header, values, role):
    table(header, lambda subject: values[subject >= 6])
    data = load(dataset="t.csv")
    assert subjects(getattr(data, role)) == {6, 7} and len(data.train) == 18
    assert len(load(dataset="t.csv", split_column="none").train) == 24


@pytest.mark.parametrize("header", ["patient_id", "Lesion ID", "video"])
def test_a_group_is_on_one_side_of_every_hold_out_and_fold(header):
    data = load(dataset=table(header, "P{}".format), validation=6)
    for each in (data, *folds.make(data, seed=0)):
        assert len(each.validation) and not subjects(each.train) & subjects(each.validation)
    assert len(set(load(dataset="t.csv", group_column="none").train.group_ids)) == 24


def test_a_given_split_that_divides_a_group_is_kept_and_reported():
    table("split,patient", lambda subject: f"{('train', 'test')[subject >= 6]},{subject % 7}")
    data = load(dataset="t.csv")
    assert (len(data.train), len(data.test)) == (18, 6)
    assert problem_kinds(data) == {"23.png": "shared group"}


def test_folders_inside_classes_are_splits_or_groups_or_classes():
    for i in range(16):
        colour = ("red", "blue")[i % 2]
        photo(Path("split", colour, ("train", "Test")[i >= 12], f"{i}.png"), colour, i)
        photo(Path("nested", colour, f"kind{i % 4}", f"{i}.png"), colour, i)
    assert len(load(dataset="split").test) == 4
    data = load(dataset="nested")
    assert data.classes == ("blue", "red") and len(set(data.train.group_ids)) == 4
    assert load(dataset="nested", class_level="last").classes == tuple(f"kind{i}" for i in range(4))


def test_a_folder_that_has_a_role_is_no_class_and_pools_add_up():
    class_folders("set", 3)
    class_folders("more", 2, start=9, colours=["red"])
    data = load(dataset="set", unlabeled=["set/green", "more"])
    assert data.classes == ("blue", "red") and data.counts()["unlabeled"] == 5


def test_a_split_column_with_a_typo_is_refused():
    table("set", lambda subject: ["train", "test", "trian"][subject // 6 + subject // 7])
    with pytest.raises(UserError, match="'trian' under set"):
        load(dataset="t.csv")


def test_a_table_with_splits_gives_each_flag_its_own_rows():
    table("split", lambda subject: ("train", "val")[subject >= 6])
    class_folders("set", 2, start=50, colours=["red", "blue"])
    assert subjects(load(dataset="set", test="t.csv").test) == {6, 7}
    assert len(load(dataset="set", extra_labels="t.csv").train) == 4 + 18


def test_folders_are_not_taken_for_classes_where_a_table_has_the_labels():
    class_folders("set", 2)
    rows = [f"{colour}{i},k{i}" for colour in ("red", "blue") for i in range(2)]
    Path("set/meta.csv").write_text("\n".join(["image_id,diagnosis", *rows]))
    with pytest.raises(UserError, match=r"meta\.csv seems to label the images"):
        load(dataset="set")
    assert len(load(dataset="set", task="classification").classes) == 3


def test_a_large_pool_is_sampled_before_it_is_decoded(monkeypatch):
    class_folders("set", 2)
    class_folders("pool", 20, start=10)
    asked, read = [], cached_files.read
    monkeypatch.setattr(cached_files, "read", lambda r, *a: asked.extend(r) or read(r, *a))
    data = load(dataset="set", unlabeled="pool", max_unlabeled=10)
    assert data.counts() | {"labeled": 6, "unlabeled": 10} == data.counts() and len(asked) == 21
    Path("pool").rename("moved")
    moved = load(dataset="set", unlabeled="moved", max_unlabeled=10)
    assert moved.fingerprints() == data.fingerprints()
    assert load(dataset="moved", labels=3, max_unlabeled=10).counts()["unlabeled"] == 10


def test_a_data_flag_that_is_given_twice_is_refused(refused):
    class_folders("set", 1)
    assert "--test" in refused("train", "--dataset=set", "--test=set/red", "--test=set/blue")


def test_lists_of_paths_and_labels():
    paths = [photo(Path(f"{i}.png"), "red", i) for i in range(5)]
    data = load(dataset=(paths[:4], np.array([0, 1, 1, -1])), unlabeled=paths[4:])
    assert data.counts() | {"classes": 2, "labeled": 3, "unlabeled": 2} == data.counts()
    with pytest.raises(UserError, match="5 paths, but 2 labels"):
        load(dataset=(paths, ["a", "b"]))


def test_intervals_count_groups():
    labels, wrong = np.zeros(400, int), np.arange(400) < 80
    scores = ClassScores(np.eye(2)[wrong.astype(int)], labels, duplicates=np.arange(400))
    grouped = dataclasses.replace(scores, groups=np.arange(400) // 4)
    widths = [np.ptp(each.error_interval) for each in (scores, grouped)]
    assert widths[1] == pytest.approx(2 * widths[0], rel=0.05)
    assert scores.design_effect(np.arange(400) // 4) == pytest.approx(4)
    assert scores.design_effect(np.arange(400) % 80) == 1


def test_a_class_is_called_lost_only_if_its_interval_supports_that():
    for count, is_named in ((3, False), (12, True)):
        labels = np.repeat([0, 1], [40, count])
        scores = ClassScores(np.eye(2)[0 * labels], labels)
        assert (
            any("lost the class rare" in each for each in scores.class_warnings(["a", "rare"]))
            == is_named
        )


def test_look_alikes_of_one_class_are_held_out_together():
    data = load(dataset=table("note", lambda subject: ""))

    def vectors(size):
        """The images of `size` neighbouring subjects are alike, whatever their class."""
        return lambda some: np.eye(8)[[int(Path(name).stem) // 3 // size for name in some.names]]

    grouped = scenes.grouped(data, vectors(2))
    assert len(set(grouped.train.group_ids)) == 8
    for fold in folds.make(grouped, seed=0):
        assert not subjects(fold.train) & subjects(fold.validation)
    # If a whole class looks alike, it must not be held out whole.
    for fold in folds.make(scenes.grouped(data, vectors(8)), seed=0):
        assert set(fold.train.labels) == {0, 1}
