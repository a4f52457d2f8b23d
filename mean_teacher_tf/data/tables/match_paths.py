"""Matching the paths in a table to files."""

import collections
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import formats, scan
from mean_teacher_tf.data.labels import class_names
from mean_teacher_tf.data.tables import columns

MAX_FOLDERS_COMPARED = 3
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts this before a file's name


def locate(
    table: Path, rows: Sequence[tuple[int, str]], also_under: Sequence[Path] = ()
) -> list[str]:
    """Absolute paths for `Table.paths`.

    A path that leads nowhere is matched by name among the images under the table's folder and
    `also_under`. If none fits, it stays as it is, and reading it says that it is missing.
    """
    folder = os.path.realpath(table.parent)
    paths = [_as_written(folder, written) for _, written in rows]
    missing = [i for i, path in enumerate(paths) if not os.path.exists(path) or os.path.isdir(path)]
    if missing:
        # A file that another row names exactly cannot be the match for a missing path.
        found = (scan.walk(root, [], strict=False) for root in (Path(folder), *also_under))
        by_real_path = {os.path.realpath(path): path for some in found for path in some}
        taken = set(map(os.path.realpath, paths))
        index = _Index(path for real, path in by_real_path.items() if real not in taken)
        written_as: dict[str, str] = {}
        for i in missing:
            line, written = rows[i]
            fits, own_folder = index.fitting(written), os.path.dirname(paths[i])
            if own_folder != folder and os.path.isdir(own_folder):  # so it must lie in that folder
                fits = [path for path in fits if path.startswith(own_folder + os.sep)]
            if not fits:
                _refuse_garbled(table, line, written)
            elif len(fits) > 1:
                raise _ambiguous(table, line, f"{written} could be {fits[0]} or {fits[1]}")
            elif (other := written_as.setdefault(fits[0], written)) != written:
                raise _ambiguous(table, line, f"{fits[0]} could be {other} or {written}")
            else:
                paths[i] = fits[0]
        if written_as:
            messages.say("Table", f"{table.name}: {len(written_as):,} paths are matched by name")
    return paths


def _ambiguous(table: Path, line: int, uncertainty: str) -> UserError:
    return UserError(f"{table}, line {line}: {uncertainty}. Write paths from the table's folder.")


def _as_written(folder: str, cell: str) -> str:
    """With either kind of slash, and in either Unicode form."""
    slashed = cell.replace("\\", "/")
    forms = cell, slashed, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))
    paths = [os.path.normpath(os.path.join(folder, each)) for each in dict.fromkeys(forms)]
    return next(filter(os.path.exists, paths), os.path.normpath(os.path.join(folder, slashed)))


def _refuse_garbled(table: Path, line: int, written: str) -> None:
    if re.search(r"[\udc80-\udcff]", written):
        raise columns.not_utf8(table)
    if re.search(r"[\n\r]", written):
        raise UserError(
            f"{table}, line {line}: a cell holds a line break, or a quotation mark is not closed."
        )


def _parts(path: str) -> list[str]:
    """The folders and the name, without case and with underscores for spaces."""
    return [class_names.folded(part).replace(" ", "_") for part in re.split(r"[/\\]+", path)]


def _stem(name: str) -> str:
    """A spreadsheet drops the zeros before a number, so those are dropped here too."""
    return class_names.key(os.path.splitext(name)[0] if formats.has_suffix(name) else name)


def _keys(parts: list[str]) -> list[tuple[str, ...]]:
    """A path's name with ever fewer of its folders, and then its stem likewise."""
    *above, name = parts[-1 - MAX_FOLDERS_COMPARED :]
    starts = range(len(above) + 1)
    by_name = [("name", *above[start:], name) for start in starts]
    return by_name + [("stem", *above[start:], _stem(name)) for start in starts]


class _Index:
    """Files by their names."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.files = collections.defaultdict(list)
        for path in paths:
            for key in _keys(_parts(path)):
                self.files[key].append(path)

    def fitting(self, written: str) -> list[str]:
        """The files that fit best: by whole name or else by stem, and then by their folders."""
        from_address = unquote(re.sub(r"\?.*", "", re.sub(r".*\?d=", "", written)))
        for *above, name in (_parts(written), _parts(from_address)):
            for key in _keys([*above, name]) + _keys([*above, _UPLOAD_PREFIX.sub("", name)]):
                if key in self.files:
                    return self.files[key]
        return []
