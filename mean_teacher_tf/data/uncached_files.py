"""Users' files as Examples, from their listing alone. No file is opened until it is needed."""

import os
from collections.abc import Mapping, Sequence

import numpy as np

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import digest
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.images import originals
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.records import Record


def read(
    sources: Mapping[str, Sequence[Record]], store: LabelStore, preprocessing: Preprocessing
) -> dict[str, Examples]:
    """A file that is listed twice, in any of the sources, has one digest."""
    paths = {role: np.array([each.path for each in some], object) for role, some in sources.items()}
    identities = np.concatenate([_identities(role, some) for role, some in paths.items()])
    _, first, which = np.unique(identities[:, 1], return_index=True, return_inverse=True)
    ends = np.cumsum([len(some) for some in paths.values()])
    parts = {}
    for role, digests in zip(paths, np.split(identities[first[which], 0], ends[:-1]), strict=True):
        stored = originals.of_files(paths[role], preprocessing)
        images, labels = originals.preprocessed(stored, preprocessing), store.ids(sources[role])
        examples = Examples.of(images, labels, digests, paths[role], store, originals=stored)
        parts[role] = examples.take(np.argsort(digests, kind="stable"))
    return parts


def _identities(role: str, paths: np.ndarray) -> np.ndarray:
    """Two hashes for each file.

    The first is of its relative path and size, so it survives moving the data set. The second is
    of its inode, so it is the same by whichever path the file is reached.
    """
    folder = os.path.commonpath([os.path.dirname(path) for path in (min(paths), max(paths))])

    def identify(path: str) -> tuple[int, int]:
        try:
            stat = os.stat(path)
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}.") from None
        lasting = f"{role} {stat.st_size} {path.removeprefix(folder)}"
        on_disk = f"{stat.st_dev} {stat.st_ino or path} {os.path.basename(path)}"
        return digest(os.fsencode(lasting)), digest(os.fsencode(on_disk))

    return np.fromiter(map(identify, paths), np.dtype((np.uint64, 2)), len(paths))
