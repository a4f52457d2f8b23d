"""The images that the page may show, each under an id that reveals no path."""

import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.data.tables import label_cells

_real_folder = functools.lru_cache(maxsize=4096)(os.path.realpath)


def _place(path: str) -> tuple[str, str]:
    folder, name = os.path.split(path)
    return str(_real_folder(folder)), name


class Images:
    def __init__(self, source: Path, paths: Sequence[str]) -> None:
        self.source = source
        self._root = f"{source if source.is_dir() else source.parent}{os.sep}"
        self.path_of: dict[str, str] = {}
        self._ids: dict[str, str] = {}
        self.readable: dict[str, bool] = {}  # as far as that is known
        # In the order of their hashes, the first images are a random sample at every start.
        self.shuffled = sorted(set(paths), key=self.id_of)

    def id_of(self, path: str) -> str:
        """An image can be asked for only once it has been given an id here."""
        if path not in self._ids:
            image_id = hex_digest(os.fsencode(path.removeprefix(self._root)))
            self.path_of[image_id], self._ids[path] = path, image_id
        return self._ids[path]

    @property
    def folders(self) -> list[Path]:
        """Where else to look for an image that the table names."""
        return [self.source] if self.source.is_dir() else []

    def as_listed(self, path: str) -> str:
        """The same file's path in the listing, where a linked folder gives it two."""
        return path if path in self._ids else self._by_place.get(_place(path), path)

    @functools.cached_property
    def _by_place(self) -> dict[tuple[str, str], str]:
        return {_place(path): path for path in self.shuffled}

    def allow(self, paths: Iterable[str]) -> None:
        for path in paths:
            self.id_of(path)

    def opens(self, path: str) -> bool:
        """Unless it has been decoded already, only its header is read."""
        if path not in self.readable:
            try:
                self.readable[path] = bool(decode.upright_size(path))
            except decode.Unreadable:
                self.readable[path] = False
        return self.readable[path]

    def name_of(self, path: str) -> str:
        return path.removeprefix(self._root).encode(errors="replace").decode()

    @functools.cached_property
    def by_folder(self) -> dict[str, str]:
        """The label that each image would have if the source were a folder of class folders."""
        parts = {path: self.name_of(path).partition(os.sep) for path in self.shuffled}
        labels = {
            path: folder
            for path, (folder, _, rest) in parts.items()
            if rest and folder.strip() and folder.casefold() not in label_cells.NO_LABEL
        }
        return labels if self.source.is_dir() and len(set(labels.values())) > 1 else {}
