"""Named arrays in one .npz file, written atomically and checked when read."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mean_teacher_tf.base import atomic

Arrays = dict[str, np.ndarray]


class Unreadable(Exception):
    """The file is missing or damaged. The message says how."""


def save(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with atomic.writing(path) as partial:
        np.savez(partial, allow_pickle=False, **arrays)


def load(path: Path) -> Arrays:
    try:
        with open(path, "rb") as stream, np.load(stream) as archive:
            return dict(archive)  # the zip format checks each array's CRC
    except MemoryError, PermissionError:
        raise
    except Exception as error:  # damage can make the zip and npy readers raise anything
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from error
