"""A backbone's files from the Hugging Face Hub, at one revision."""

import functools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

from mean_teacher_tf.backbones import partial_weights
from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.base.errors import UserError

SCHEME = "hf://"
# The commits that our results were measured with. A name without @REVISION gets these, or `main`.
PINNED = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
}
SCALING_FILES = "image_converter.json", "preprocessor_config.json"
WEIGHTS_FILES = "model.safetensors", "model.weights.h5"
MAX_TIMEOUT_SECONDS = 24 * 3600
WITHOUT_A_NETWORK = "Connect once, give --backbone a local folder, or use --preset=small."


@contextmanager
def at_revision(backbone: str) -> Iterator[str]:
    """Yield the name without its revision, and make keras-hub download that revision's files."""
    if not backbone.startswith(SCHEME):
        yield backbone
        return
    import huggingface_hub

    def fetch(repo_id: str, filename: str) -> str:
        return download(backbone, filename)

    for filename in SCALING_FILES:  # before the weights, which then mark a whole download
        with suppress(FileNotFoundError):
            download(backbone, filename)
    with mock.patch.object(huggingface_hub, "hf_hub_download", fetch):
        yield backbone.partition("@")[0]


def _name_and_revision(backbone: str) -> tuple[str, str]:
    name, _, revision = backbone.removeprefix(SCHEME).partition("@")
    return name, revision or PINNED.get(name, "main")


def read_json(backbone: str, filename: str) -> dict[str, Any]:
    """A file of a model on the Hub or in a folder. It is empty if there is none."""
    with suppress(FileNotFoundError):
        is_remote = backbone.startswith(SCHEME)
        file = download(backbone, filename) if is_remote else os.path.join(backbone, filename)
        return json.loads(Path(file).read_bytes())
    return {}


def read_tensors(backbone: str, prefix: str) -> Arrays:
    """Those whose names start with `prefix`. The rest of the file is not downloaded."""
    file: Any = os.path.join(backbone, WEIGHTS_FILES[0])
    if backbone.startswith(SCHEME):
        import huggingface_hub

        name, revision = _name_and_revision(backbone)
        file = huggingface_hub.try_to_load_from_cache(name, WEIGHTS_FILES[0], revision=revision)
        if not isinstance(file, str):
            path, options = f"{name}/{WEIGHTS_FILES[0]}", {"cache_type": "none"}
            with huggingface_hub.HfFileSystem().open(path, revision=revision, **options) as remote:
                return partial_weights.read(remote, prefix, download_of=name)
    with open(file, "rb") as local:
        return partial_weights.read(local, prefix)


def download(backbone: str, filename: str) -> str:
    """The path of one file, in the Hub's cache. FileNotFoundError if the model lacks it."""
    from huggingface_hub import constants, errors, file_download

    # Proxies' guides ask for a timeout of decades, which the Hub's HTTP client overflows on.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    name, revision = _name_and_revision(backbone)
    try:
        return file_download.hf_hub_download(name, filename, revision=revision)
    except errors.RemoteEntryNotFoundError:
        raise FileNotFoundError(f"it has no {filename}.") from None
    except errors.LocalEntryNotFoundError as error:
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        # The cache notes most files that do not exist. With the weights there, it has all that do.
        cached = functools.partial(file_download.try_to_load_from_cache, name, revision=revision)
        has_weights = any(isinstance(cached(each), str) for each in WEIGHTS_FILES)
        if cached(filename) or has_weights or (status == 404 and filename != "config.json"):
            raise FileNotFoundError(f"it has no {filename}.") from None
        problem = f"is not downloaded yet, and Hugging Face cannot be reached. {WITHOUT_A_NETWORK}"
        if status:  # a mirror gives no more than that
            problem = f"is refused with HTTP status {status}. Check its spelling, or try later."
    except errors.GatedRepoError:
        problem = (
            f"is a gated model. Ask for access at https://huggingface.co/{name}, and then log in "
            "with `hf auth login` or set HF_TOKEN."
        )
    except errors.RepositoryNotFoundError:
        problem = (
            "is not on Hugging Face. Check its spelling. For a private model, log in with "
            "`hf auth login` or set HF_TOKEN."
        )
    except errors.RevisionNotFoundError:
        problem = f"names the revision {revision}, which is no branch, tag or commit of {name}."
    except errors.HFValidationError:
        problem = "must have the form hf://OWNER/MODEL or hf://OWNER/MODEL@REVISION."
    raise UserError(f"--backbone={backbone} {problem}")
