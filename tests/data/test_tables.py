import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import tables
from tests.helpers import read_csv


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nin/a.jpg,café\nb.png,\n",
        "\ufeffPath;Label\r\nin\\a.jpg;café\r\nb.png;\r\n",
        "label\tnote\tpath\ncafé\tx, y\tin/a.jpg\n\t\tb.png",
        "My labels, 2026\n\n,,\n path , label \n\n ./in/a.jpg , café \n,\nb.png\n\n",
        'sep=;\n"File name";"Class";\n"in/a.jpg";"café";\n"b.png";"";\n',
        "path,label\nin/a.jpg,café\nb.png,Unlabelled\n",
        "path,label\rin/a.jpg,café\rpath,label\rb.png,\r",
    ],
)
def test_tables_as_people_save_them(text):
    Path("sub").mkdir()
    Path("sub/t.csv").write_bytes(text.encode())
    expected = [(os.path.realpath("sub/in/a.jpg"), "café"), (os.path.realpath("sub/b.png"), "")]
    assert tables.read(Path("sub/t.csv")) == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"a.jpg,cat\n", "needs a header row"),
        (b"path,label\na.jpg,caf\xe9\n", "not UTF-8"),
        (b"path,label\na.jpg,cat\n,dog\n", "line 3: the label 'dog' has no path"),
        (b"path,label\na, b.jpg,cat\n", "line 2: more cells"),
        (b'path,label\na.jpg,"cat\nb.jpg,dog\n', "quotation mark"),
        (b"path,label\na.jpg,cat\0\n", "line 2: the label .* has control characters"),
        (b"path,label\na.jpg,NA\n", "line 2: 'NA' may be a class or a missing label"),
        (b"path,label,Label\na.jpg,cat,dog\n", "same name"),
    ],
)
def test_an_ambiguous_table_is_refused(content, words):
    Path("t.csv").write_bytes(content)
    with pytest.raises(UserError, match=words):
        tables.read(Path("t.csv"))


@given(label=st.text("=+-@'\",;a猫 2", min_size=1).map(str.strip))
def test_text_stays_text_and_reads_back(tmp_path_factory, label):
    table = tmp_path_factory.getbasetemp() / "round-trip.csv"
    tables.write(table, ["path", "label"], [("=cmd.jpg", label)])
    assert not any(cell.startswith(tuple("=+-@")) for cell in read_csv(table)[0].values())
    assert tables.read(table) == [(str(table.parent / "=cmd.jpg"), label)]
