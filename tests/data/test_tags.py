"""Tables that give an image several labels, and telling them from those that do not."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mean_teacher_tf import UserError
from mean_teacher_tf.data.labels import tag_syntax
from mean_teacher_tf.data.tables import detect_task
from mean_teacher_tf.data.tables.table import Table
from tests.helpers import load, photo


def table(header, *cells):
    for i in range(len(cells)):
        photo(Path(f"{i}.png"), "red", i)
    rows = [f"{i}.png,{cell}" for i, cell in enumerate(cells)]
    Path("t.csv").write_text("\n".join([f"path,{header}", *rows]))
    return Path("t.csv")


def by_name(data):
    values = zip(data.train.names, data.train.values.tolist(), strict=True)
    return [row for _, row in sorted(values)]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Sea,sun", ["1,1", "1,0", "0,0", ",", "0,1"]),
        ("Sea,sun,note", ["TRUE,yes,a", "1.0,0.0,b", "no,0,", ",,", "0,1,"]),
        ("labels", ['"Sea, sun"', "sea", "None", "", "sun"]),
        ("label", ["sun|Sea", "Sea|", "none", "", "sun"]),
        ("tags", ["\"['Sea', 'sun']\"", "['Sea']", "[]", "", "sun"]),
        ("label", ["['Sea' 'sun']", "\"('Sea',)\"", "[]", "", "['sun']"]),
        ("Sea,sun,None", ["1,1,0", "1,0,0", "0,0,1", ",,", "0,1,0"]),
        ("choice", ['"{""choices"": [""Sea"", ""sun""]}"', "Sea", "none", "", "sun"]),
    ],
)
def test_every_way_of_writing_tags_gives_the_same_labels(header, cells):
    data = load(dataset=table(header, *cells))
    assert [name.lower() for name in data.classes] == ["sea", "sun"]
    assert by_name(data) == [[1, 1], [1, 0], [0, 0], [-1, -1], [0, 1]]
    assert data.counts()["labeled"] == 4


def test_an_empty_cell_leaves_one_tag_unknown():
    assert by_name(load(dataset=table("a,b", "1,1", ",0", "0,"))) == [[1, 1], [-1, 0], [0, -1]]


@pytest.mark.parametrize(
    ("header", "cells", "tagged"),
    [
        ("label", ['"tench, Tinca tinca"', "goldfish"], 3),
        ("label", ["maillot", '"maillot, tank suit"', '"tench, Tinca tinca"'], 4),
        ("label", ["apple", '"apple, rotten"', "pear", '"pear, rotten"'], 3),
        ("label", ["1", '"1,5"', "2", "5"], 3),
        ("label", ["a", "b"] * 10 + ["a;b"], 2),
        ("cat,dog", ["1,0", "0,1", "0,0"], 2),
        ("label", ["a", "b", "a b", "b c", "a c", "a b c"], 3),
    ],
)
def test_where_two_readings_fit_it_asks_and_then_obeys(header, cells, tagged):
    with pytest.raises(UserError, match=r"t\.csv, line \d.*--task=multilabel or --task=class"):
        load(dataset=table(header, *cells))
    assert len(load(dataset="t.csv", task="multilabel").classes) == tagged
    assert load(dataset="t.csv", task="classification").label_store.task == "classification"


def test_ordinary_names_with_spaces_are_classes():
    names = ["apple", "rotten apple", "pear", "rotten pear", "t shirt"]
    assert detect_task.of([Table(table("label", *names))]) == "classification"
    assert "rotten apple" in load(dataset="t.csv", task="multilabel").classes


def test_an_image_may_have_a_row_for_each_tag():
    table("label", "a", "b", "a")
    Path("t.csv").write_text(Path("t.csv").read_text() + "\n0.png,b\n1.png,c")
    with pytest.raises(UserError, match=r"2 images, such as 0\.png, have several rows"):
        load(dataset="t.csv")
    assert by_name(load(dataset="t.csv", task="multilabel")) == [[1, 1, 0], [0, 1, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("cells", "flags", "words"),
    [
        (["1,1,0", "1,,1", "0,1,0", "1,1,1"], {}, "has no 0 under b"),
        (["1,0,1", "0,1,1", "1,0,0"], {}, "without its column c"),
        (
            ["1,1,0", "0,1,1", "1,0,maybe"],
            {"task": "multilabel"},
            "line 4: 'maybe' under c must be 1, 0, -1 or empty",
        ),
        (["1,1,0", "0,1,1"], {"task": "classification"}, "line 2: it has the labels a and b"),
        (["1,1,0", "1,1,1"], {"method": "temporal_ensembling"}, "only for classification"),
    ],
)
def test_a_fault_is_named(cells, flags, words):
    with pytest.raises(UserError, match=words):
        load(dataset=table("a,b,c", *cells), **flags)


def test_further_tables_add_tags_and_are_read_as_the_first_is():
    table("a,b", "1,1", "0,1", "0,0")
    Path("more.csv").write_text("path,c,d\n0.png,0,1\n1.png,1,0")
    expected = [[1, 1, 0, 1], [0, 1, 1, 0], [0, 0, -1, -1]]
    assert by_name(load(dataset="t.csv", extra_labels="more.csv")) == expected
    table("tags", "a", "b", "a b", "b c", "a c", "")
    Path("more.csv").write_text("path,tags\n5.png,c a")
    assert by_name(load(dataset="t.csv", extra_labels="more.csv"))[5] == [1, 0, 1]


def test_the_kept_labels_cover_every_tag_and_nest():
    table("a,b,c", *["1,1,0"] * 18, "0,1,1", "0,0,0")
    few, more = (load(dataset="t.csv", labels=count).train for count in (2, 5))
    assert (few.values == 1).any(0).all() and more.labeled.sum() == 5
    assert set(few.names[few.labeled]) < set(more.names[more.labeled])


@given(st.sets(st.sampled_from(["sea", "sea lion", "lion", "1", "é", "a b c"])))
def test_what_we_write_reads_back(names):
    cell = tag_syntax.text(names)
    assert set(tag_syntax.split(cell, tag_syntax.are_spaced([cell, "sea", "lion"]))) == names


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,-1,1", "1,1,-1", "-1,1,1", "-1,-1,-1"], [[1, 0, 1], [1, 1, 0], [0, 1, 1], [0, 0, 0]]),
        (["1,-1,1", "1,1,0", "0,1,1", "0,0,-1"], [[1, -1, 1], [1, 1, 0], [0, 1, 1], [0, 0, -1]]),
    ],
)
def test_minus_one_is_absent_unless_the_table_has_zeros(cells, expected):
    assert by_name(load(dataset=table("a,b,c", *cells))) == expected


def test_a_tag_that_a_later_table_adds_is_unknown_for_the_earlier_images():
    table("tags", "a", "b", "c")
    Path("t.csv").write_text("path,tags\n0.png,a\n1.png,b")
    Path("later.csv").write_text("path,tags\n2.png,a;c")
    data = load(dataset="t.csv", extra_labels="later.csv")
    assert by_name(data) == [[1, 0, -1], [0, 1, -1], [1, 0, 1]]
