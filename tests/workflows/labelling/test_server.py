"""The page's server and its table, without a browser or a model."""

import io
import json
import socket
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.workflows.labelling import annotation_store, server
from mean_teacher_tf.workflows.labelling.annotations import FORMATS, Annotation
from mean_teacher_tf.workflows.labelling.final_run import FinalRun
from mean_teacher_tf.workflows.labelling.images import Images
from mean_teacher_tf.workflows.labelling.session import Session
from mean_teacher_tf.workflows.labelling.suggestions import Suggestions
from tests.helpers import class_folders, load, photo, read_csv, read_table

TABLE = Path("labels.csv")


class Page:
    """One start of the command."""

    def __init__(self, task="classification"):
        root = Path("photos").absolute()
        images = Images(root, [str(path) for path in root.glob("*/*")])
        self.session = Session(
            annotation_store.AnnotationStore(TABLE, images, FORMATS[task]), images
        )
        self.app = server.make_app(self.session, FinalRun([], self.session.notes), "secret")
        self.client = self.app.test_client()

    def post(self, action, **body):
        return self.client.post(f"/secret/api/{action}", json=body).json

    def state(self):
        return self.client.get("/secret/api/state").json

    def label(self, name, label, was="", skipped=False, **more):
        image_id = self.session.images.id_of(
            str(next(Path("photos").absolute().glob(f"*/{name}.png")))
        )
        change = {"id": image_id, "label": label, "skipped": skipped, "was": was} | more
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
    page.post("change", changes=undo, is_undo=True)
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


def test_the_users_own_table_saved_after_a_stop_gets_its_labels_back(monkeypatch):
    Path("project").mkdir()
    Path("photos").rename("project/photos")
    monkeypatch.chdir("project")
    TABLE.write_text(opened := "path,label\nphotos/red/red0.png,red\nphotos/red/red1.png,\n")
    page = Page()
    page.label("red1", "red")
    page.label("blue0", "blue")
    TABLE.write_text(opened)
    Path.cwd().rename("../renamed")
    assert Page().state()["restored"] == 2
    assert [row["path"] for row in read_csv(TABLE)][2:] == ["photos/blue/blue0.png"]
    assert labels() == {"red0": "red", "red1": "red", "blue0": "blue"}

    TABLE.write_text("path,label\nphotos/green/green0.png,ripe\n")  # another table by that name
    assert Page().state()["restored"] == 0 and labels() == {"green0": "ripe"}


def test_a_journal_of_the_last_release_still_restores():
    TABLE.write_text("path,label\nphotos/red/red0.png,\n")
    entry = [1, str(Path("photos/red/red0.png").absolute()), "", "red", "random", False]
    Path(".labels.csv.journal").write_text(f"\n{json.dumps(entry)}")
    assert Page().state()["restored"] == 1 and labels() == {"red0": "red"}


def test_what_is_deleted_or_cleared_by_hand_stays_so():
    page = Page()
    for name in ("red0", "red1", "red2"):
        page.label(name, "red")
    lines = TABLE.read_text().splitlines(keepends=True)
    TABLE.write_text(opened := "".join(lines[:-1]))  # without the newest row
    assert page.state()["labeled"] == 2
    page.post("rename", old="red", new="rot")
    TABLE.write_text(opened.replace("red0.png,red", "red0.png,"))
    assert page.state()["labeled"] == 1 and labels() == {"red1": "rot"}


def test_start_from_does_not_bring_back_a_removed_label():
    found = {str(Path(f"photos/red/red{i}.png").absolute()): Annotation("red") for i in (0, 1)}
    page = Page()
    page.session.adopt(found)
    page.label("red0", "", was="red")
    Page().session.adopt(found)
    assert labels() == {"red1": "red"}


def test_a_table_in_another_encoding_is_not_rewritten():
    page = Page()
    TABLE.write_bytes(latin := b"path,label,note\nphotos/red/red0.png,red,caf\xe9\n")
    assert "not UTF-8" in page.label("red1", "red")["error"] and TABLE.read_bytes() == latin


def test_tags_leave_the_users_column_of_categories_alone():
    TABLE.write_text("path,category\nphotos/red/red0.png,a\n")
    Page("multilabel").label("red0", "a;b", was="a")
    assert [(row["category"], row["tags"]) for row in read_csv(TABLE)] == [("a", "a;b")]


def test_keys_stay_with_the_project():
    page = Page()
    for name, label in (("red0", "zebra"), ("red1", "typo"), ("red2", "ant")):
        page.label(name, label)
    page.label("red1", "", was="typo")
    assert Page().state()["keys"] == ["zebra", "", "ant"]
    undo = page.post("rename", old="ant", new="bee")["undo"]
    assert Page().state()["keys"] == ["zebra", "", "bee"]
    page.post("change", changes=undo, is_undo=True)
    page.label("red1", "cow")
    assert page.state()["keys"] == ["zebra", "cow", "ant"]


def test_a_late_tag_is_unknown_for_earlier_images_until_they_are_asked_again():
    def trained_on():
        train = load(dataset=str(TABLE)).train
        return {
            Path(name).stem: row
            for name, row in zip(train.names, train.values.tolist(), strict=True)
        }

    page = Page("multilabel")
    page.label("red0", "a")
    page.label("blue0", "a;b")
    assert trained_on() == {"red0": [1, -1], "blue0": [1, 1]}
    page.post("rename", old="b", new="c")
    again = [card for card in page.post("batch")["cards"] if card["label"]]
    assert [(card["name"], card["unknown"]) for card in again] == [("red/red0.png", "c")]
    page.label("red0", "a", was="a")
    assert trained_on()["red0"] == [1, 0]


def test_a_confirmed_label_leaves_the_review_for_good():
    doubtful = Suggestions(doubtful=[(str(Path("photos/red/red0.png").absolute()), "red", "blue")])
    page = Page()
    page.label("red0", "red")
    page.session.set_suggestions(doubtful)
    assert page.state()["to_review"] == 1
    page.label("red0", "red", was="red", confirmed=True)
    page = Page()
    page.session.set_suggestions(doubtful)
    assert page.state()["to_review"] == 0 and labels() == {"red0": "red"}


def test_each_filter_finds_its_images():
    Path("photos/red/broken.png").write_bytes(b"\x89PNG")
    page = Page()
    page.label("red0", "Red")
    page.label("red1", "", skipped=True)

    def found(kind, value=""):
        cards = page.post("browse", kind=kind, value=value, start=0)["cards"]
        return [Path(card["name"]).stem for card in cards]

    assert (len(found("all")), len(found("unlabeled"))) == (31, 30)
    assert found("class", "red") + found("skipped") + found("unreadable") == [
        "red0",
        "red1",
        "broken",
    ]
    paths = sorted(page.session.images.shuffled)[:3]
    page.session.set_suggestions(
        Suggestions(paths=paths, vectors=np.array([[1, 0], [0, 1], [1, 1]]))
    )
    assert found("like", page.session.images.id_of(paths[0])) == ["blue0", "blue2", "blue1"]
