"""Backbones by name, from a stand-in for the Hub on 127.0.0.1."""

import hashlib

import pytest
from huggingface_hub import constants

from mean_teacher_tf import UserError, resolve
from mean_teacher_tf.backbones import hub, hugging_face
from tests.helpers import serving

ERRORS = {
    "meta/gated": (403, "GatedRepo"),
    "meta/tpyo": (401, "RepoNotFound"),
    "meta/blocked": (403, ""),
}
DEFAULT = resolve().model.backbone
COMMITS = {"main": "a" * 40, "v2": "b" * 40} | {each: each for each in hugging_face.PINNED.values()}


@pytest.fixture
def asked_for(transformer, tmp_path, monkeypatch):
    """The revisions that the Hub has been asked for."""
    revisions = set()

    def answer(request):
        name, _, rest = request.path[1:].partition("/resolve/")
        revision, _, filename = rest.partition("/")
        revisions.add(revision)
        file = transformer / filename
        status, code = (200, "") if file.is_file() else (404, "EntryNotFound")
        if revision not in COMMITS:
            status, code = 404, "RevisionNotFound"
        status, code = ERRORS.get(name, (status, code))
        code = "" if name == "mirrored/tiny" else code  # mirrors drop the Hub's own headers
        content = file.read_bytes() if status == 200 else b""
        request.send_response(status)
        request.send_header("X-Error-Code", code)
        request.send_header("X-Repo-Commit", COMMITS.get(revision, ""))
        request.send_header("ETag", hashlib.sha256(content).hexdigest())
        request.send_header("Content-Length", len(content))
        request.end_headers()
        request.wfile.write(content if request.command == "GET" else b"")

    with serving(answer) as url:
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)  # as behind a proxy
        yield revisions


@pytest.mark.parametrize(
    ("backbone", "revision"),
    [
        ("hf://meta/tiny", "main"),
        ("hf://meta/tiny@v2", "v2"),
        ("hf://mirrored/tiny", "main"),
        (DEFAULT, "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
        (f"{DEFAULT}@main", "main"),
    ],
)
def test_every_file_is_of_one_revision_and_loads_again_offline(
    backbone, revision, asked_for, monkeypatch
):
    network, scaling = hub.load_preset(backbone)
    assert network.num_layers == 2 and asked_for == {revision}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert hub.load_preset(backbone)[1] == scaling


@pytest.mark.parametrize(
    ("backbone", "words"),
    [
        ("hf://meta/gated", "is a gated model"),
        ("hf://meta/tpyo", "Check its spelling"),
        ("hf://meta/blocked", "HTTP status 403"),
        ("hf://meta/tiny@v9", "revision v9"),
        ("hf://mirrored/tiny@v9", "HTTP status 404"),
        ("hf://a/b/c", "must have the form"),
        ("meta/tiny", "write hf://meta/tiny"),
        ("dinov2_smal", "Did you mean dinov2_small"),
    ],
)
def test_each_failure_has_its_own_message(backbone, words, asked_for):
    with pytest.raises(UserError, match=f"^--backbone={backbone} .*{words}"):
        hub.load_preset(backbone)


def test_so_has_being_offline(asked_for, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="not downloaded yet, and Hugging Face cannot be reached"):
        hub.load_preset(DEFAULT)
