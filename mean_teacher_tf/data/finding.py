"""From the paths that a table gives to the files that they mean."""

import collections
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import folders, formats, tables
from mean_teacher_tf.data.classes import folded
from mean_teacher_tf.data.tables import Entry

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts this before a file's name


def located(
    table: Path, rows: Sequence[tuple[int, Entry]], also_under: Sequence[Path] = ()
) -> list[Entry]:
    """The rows with absolute paths.

    A path that leads nowhere is matched by name among the images under the table's folder and
    `also_under`. If none fits, it stays as it is, and reading it says that it is missing.
    """
    folder = os.path.realpath(table.parent)
    paths = [_as_written(folder, entry.path) for _, entry in rows]
    lost = [i for i, path in enumerate(paths) if not os.path.exists(path) or os.path.isdir(path)]
    if lost:
        found = (folders.walk(root, [], strict=False) for root in (Path(folder), *also_under))
        index = _Index(path for some in found for path in some)
        # A file that another row names exactly is not the one that a lost path means.
        taken = set(map(os.path.realpath, paths))
        matched = 0
        for i in lost:
            line, written = rows[i][0], rows[i][1].path
            fits = [path for path in index.fitting(written) if os.path.realpath(path) not in taken]
            if len(fits) > 1:
                raise UserError(
                    f"{table}, line {line}: {written} could be {fits[0]} or {fits[1]}. "
                    "Write its path from the table's folder."
                )
            if fits:
                paths[i], matched = fits[0], matched + 1
            else:
                _refuse_garbled(table, line, written)
        if matched:
            messages.say("Table", f"{table.name}: {matched:,} paths are matched by file name")
    return [entry._replace(path=path) for (_, entry), path in zip(rows, paths, strict=True)]


def _as_written(folder: str, cell: str) -> str:
    path = os.path.normpath(os.path.join(folder, cell))
    if "\\" in cell and not os.path.exists(path):
        return os.path.normpath(os.path.join(folder, cell.replace("\\", "/")))
    return path


def _refuse_garbled(table: Path, line: int, written: str) -> None:
    if re.search(r"[\udc80-\udcff]", written):
        raise tables.not_utf8(table)
    if re.search(r"[\n\r]", written):
        raise UserError(
            f"{table}, line {line}: a cell holds a line break, or a quotation mark is not closed."
        )


def _parts(path: str) -> list[str]:
    """The folders and the name, as loosely as they are compared."""
    return [folded(part).replace(" ", "_") for part in re.split(r"[/\\]+", path)]


def _without_suffix(name: str) -> str:
    return os.path.splitext(name)[0] if formats.has_suffix(name) else name


class _Index:
    """Files by their names."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.by_name = collections.defaultdict(list)
        self.by_stem = collections.defaultdict(list)
        for path in {os.path.realpath(path): path for path in paths}.values():
            name = _parts(path)[-1]
            self.by_name[name].append(path)
            self.by_stem[_without_suffix(name)].append(path)

    def fitting(self, written: str) -> list[str]:
        """The files that fit best: by whole name or else by stem, and then by their folders."""
        from_address = unquote(re.sub(r"\?.*", "", re.sub(r".*\?d=", "", written)))
        for parts in (_parts(written), _parts(from_address)):
            for name in (parts[-1], _UPLOAD_PREFIX.sub("", parts[-1])):
                if fits := self.by_name.get(name) or self.by_stem.get(_without_suffix(name)):
                    shared = [_shared_folders(parts, _parts(path)) for path in fits]
                    most = max(shared)
                    return [path for path, count in zip(fits, shared, strict=True) if count == most]
        return []


def _shared_folders(first: list[str], second: list[str]) -> int:
    """How many folders are the same, counted from the file upwards."""
    pairs = list(zip(first[-2::-1], second[-2::-1], strict=False))
    return next((i for i, (one, other) in enumerate(pairs) if one != other), len(pairs))
