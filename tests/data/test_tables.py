import ntpath
import os
import unicodedata
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels import class_names
from mean_teacher_tf.data.tables import table_io
from tests.helpers import load, photo, problem_kinds, read_csv, read_table


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nin/a.jpg,café\nb.png,\n",
        "\ufeffPath;Label\r\nin\\a.jpg;café\r\nb.png;\r\n",
        "label\tnote\tpath\ncafé\tx, y\tin/a.jpg\n\t\tb.png",
        "My labels, 2026\n\n,,\n path , label \n\n ./in/a.jpg , café \n,\nb.png\n\n",
        'sep=;\n"File name";"Class";\n"in/a.jpg";"café";\n"b.png";"";\n',
        "path,label\nin/a.jpg,café\nb.png,Unlabelled\n",
        "Image\npath,label\nin/a.jpg,café\nb.png,\n",
        "path,label\rin/a.jpg,café\rpath,label\rb.png,\r",
    ],
)
def test_tables_as_people_save_them(text):
    Path("sub").mkdir()
    Path("sub/t.csv").write_bytes(text.encode())
    expected = [(os.path.realpath("sub/in/a.jpg"), "café"), (os.path.realpath("sub/b.png"), "")]
    assert read_table(Path("sub/t.csv")) == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"what,kind\nthis,cat\n", "no column that names images.*--image_column"),
        (b"path,label\na.jpg,caf\xe9\n", "not UTF-8"),
        (b"path,label\na.jpg,cat\n,dog\n", "line 3: the label 'dog' has no path"),
        (b"path,label\na, b.jpg,cat\n", "line 2: more cells"),
        (b'path,label\na.jpg,"cat\nb.jpg,dog\n', "quotation mark"),
        (b"path,label\na.jpg,cat\0\n", "line 2: the label .* has control characters"),
        (b"path,label\na.jpg,NA\n", "line 2: 'NA' may be a class or a missing label"),
        (b"path,label,Label\na.jpg,cat,dog\n", "same name"),
        (b"path,label\ncaf\xe9.jpg,cat\n", "not UTF-8"),
        (b"id,breed,age\na,cat,3\nb,dog,4\n", "could be 'breed' or 'age'. Give --label_column"),
        (b"file,cat,dog\na.jpg,1,1\n", "line 2: it has the labels cat and dog"),
        (b'image,choice\na.jpg,"{""choices"": [""a"", ""b""]}"\n', "the labels a and b"),
    ],
)
def test_an_ambiguous_table_is_refused(content, words):
    Path("t.csv").write_bytes(content)
    with pytest.raises(UserError, match=words):
        read_table(Path("t.csv"))


@pytest.mark.slow
@given(label=st.text("=+-@'\",;a猫 1", min_size=1).map(str.strip) | st.sampled_from(["NA", "'nan"]))
def test_text_stays_text_and_reads_back(tmp_path_factory, label):
    table = tmp_path_factory.getbasetemp() / "round-trip.csv"
    table_io.write(table, ["path", "label"], [("=cmd.jpg", label)])
    assert not any(cell.startswith(tuple("=+-@")) for cell in read_csv(table)[0].values())
    assert read_table(table) == [(str(table.parent / "=cmd.jpg"), label)]


@pytest.mark.parametrize(
    ("header", "row", "file"),
    [
        ("id,breed", "a{i},{label}", "train/a{i}.jpg"),
        ("id,name,label", "{cat},{i}.jpg,{label}", "img/{i}.jpg"),
        ("id,label", "{i},{label}", "00{i}.jpg"),
        ("Image,Id", "A{i}.JPEG,{label}", "images/a{i}.png"),
        ("filename, cat, dog, Unlabeled", "{i}.jpg, {cat}, {dog}, 0", "{i}.jpg"),
        (
            "id,image,choice,lead_time",
            "7,/data/upload/1/0c9e41f{i}-p_{i}.jpg,{label},2",
            "p {i}.jpg",
        ),
        ("image,choice", "/data/local-files/?d=x/p%20{i}.jpg,{label}", "x/p {i}.jpg"),
        ("path,label", "blüte{i}.jpg,{label}", unicodedata.normalize("NFD", "blüte{i}.jpg")),
        ("path,label", "C:\\\\old\\\\{label}\\\\1.jpg,{label}", "new/{label}/1.jpg"),
    ],
)
def test_tables_from_other_tools_find_their_images(header, row, file):
    values = [{"i": i, "label": c, "cat": 1 - i, "dog": i} for i, c in enumerate(["cat", "dog"])]
    expected = [
        (str(photo(Path(file.format(**each)), "red", 0).absolute()), each["label"])
        for each in values
    ]
    Path("t.csv").write_text("\n".join([header, *(row.format(**each) for each in values)]))
    assert read_table("t.csv") == expected


def test_a_name_is_matched_only_if_exactly_one_file_fits():
    for seed, name in enumerate(["pool/a.png", "pool/b.png", "set/dog/1.png"]):
        photo(Path(name), "red", seed)
    Path("set/t.csv").write_text("id,label\na,cat\nb,dog\ndog/1.png,dog\ncat/1.png,cat\n")
    data = load(dataset="set/t.csv", unlabeled="pool")
    assert sorted(data.train.labels) == [0, 1, 1]
    assert [problem.path for problem in data.problems] == [os.path.abspath("set/cat/1.png")]
    photo(Path("set/cat/2.png"), "red", 8)
    Path("set/u.csv").write_text("path,label\ncat/1.png,cat\n")  # it is not dog/1.png
    assert read_table("set/u.csv") == [(os.path.abspath("set/cat/1.png"), "cat")]
    Path("set/u.csv").write_text("path,label\n/old/cat/1.png,cat\n/old/dog/1.png,dog\n")
    with pytest.raises(UserError, match=r"could be /old/cat/1.png or /old/dog/1.png"):
        read_table("set/u.csv")
    photo(Path("set/a.jpg"), "red", 9)
    with pytest.raises(UserError, match=r"line 2: a could be .*set/a.jpg or .*pool/a.png"):
        load(dataset="set/t.csv", unlabeled="pool")


def test_a_workbook_is_read_like_a_csv_file():
    book = openpyxl.Workbook()
    book.active.append(["About these labels"])
    for row in ([], ["My labels"], ["ID", "Grade"], [17, 1], [18, None]):
        (book["Labels"] if "Labels" in book else book.create_sheet("Labels")).append(row)
    book.save("t.xlsx")
    paths = [str(photo(Path(f"in/{i}.jpg"), "red", i).absolute()) for i in (17, 18)]
    assert read_table("t.xlsx") == list(zip(paths, ["1", ""], strict=True))
    book["Labels"].merge_cells("B4:B5")
    book.save("t.xlsx")
    assert [label for _, label in read_table("t.xlsx")] == ["1", "1"]
    book.copy_worksheet(book["Labels"])
    book.save("t.xlsx")
    with pytest.raises(UserError, match="sheets Labels and Labels Copy both list images"):
        read_table("t.xlsx")
    del book["Labels Copy"]
    book["Labels"]["B4"] = "=A4"
    book.save("t.xlsx")
    with pytest.raises(UserError, match="B4 has never been computed"):
        read_table("t.xlsx")
    Path("t.xlsx").write_text("no workbook")
    with pytest.raises(UserError, match=r"not a readable \.xlsx"):
        read_table("t.xlsx")


def test_a_class_column_may_have_any_name():
    Path("t.csv").write_text("filename,photo,note,date\na.jpg,1,0,0\nb.jpg,0,1,0\nc.jpg,0,0,1\n")
    assert [label for _, label in read_table("t.csv")] == ["photo", "note", "date"]


def test_a_list_of_paths_loses_no_row_to_a_cell_that_looks_like_a_header():
    Path("t.csv").write_text("path,kind\na.jpg,image\nb.jpg,file\n")
    assert [Path(path).name for path, _ in read_table("t.csv", labels=False)] == ["a.jpg", "b.jpg"]


def test_we_read_back_any_file_name_that_we_write():
    names = [" a.png", "b\\c.png", "d\ne.png", os.fsdecode(b"\xe9.png"), "=f.png", "g;h,i.png"]
    paths = [str(photo(Path(name), "red", 0).absolute()) for name in names]
    rows = [(table_io.path_cell(path, Path("t.csv")), "NA") for path in paths]
    table_io.write(Path("t.csv"), ["path", "label"], rows, for_excel=True)
    assert Path("t.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert read_table("t.csv") == [(path, "NA") for path in paths]


def test_an_image_on_another_windows_drive_is_named_in_full(monkeypatch):
    monkeypatch.setattr(os.path, "relpath", lambda path, _: ntpath.relpath(path, "C:/tables"))
    assert table_io.path_cell("D:/photos/a.jpg", Path("t.csv")) == "D:/photos/a.jpg"


def test_numbered_classes_are_numbers():
    names = class_names.names(["10", "1.0", "2", "01", "1", "-1", "grade10", "Grade2", "1.5"])
    assert names == ("-1", "1", "1.5", "2", "10", "Grade2", "grade10")
    assert class_names.ClassIndex(names).get("02.00") == 3
    assert class_names.ClassIndex(("1", "1.0")).get("1.0") == 1  # as a stored run may have them


@pytest.mark.parametrize(
    "text",
    [
        "{0} cat\n{1} dog",
        "cat,{0}\ndog,{1}",
        "Findings\n\nWhat;Foto\ncat;{0}\ndog;{1}\nTotal;",
        "Image Index,Finding Labels,Age\n{0},cat,3\n{1},dog,4",
    ],
)
def test_the_image_column_is_found_by_its_content(text):
    paths = [str(photo(Path(f"in/{i}.jpg"), "red", i).absolute()) for i in range(2)]
    Path("t.txt").write_text(text.format("in/0.jpg", "in/1.jpg"))
    assert read_table("t.txt") == list(zip(paths, ["cat", "dog"], strict=True))


def test_where_two_readings_fit_the_flag_decides():
    rows = ["path,category,fold,a,b,Remarks"]
    for i in range(8):
        rows.append(f"{photo(Path(f'{i}.png'), 'red', i)},k{i // 4},{i % 2},{i % 2},{i // 2 % 2},")
    Path("t.csv").write_text("\n".join(rows))
    with pytest.raises(UserError, match=r"could be 'category' or 'a', 'b'. Give --label_column"):
        load(dataset="t.csv")
    assert load(dataset="t.csv", label_column="Category").classes == ("k0", "k1")
    assert load(dataset="t.csv", label_column="a,b").classes == ("a", "b")
    with pytest.raises(UserError, match="has no column kind"):
        load(dataset="t.csv", label_column="kind")


def test_a_missing_file_gives_its_label_to_no_namesake():
    for i in range(6):
        photo(Path(f"day{1 if i else 2}/{i}.png"), "red", i)
    rows = [f"day{1 if i else 0}/{i}.png,k{i % 2}" for i in range(6)]
    Path("t.csv").write_text("\n".join(["path,label", *rows]))
    data = load(dataset="t.csv")
    assert len(data.train) == 5 and problem_kinds(data) == {"0.png": "skipped"}


def test_a_styled_empty_cell_and_a_formula_elsewhere_do_not_block_a_workbook():
    book = openpyxl.Workbook()
    for row in (["path", "label"], ["a.jpg", "cat"]):
        book.active.append(row)
    book.active["Z900000"].font = openpyxl.styles.Font(bold=True)
    book.create_sheet("Counts")["A1"] = "=COUNTA(Sheet!A:A)"
    book.save("t.xlsx")
    assert [label for _, label in read_table("t.xlsx")] == ["cat"]


def test_a_table_for_people_starts_with_a_byte_order_mark():
    table_io.write(Path("t.csv"), ["label"], [["café"]])
    assert Path("t.csv").read_bytes() == "label\r\ncafé\r\n".encode("utf-8-sig")
