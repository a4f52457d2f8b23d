"""Reading some of the tensors in a .safetensors file, so that the others need no download."""

import json
import math
from contextlib import closing
from typing import BinaryIO

import ml_dtypes
import numpy as np

from mean_teacher_tf.base import formatting, messages
from mean_teacher_tf.base.archives import Arrays

_TYPES = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
MAX_HEADER_BYTES = 10**8
BLOCK_BYTES = 50 * 10**6  # for a remote file, each is one request


def read(file: BinaryIO, prefix: str, download_of: str = "") -> Arrays:
    """Those whose names start with `prefix`, as float32 and named without it."""
    if (length := int.from_bytes(file.read(8), "little")) > MAX_HEADER_BYTES:
        raise ValueError("its weights are not a safetensors file.")
    header = json.loads(file.read(length))
    names = [name for name in header if name.startswith(prefix)]
    if not names:
        raise ValueError(f"its weights have no {prefix.rstrip('.')}.")
    offsets = [offset for name in names for offset in header[name]["data_offsets"]]
    first, total = min(offsets), max(offsets) - min(offsets)
    if download_of:
        messages.say("Backbone", f"{download_of}: {formatting.megabytes(total)} to download, once")
    file.seek(8 + length + first)
    contents, topic = bytearray(), "Download" if download_of else "Weights"
    with closing(messages.Progress(topic, math.ceil(total / 10**6), "MB")) as progress:
        while len(contents) < total:
            if not (block := file.read(min(BLOCK_BYTES, total - len(contents)))):
                raise ValueError("its weights are cut short.")
            contents += block
            progress.advance(math.ceil(len(block) / 10**6))

    def tensor(entry: dict) -> np.ndarray:
        start, count = entry["data_offsets"][0] - first, math.prod(entry["shape"])
        values = np.frombuffer(contents, _TYPES[entry["dtype"]], count, start)
        return values.reshape(entry["shape"]).astype(np.float32, copy=False)

    return {name.removeprefix(prefix): tensor(header[name]) for name in names}
