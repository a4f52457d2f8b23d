"""Matching the paths in a table to files."""

import collections
import os
import re
import statistics
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import formats, scan
from mean_teacher_tf.data.labels import class_names
from mean_teacher_tf.data.records import split_in
from mean_teacher_tf.data.tables.label_cells import not_utf8

MAX_FOLDERS_COMPARED = 3
MAX_STRAYS = 2
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts this before a file's name


def locate(
    table: Path, written: Mapping[int, str], also_under: Sequence[Path] = (), unit: str = "line"
) -> dict[int, str]:
    """Absolute paths, for the paths that stand in these lines of a table.

    If most paths lead nowhere, they are matched by name among the images under the table's folder
    and `also_under`. A path without a match stays as it is, and reading it says that it is missing.
    """
    folder = os.path.realpath(table.parent)
    paths = {line: _as_written(folder, cell) for line, cell in written.items()}
    missing = [n for n, path in paths.items() if not os.path.exists(path) or os.path.isdir(path)]
    for line in missing:
        _refuse_garbled(table, line, written[line])
    # Tables that were joined may have several forms of path, and each form is judged alone.
    sizes = collections.Counter(map(_form, written.values()))
    misses = collections.Counter(_form(written[line]) for line in missing)
    missing = [n for n in missing if 2 * misses[_form(written[n])] > sizes[_form(written[n])]]
    if not missing:
        return paths

    index = Index.under([Path(folder), *also_under], without=paths.values())
    found = {line: index.matches(written[line]) for line in missing}
    # A file that agrees in fewer folders than the other rows' files do is a namesake.
    depth = statistics.median_low([depth for fits, depth in found.values() if fits] or [0])
    matched: dict[str, str] = {}
    by_name = {}
    for line, (fits, own_depth) in found.items():
        cell, own_folder = written[line], os.path.dirname(paths[line])
        if own_folder != folder and os.path.isdir(own_folder):  # so it must lie in that folder
            fits = [path for path in fits if path.startswith(own_folder + os.sep)]
        if len(fits) > 1:  # train.csv means train/ or train_images/
            fits = [path for path in fits if _is_named_after(table, path)] or fits
        if not fits or own_depth < min(depth, len(_parts(cell)) - 1):
            continue
        if len(fits) > 1:
            raise _ambiguous(table, f"{unit} {line}", f"{cell} could be {fits[0]} or {fits[1]}")
        if (other := matched.setdefault(fits[0], cell)) != cell:
            raise _ambiguous(table, f"{unit} {line}", f"{fits[0]} could be {other} or {cell}")
        by_name[line] = fits[0]
    if by_name := _without_strays(by_name, index):
        messages.say("Table", f"{table.name}: {len(set(by_name.values())):,} paths matched by name")
    return paths | by_name


def _form(cell: str) -> tuple[bool, ...]:
    is_absolute = bool(re.match(r"[/\\]|\w+:", cell))
    return is_absolute, bool(re.search(r"[/\\]", cell)), formats.has_suffix(cell)


def _is_named_after(table: Path, image: str) -> bool:
    word = re.split(r"[\W_]", table.stem.casefold())[0]
    folders = _parts(os.path.relpath(image, os.path.realpath(table.parent)))[:-1]
    if split := split_in(table.stem):
        return split in map(split_in, folders)
    return any(re.split(r"[\W_]", folder)[0] == word for folder in folders)


def _without_strays(found: dict[int, str], index: Index) -> dict[int, str]:
    """If all but a row or two match in one folder, those rows' matches elsewhere are namesakes.

    That is unless the table names every image in the other folder too.
    """
    folders = collections.Counter(map(os.path.dirname, set(found.values())))
    main, count = max(folders.items(), key=lambda item: item[1], default=("", 0))
    if not 0 < folders.total() - count <= min(MAX_STRAYS, count // 4):
        return found
    sizes = collections.Counter(map(os.path.dirname, index.paths))
    kept = {folder for folder in folders if folder == main or folders[folder] == sizes[folder]}
    return {line: path for line, path in found.items() if os.path.dirname(path) in kept}


def _ambiguous(table: Path, place: str, choice: str) -> UserError:
    advice = "Write paths from the table's folder, or move the table into its images' folder."
    return UserError(f"{table}, {place}: {choice}. {advice}")


def _as_written(folder: str, cell: str) -> str:
    """With either kind of slash, and in either Unicode form."""
    slashed = cell.replace("\\", "/")
    forms = cell, slashed, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))
    paths = [os.path.normpath(os.path.join(folder, each)) for each in dict.fromkeys(forms)]
    return next(filter(os.path.exists, paths), os.path.normpath(os.path.join(folder, slashed)))


def _refuse_garbled(table: Path, line: int, written: str) -> None:
    if re.search(r"[\udc80-\udcff]", written):
        raise not_utf8(table)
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


class Index:
    """Files by their names."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths, self.files = list(paths), collections.defaultdict(list)
        for path in self.paths:
            for key in _keys(_parts(path)):
                self.files[key].append(path)

    @classmethod
    def under(cls, roots: Iterable[Path], without: Iterable[str] = ()) -> Index:
        found = (scan.walk(root, [], strict=False) for root in roots)
        by_real_path = {os.path.realpath(path): path for some in found for path in some}
        taken = set(map(os.path.realpath, without))
        return cls(path for real, path in by_real_path.items() if real not in taken)

    def matches(self, written: str) -> tuple[list[str], int]:
        """The files that fit best, by name or else by stem, and in how many folders they agree."""
        from_address = unquote(re.sub(r"\?.*", "", re.sub(r".*\?d=", "", written)))
        for *above, name in (_parts(written), _parts(from_address)):
            for key in _keys([*above, name]) + _keys([*above, _UPLOAD_PREFIX.sub("", name)]):
                if key in self.files:
                    return self.files[key], len(key) - 2
        return [], 0
