"""The page's server and its table, without a browser or a model."""

import io
import socket
from pathlib import Path

import pytest
from PIL import Image

from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.workflows.labelling import annotation_store, server
from mean_teacher_tf.workflows.labelling.annotations import FORMATS
from mean_teacher_tf.workflows.labelling.final_run import FinalRun
from mean_teacher_tf.workflows.labelling.images import Images
from mean_teacher_tf.workflows.labelling.session import Session
from mean_teacher_tf.workflows.labelling.suggestions import Suggestions
from tests.helpers import class_folders, photo, read_csv, read_table

TABLE = Path("labels.csv")


class Page:
    """One start of the command."""

    def __init__(self, task="classification"):
        root = Path("photos").absolute()
        images = Images(root, [str(path) for path in root.glob("*/*")])
        self.session = Session(
            annotation_store.AnnotationStore(TABLE, images, FORMATS[task]), images
        )
        self.client = server.make_app(self.session, FinalRun([]), "secret").test_client()

    def post(self, action, **body):
        return self.client.post(f"/secret/api/{action}", json=body).json

    def state(self):
        return self.client.get("/secret/api/state").json

    def label(self, name, label, was="", skipped=False):
        image_id = self.session.images.id_of(
            str(next(Path("photos").absolute().glob(f"*/{name}.png")))
        )
        change = {"id": image_id, "label": label, "skipped": skipped, "was": was}
        return self.post("change", changes=[change])


@pytest.fixture(autouse=True)
def photos(monkeypatch):
    monkeypatch.setattr(annotation_store, "SETTLING_SECONDS", 0)
    class_folders("photos", 10)


def labels():
    return {Path(path).stem: label for path, label in read_table(TABLE) if label}


def test_a_batch_waits_in_the_table_and_random_picks_show_no_guess():
    page = Page()
    paths = page.session.images.shuffled
    page.label("red0", "red")
    page.session.set_suggestions(
        Suggestions(queue=paths, guesses=dict.fromkeys(paths, ("red", 0.7)))
    )
    cards = page.post("batch")["cards"]
    kinds = [(card["random"], card["guess"]) for card in cards]
    assert kinds == [(True, "")] * 5 + [(False, "red")] * 10
    assert [row["picked"] for row in read_csv(TABLE)[1:]] == ["random"] * 5 + ["suggested"] * 10

    page.label(Path(cards[0]["name"]).stem, "", skipped=True)
    again = Page().post("batch")["cards"]  # after a kill
    assert [card["id"] for card in again] == [card["id"] for card in cards[1:]]


def test_a_table_of_tags_is_rewritten_in_one_form():
    cells = enumerate(["a", "b", "a b", "b c", "a c"])
    TABLE.write_text("path,label\n" + "".join(f"photos/red/red{i}.png,{c}\n" for i, c in cells))
    Page("multilabel").label("blue0", "C;a")
    assert [row["tags"] for row in read_csv(TABLE)] == ["a", "b", "a;b", "b;c", "a;c", "a;c"]


def test_names_stay_text_and_renaming_joins_classes_and_is_undone():
    page = Page()
    for name, label in (
        ("red0", "=SUM(A1)"),
        ("red1", "NA"),
        ("blue0", "Blau"),
        ("blue1", "blau "),
    ):
        page.label(name, label)
    before = {"red0": "=SUM(A1)", "red1": "NA", "blue0": "Blau", "blue1": "Blau"}
    assert labels() == before and read_csv(TABLE)[0]["label"] == "'=SUM(A1)"
    undo = page.post("rename", old="NA", new="BLAU")["undo"]
    assert page.state()["classes"] == [["=SUM(A1)", 1], ["BLAU", 3]]
    page.post("change", changes=undo)
    assert labels() == before
    for name in ("unlabeled", "a\nb", "x" * 101):
        assert "error" in page.label("red2", name)
    assert "needs id" in page.post("change", changes=[7])["error"] and labels() == before


def test_no_tab_or_second_server_overwrites_a_label_unseen():
    first, second = Page(), Page()
    first.label("red0", "red")
    second.label("blue0", "blue")
    assert second.label("red0", "green")["conflicts"]
    assert labels() == {"red0": "red", "blue0": "blue"}
    assert not second.label("red0", "green", was="red")["conflicts"]
    assert first.state()["classes"] == [["blue", 1], ["green", 1]]


def test_a_spreadsheet_that_saves_an_old_copy_loses_no_label():
    TABLE.write_text(
        "Spring\nNote;File;Class\n=1+1;red0.png;red\n\nold;red1.png;green\n;red2.png;\n"
    )
    TABLE.chmod(0o600)
    opened = TABLE.read_text()
    page = Page()
    page.label("red1", "red", was="green")
    page.label("red2", "red")
    page.label("blue0", "blue")
    TABLE.write_text(opened.replace("red2.png;", "red2.png;pink") + ";green0.png;green\n")
    assert page.state()["restored"] == 2
    expected = {"red0": "red", "red1": "red", "red2": "pink", "blue0": "blue", "green0": "green"}
    assert labels() == expected and TABLE.stat().st_mode & 0o777 == 0o600
    lines = TABLE.read_text("utf-8-sig").splitlines()
    assert lines[:3] == [
        "Spring",
        "Note;File;Class;picked;skipped;revision",
        "=1+1;red0.png;red;;;",
    ]
    TABLE.unlink()
    page.state()
    assert labels() == expected


def test_an_old_copy_is_mended_after_a_restart_but_a_fresh_edit_stands():
    page = Page()
    for name in ("red0", "red1", "red2"):
        page.label(name, "red")
    opened = TABLE.read_bytes()
    page.label("blue0", "blue")
    page.label("red0", "", was="red")
    TABLE.write_bytes(opened)
    page = Page()
    assert labels() == {"red1": "red", "red2": "red", "blue0": "blue"}

    lines = TABLE.read_text().replace("blue0.png,blue", "blue0.png,").splitlines(keepends=True)
    TABLE.write_text("".join(line for line in lines if "red1" not in line))
    assert page.state()["labeled"] == 1 and labels() == {"red2": "red"}
    TABLE.unlink()
    assert Page().state()["labeled"] == 0  # someone starts afresh


def test_a_linked_folder_does_not_list_an_image_twice():
    Path("link").symlink_to("photos")
    TABLE.write_text("path,label\nlink/red/red0.png,red\n")
    assert (Page().state()["labeled"], Page().state()["total"]) == (1, 30)


def test_what_is_not_on_disk_is_not_confirmed(monkeypatch):
    page = Page()
    page.label("red0", "red")

    def locked(*_, **__):
        raise PermissionError(13, "Permission denied", str(TABLE))

    with monkeypatch.context() as patch:
        patch.setattr(table_io, "write_cells", locked)
        assert "close it there" in page.label("red1", "red")["error"]
    assert page.state()["labeled"] == 1
    TABLE.write_bytes(garbled := TABLE.read_bytes() + b"photos/red/red5.png,caf\xe9\n")
    assert "not UTF-8" in page.label("red1", "red")["error"] and "UTF-8" in page.state()["fault"]
    assert TABLE.read_bytes() == garbled


def test_folders_become_labels_only_when_asked():
    page = Page()
    assert (page.state()["labeled"], page.state()["folders"]) == (0, ["blue", "green", "red"])
    page.post("folders")
    assert len(labels()) == 30 and all(name.startswith(label) for name, label in labels().items())
    assert page.post("batch")["cards"] == []


def test_only_this_machine_with_the_token_gets_only_the_listed_images():
    page = Page()
    private = str(photo(Path("private.png"), "red", 0).absolute())
    listed = page.post("batch")["cards"][0]["id"]
    image = page.client.get(f"/secret/image/large/{listed}")
    assert Image.open(io.BytesIO(image.data)).size == (40, 30)
    for path, headers, status in (
        ("/", {}, 403),
        ("/wrong/api/state", {}, 403),
        ("/secret/", {"Host": "example.com"}, 403),
        ("/secret/api/state", {"Origin": "http://localhost:9"}, 403),
        ("/secret/api/state", {"Origin": "null"}, 403),
        (f"/secret/image/large/{Images(Path(), []).id_of(private)}", {}, 404),
        ("/secret/..%2Fserver.py", {}, 404),
        ("/secret/report", {}, 404),
    ):
        assert page.client.get(path, headers=headers).status_code == status, path
    assert "default-src 'self'" in page.client.get("/secret/").headers["Content-Security-Policy"]


def test_what_the_command_cannot_use_is_refused(refused):
    command = "label", "--images=photos"
    assert "must end in .csv" in refused(*command, "--output=labels.xlsx")
    Path("wide.csv").write_text("file,cat,dog\nred0.png,1,0\n")
    assert "--start_from" in refused(*command, "--output=wide.csv")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = "--output=labels.csv", "--start_from=wide.csv", f"--port={taken.getsockname()[1]}"
        assert "cannot be used: Address already in use" in refused(*command, *flags)
    assert labels() == {"red0": "cat"}
