"""A resumable download of one large file, with retries and a checksum."""

import hashlib
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import filelock
import requests
import tenacity

from mean_teacher_tf.base import formatting, messages

TIMEOUT = 20, 120  # seconds to connect, and between two pieces of the answer
CHUNK_BYTES = 2**16
# How often in a row a try may bring nothing. The pauses between them double, from 1 s to 30 s.
TRIES_AT_FIRST, TRIES_ONCE_BEGUN = 3, 8
PAUSE = 1.0
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)


class Failed(Exception):
    """The message is a clause that says why."""


@dataclass(frozen=True)
class RemoteFile:
    url: str
    name: str
    size: int
    sha256: str

    def matches(self, path: Path) -> bool:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256


def fetch(remote: RemoteFile, path: Path) -> None:
    """Download to `path` and verify it. A partial download is kept for a later call."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.part")
    with filelock.FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists():  # another process has fetched it
            return
        partial.touch()
        _complete(remote, partial)
        if not remote.matches(partial):
            partial.unlink()
            raise Failed(f"what {remote.url} sent has the wrong checksum, and was deleted")
        partial.replace(path)


def _complete(remote: RemoteFile, partial: Path) -> None:
    """Retry until the file is complete. Any progress resets the count of tries."""
    while (had := partial.stat().st_size) < remote.size:
        tries = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=tenacity.stop_after_attempt(TRIES_ONCE_BEGUN if had else TRIES_AT_FIRST),
            wait=tenacity.wait_exponential(PAUSE, max=30),
            reraise=True,
        )
        try:
            tries(_extend, remote, partial, had)
        except requests.RequestException as error:
            raise Failed(_explained(error, remote, had)) from error


def _extend(remote: RemoteFile, partial: Path, had: int) -> None:
    """One request, which either adds to the `had` bytes or raises an error."""
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={had}-"} if had else {})
    with (
        requests.get(remote.url, headers=headers, stream=True, timeout=TIMEOUT) as response,
        open(partial, "rb+") as file,
    ):
        response.raise_for_status()
        is_resumed = response.status_code == requests.codes.partial_content
        position = file.seek(had if is_resumed else 0)  # some hosts always send the whole file
        if _is_another_file(response, remote.size - position):
            raise Failed(f"{remote.url} answers with another file, such as a login page")
        with closing(messages.Progress("Download", remote.size // 1000, "kB", had // 1000)) as bar:
            try:
                for chunk in response.iter_content(CHUNK_BYTES):
                    position += file.write(chunk)
                    bar.advance(max(position, had) // 1000 - bar.done)
            except requests.RequestException:
                if position <= had:
                    raise
    if position <= had:
        raise requests.ConnectionError("The answer ended early.")


def _is_another_file(response: requests.Response, expected_bytes: int) -> bool:
    if length := response.headers.get("Content-Length"):
        return int(length) != expected_bytes
    return response.headers.get("Content-Type", "").startswith("text/html")


def _is_transient(error: BaseException) -> bool:
    is_http = isinstance(error, requests.RequestException)
    return is_http and _status(error) in (None, *_TRANSIENT_STATUSES)


def _status(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _explained(error: requests.RequestException, remote: RemoteFile, had: int) -> str:
    host = urlsplit(remote.url).hostname
    if status := _status(error):
        reason = f"{host} answers with HTTP status {status}"
    elif isinstance(error, requests.exceptions.SSLError):
        reason = f"no secure connection to {host} can be made"
    else:
        reason = f"{host} {'has stopped sending' if had else 'cannot be reached'}"
    if not had:
        return reason
    arrived = f"{formatting.megabytes(had)} of {formatting.megabytes(remote.size)}"
    return f"{reason}. The same command carries on from {arrived}"
