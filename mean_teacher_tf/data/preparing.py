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
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import download


def prepare(builder: Any, name: str, file_format: str | None) -> None:
    import tensorflow_datasets as tfds

    archives = {
        url: (info.filename, download.RemoteFile(url, int(info.size), info.checksum))
        for url, info in (builder.url_infos or {}).items()
        if info.filename
    }
    folder = _folder_for(builder, [filename for filename, _ in archives.values()])
    missing = [filename for filename, _ in archives.values() if not (folder / filename).exists()]
    if by_hand := [filename for filename in missing if "ILSVRC2012" in filename]:
        raise UserError(
            f"--dataset={name} needs {' and '.join(by_hand)} in {folder}. "
            "They are at image-net.org, for registered users."
        )
    not_prepared = f"--dataset={name} is not prepared in {builder.data_dir_root}, and"

    def fetch(urls: list[str]) -> None:
        """What has no checksum, or lies behind Google Drive's pages, is left to TFDS."""
        for filename, remote in (archives[url] for url in urls if url in archives):
            is_plain = remote.url.startswith("http") and ".google.com/" not in remote.url
            if (folder / filename).exists() or not is_plain:
                continue
            by_hand = f"If you have {filename}, put it in {folder}"
            messages.say("Download", f"{remote.url}, {formatting.megabytes(remote.size)}, once")
            messages.say("", f"{by_hand}. After Ctrl-C, the same command carries on.")
            try:
                download.fetch(remote, folder / filename)
            except download.Failed as reason:
                advice = f"{by_hand}, or point --data_dir at a prepared copy."
                raise UserError(f"{not_prepared} {reason}. {advice}") from reason
        messages.say("Preparing", f"{name}, once, in {builder.data_dir_root}")

    config = tfds.download.DownloadConfig(manual_dir=folder, try_download_gcs=False)
    try:
        with _before_each_download(fetch), contextlib.redirect_stdout(io.StringIO()):
            builder.download_and_prepare(download_config=config, file_format=file_format)
    except UserError:
        raise
    except Exception as error:  # each builder fails in its own way
        for filename, remote in archives.values():
            if (path := folder / filename).exists() and not remote.matches(path):
                raise UserError(
                    f"{path} has the wrong checksum for --dataset={name}, so it is cut short or "
                    "another file. Move it away, and it will be downloaded."
                ) from error
        reason = " ".join(str(error).split())[:300]
        advice = "Point --data_dir at a prepared copy, or run once with a network."
        raise UserError(f"{not_prepared} TFDS could not prepare it ({reason}). {advice}") from error


def _folder_for(builder: Any, filenames: list[str]) -> Path:
    """TFDS's folder for archives if it has this set's, and otherwise one of the set's own in it.

    Sets share file names, as MNIST and Fashion-MNIST do.
    """
    shared = Path(builder.data_dir_root, "downloads", "manual")
    is_there = any((shared / filename).exists() for filename in filenames)
    return shared if is_there or builder.MANUAL_DOWNLOAD_INSTRUCTIONS else shared / builder.name


@contextlib.contextmanager
def _before_each_download(fetch: Callable[[list[str]], None]) -> Iterator[None]:
    """Only the builder knows which of its archives a config needs, so we wait until it asks."""
    import tensorflow as tf
    import tensorflow_datasets as tfds

    output = sys.stdout

    def preceded(method: Callable) -> Callable:
        def fetch_first(manager: Any, wanted: Any) -> Any:
            with contextlib.redirect_stdout(output):
                fetch([getattr(each, "url", each) for each in tf.nest.flatten(wanted)])
            return method(manager, wanted)

        return fetch_first

    manager = tfds.download.DownloadManager
    with mock.patch.multiple(
        manager,
        download=preceded(manager.download),
        download_and_extract=preceded(manager.download_and_extract),
    ):
        yield
