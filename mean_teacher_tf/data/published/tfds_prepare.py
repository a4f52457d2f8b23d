"""Having TFDS prepare a set, with the archives that it asks for downloaded by us.

TFDS's own downloads cannot resume, and Ctrl-C waits for them.
"""

import contextlib
import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from mean_teacher_tf.base import formatting, messages
from mean_teacher_tf.base.errors import DISK_FULL, UserError
from mean_teacher_tf.data.published import download


def prepare(builder: Any, name: str, file_format: str | None) -> None:
    import tensorflow_datasets as tfds

    archives = {
        url: download.RemoteFile(url, info.filename, int(info.size), info.checksum)
        for url, info in (builder.url_infos or {}).items()
        if info.filename
    }
    downloads = Path(builder.data_dir_root, "downloads")
    folder = _folder_for(builder, downloads / "manual", list(archives.values()))
    imagenet = [url.rpartition("/")[2] for url in builder.url_infos or () if "ILSVRC2012" in url]
    if by_hand := [filename for filename in imagenet if not (folder / filename).exists()]:
        raise UserError(
            f"--dataset={name} needs {' and '.join(by_hand)} in {folder}. "
            "They are at image-net.org, for registered users."
        )
    not_prepared = f"--dataset={name} is not prepared in {builder.data_dir_root}, and"

    def fetch(urls: list[str]) -> bool:
        """Whether all of them are there now."""
        known = [archives[url] for url in urls if url in archives]
        for remote in known:
            if (folder / remote.name).exists():
                _check(folder / remote.name, remote, name)
            elif not _is_left_to_tfds(remote, [downloads, downloads / builder.name]):
                _download(remote, folder, not_prepared)
        messages.say("Preparing", f"{name}, once, in {builder.data_dir_root}")
        return sum((folder / each.name).exists() for each in known) == len(urls)

    # TFDS reuses whatever was extracted from a file of the same name, so each set has its folder.
    extracted = downloads / "extracted" / builder.info.full_name
    config = tfds.download.DownloadConfig(extracted, folder, try_download_gcs=False)
    try:
        with _before_each_download(fetch), contextlib.redirect_stdout(io.StringIO()):
            builder.download_and_prepare(download_config=config, file_format=file_format)
    except UserError:
        raise
    except Exception as error:  # each builder fails in its own way
        if getattr(error, "errno", None) in DISK_FULL:
            raise
        reason = " ".join(str(error).split())[:300]
        advice = "Point --data_dir at a prepared copy, or run once with a network."
        raise UserError(f"{not_prepared} TFDS could not prepare it ({reason}). {advice}") from error


def _folder_for(builder: Any, shared: Path, archives: list[download.RemoteFile]) -> Path:
    """TFDS's manual folder if it has this data set's archives, or else a subfolder of its own.

    Archives of different data sets, such as MNIST and Fashion-MNIST, can have the same name.
    """
    is_there = any(_has_size(shared / each.name, each.size) for each in archives)
    if is_there or builder.MANUAL_DOWNLOAD_INSTRUCTIONS:
        return shared
    if builder.builder_config and len({each.name for each in archives}) < len(archives):
        return shared / builder.name / builder.builder_config.name
    return shared / builder.name


def _has_size(path: Path, size: int) -> bool:
    return path.is_file() and path.stat().st_size == size


def _is_left_to_tfds(remote: download.RemoteFile, its_caches: list[Path]) -> bool:
    """Whether it is on Google Drive or not on HTTP, or TFDS has downloaded it before."""
    if not remote.url.startswith("http") or ".google.com/" in remote.url:
        return True
    return any(_has_size(file, remote.size) for cache in its_caches for file in cache.glob("*"))


def _check(path: Path, remote: download.RemoteFile, name: str) -> None:
    if not remote.matches(path):
        raise UserError(
            f"{path} has the wrong checksum for --dataset={name}, so it is cut short or another "
            "file. Move it away, and it will be downloaded."
        )


def _download(remote: download.RemoteFile, folder: Path, not_prepared: str) -> None:
    by_hand = f"If you have {remote.name}, put it in {folder}"
    messages.say("Download", f"{remote.url}, {formatting.megabytes(remote.size)}, once")
    messages.say("", f"{by_hand}. After Ctrl-C, the same command carries on.")
    try:
        download.fetch(remote, folder / remote.name)
    except download.Failed as reason:
        advice = f"{by_hand}, or point --data_dir at a prepared copy."
        raise UserError(f"{not_prepared} {reason}. {advice}") from reason


@contextlib.contextmanager
def _before_each_download(fetch: Callable[[list[str]], bool]) -> Iterator[None]:
    """Call `fetch` with the URLs that a builder asks for, before TFDS would download them."""
    import tensorflow as tf
    import tensorflow_datasets as tfds

    output = sys.stdout

    def preceded(method: Callable) -> Callable:
        def fetch_first(manager: Any, wanted: Any) -> Any:
            with contextlib.redirect_stdout(output):
                are_there = fetch([getattr(each, "url", each) for each in tf.nest.flatten(wanted)])
            # TFDS would draw its bars for a download that does not take place.
            with contextlib.redirect_stderr(io.StringIO() if are_there else sys.stderr):
                return method(manager, wanted)

        return fetch_first

    manager = tfds.download.DownloadManager
    with mock.patch.multiple(
        manager,
        download=preceded(manager.download),
        download_and_extract=preceded(manager.download_and_extract),
    ):
        yield
