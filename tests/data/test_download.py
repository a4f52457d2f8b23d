"""The first download, from a stand-in host on 127.0.0.1."""

import gzip
import hashlib
import io
import signal
import socket
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

from mean_teacher_tf import UserError, listening
from mean_teacher_tf.data.published import download, tfds_catalog, tfds_prepare
from tests.helpers import serving

FILENAME = "cifar-10-binary.tar.gz"
FOLDER = Path("tfds/downloads/manual/cifar10")


def made_up_archive():
    random, archive = np.random.default_rng(0), io.BytesIO()
    members = {"batches.meta.txt": "\n".join("abcdefghij").encode()}
    for name in (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"):
        records = random.integers(0, 256, (40, 3073), np.uint8)
        records[:, 0] %= 10
        members[f"{name}.bin"] = records.tobytes()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return archive.getvalue()


ARCHIVE = made_up_archive()
MOST = int(0.9 * len(ARCHIVE))


def send(request, until=None, content=ARCHIVE, ranges=True):
    """Answers as a web server does, but closes the connection at byte `until`."""
    start = int(request.headers.get("Range", "bytes=0-")[6:-1]) if ranges else 0
    request.send_response(206 if start else 200)
    request.send_header("Content-Length", len(content) - start)
    request.end_headers()
    request.wfile.write(content[start:until])


def url_info(content, filename):
    size, sha256 = tfds.core.utils.Size(len(content)), hashlib.sha256(content).hexdigest()
    return tfds.download.checksums.UrlInfo(size, sha256, filename)


def point_tfds_at(url, monkeypatch):
    builder = tfds_catalog.find("cifar10", "tfds")
    monkeypatch.setattr(type(builder), "_cifar_info", builder._cifar_info._replace(url=url))
    monkeypatch.setattr(type(builder), "url_infos", {url: url_info(ARCHIVE, FILENAME)})
    monkeypatch.setattr(download, "PAUSE", 0)


@pytest.fixture
def host(monkeypatch):
    """`host.answers` answer the requests in turn, and the last one all that follow."""

    def answer(request):
        answer.starts.append(int(request.headers.get("Range", "bytes=0-")[6:-1]))
        (answer.answers.pop(0) if len(answer.answers) > 1 else answer.answers[0])(request)

    answer.starts, answer.answers = [], [send]
    with serving(answer) as url:
        point_tfds_at(f"{url}/{FILENAME}", monkeypatch)
        yield answer


def prepare():
    assert tfds_catalog.prepared("cifar10", "tfds").info.splits["train"].num_examples == 200


def busy(request):
    request.send_error(503)


def login_page(request):
    request.send_response(200)
    request.send_header("Content-Type", "text/html")
    request.end_headers()
    request.wfile.write(b"<html>Log in</html>")


def test_a_cut_connection_carries_on_where_it_stopped(host, capsys):
    host.answers = [lambda request: send(request, MOST), busy, lambda request: None, send]
    prepare()
    assert host.starts[0] == 0 and len(host.starts) == 4
    assert MOST - download.CHUNK_BYTES <= host.starts[-1] <= MOST
    assert f"If you have {FILENAME}, put it in {FOLDER}" in capsys.readouterr().out


def test_any_number_of_cuts_is_survived_while_bytes_arrive(host):
    host.answers = [lambda request: send(request, host.starts[-1] + download.CHUNK_BYTES)]
    prepare()
    assert len(host.starts) > download.TRIES_ONCE_BEGUN


def test_a_host_that_cannot_resume_sends_it_all_again(host):
    host.answers = [lambda request: send(request, MOST), lambda r: send(r, ranges=False)]
    prepare()


def test_a_silent_host_is_asked_again(host, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT", 0.5)
    host.answers = [lambda request: request.rfile.read(1), send]
    prepare()


def test_a_later_command_carries_on_after_the_host_gave_up(host, refused):
    host.answers = [lambda request: send(request, MOST)]
    line = refused("train", "--dataset=cifar10", "--data_dir=tfds")
    assert "127.0.0.1 has stopped sending. The same command carries on" in line
    host.answers = [send]
    prepare()
    assert host.starts.count(0) == 1


def test_ctrl_c_does_not_wait_and_loses_nothing(host):
    has_stopped = threading.Event()
    host.answers = [lambda request: (send(request, MOST), has_stopped.wait()), send]

    def press(event):
        if event.kind == "progress" and event.done > 200:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt), listening(press):
        prepare()
    has_stopped.set()
    prepare()
    assert host.starts[1] > 200_000


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda request: send(request, content=ARCHIVE[::-1]), "has the wrong checksum"),
        (lambda request: send(request, content=b"<html>Log in</html>"), "with another file"),
        (login_page, "with another file"),
        (lambda request: request.send_error(404), "HTTP status 404"),
    ],
)
def test_a_wrong_answer_is_named_and_never_kept(host, answer, words):
    host.answers = [answer, send]
    with pytest.raises(UserError, match=words):
        prepare()
    prepare()
    assert host.starts == [0, 0]


@pytest.mark.parametrize("folder", [FOLDER, FOLDER.parent])
def test_an_archive_that_one_has_is_checked_and_used(host, folder):
    folder.mkdir(parents=True)
    (folder / FILENAME).write_bytes(ARCHIVE[::-1])
    with pytest.raises(UserError, match=f"{folder / FILENAME} has the wrong checksum"):
        prepare()
    (folder / FILENAME).write_bytes(ARCHIVE)
    prepare()
    assert not host.starts


class MadeUpTwins(tfds.core.GeneratorBasedBuilder):
    """Each config has another archive of the same name, which holds its one example's text."""

    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = tuple(tfds.core.BuilderConfig(name=name) for name in ("one", "two"))
    url_infos = None

    def _info(self):
        return self.dataset_info_from_configs(
            features=tfds.features.FeaturesDict({"text": tfds.features.Text()})
        )

    def _split_generators(self, manager):
        (url,) = (url for url in self.url_infos if f"/{self.builder_config.name}/" in url)
        return {"train": self._generate_examples(manager.download_and_extract(url))}

    def _generate_examples(self, path):
        yield 0, {"text": path.read_text()}


def test_archives_of_one_name_are_never_taken_for_each_other(monkeypatch):
    packed = {f"/{name}/data.gz": gzip.compress(name.encode()) for name in ("one", "two")}
    with serving(lambda request: send(request, content=packed[request.path])) as url:
        infos = {url + path: url_info(content, "data.gz") for path, content in packed.items()}
        monkeypatch.setattr(MadeUpTwins, "url_infos", infos)
        for name in ("one", "two"):
            builder = tfds_catalog.find(f"made_up_twins/{name}", "tfds")
            tfds_prepare.prepare(builder, name, None)
            assert [each["text"] for each in builder.as_dataset("train")] == [name.encode()]


def test_without_a_network_or_a_copy_it_says_what_to_do(refused, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        point_tfds_at(f"http://127.0.0.1:{deaf.getsockname()[1]}/{FILENAME}", monkeypatch)
        monkeypatch.setenv("TFDS_DATA_DIR", "tfds")
        line = refused("train", "--dataset=cifar10", "--labels=4000")
    assert "not prepared in tfds, and 127.0.0.1 cannot be reached" in line
    assert f"put it in {FOLDER}" in line and "--data_dir" in line
