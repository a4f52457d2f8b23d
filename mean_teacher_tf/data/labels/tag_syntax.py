"""How a table's cell lists tags, such as "sea;sun" or ["sea", "sun"]."""

import contextlib
import json
import re
from collections.abc import Collection, Iterable

from mean_teacher_tf.data.labels import class_names

NONE = "none"  # a cell for an image without any tag, since an empty one means unlabelled
NO_TAG = ("", NONE, "no finding", "no findings", "unlabeled", "unlabelled")
SEPARATOR = re.compile(r"[,;|]")


def as_list(cell: str) -> list[str] | None:
    """The names in a cell such as ["sea", "sun"], as Label Studio and data frames write them."""
    found = re.fullmatch(r'\{"choices": ?\[(.*)\]\}|\[(.*)\]|\(([\'"].*)\)', cell)
    if not found:
        return None
    inside = "".join(filter(None, found.groups()))
    with contextlib.suppress(ValueError):
        return list(map(str, json.loads(f"[{inside}]")))
    quoted = [single or double for single, double in re.findall(r"'([^']*)'|\"([^\"]*)\"", inside)]
    return quoted or inside.split(",")


def split(cell: str, at_spaces: bool = False) -> tuple[str, ...]:
    """The tags that a cell lists."""
    parts = as_list(cell)
    if parts is None:
        parts = cell.split() if at_spaces else SEPARATOR.split(cell)
    return tuple(part.strip() for part in parts if " ".join(part.casefold().split()) not in NO_TAG)


def text(names: Iterable[str]) -> str:
    """The cell for these tags."""
    ordered = class_names.names(names)
    if len(ordered) == 1 and " " in ordered[0]:
        return f"{ordered[0]};"  # so that "sea lion" is not read as two tags
    return ";".join(ordered) or NONE


def _combinations(cells: Iterable[str], at_spaces: bool) -> set[frozenset[str]]:
    tags_by_cell = (split(cell, at_spaces) for cell in cells)
    return {frozenset(map(class_names.key, tags)) for tags in tags_by_cell if tags}


def _has_subset(combinations: set[frozenset[str]]) -> bool:
    """Such as "cat" beside "cat,sea"."""
    return any(each - {name} in combinations for each in combinations for name in each)


def are_lists(cells: Collection[str]) -> bool:
    """Whether these cells can only be lists. "apple, rotten" beside "apple" may be two classes."""
    lists = [cell for cell in cells if len(split(cell)) > 1]
    if all(part.isdecimal() for cell in lists for part in split(cell)):
        return False  # such as 1,5 with a decimal comma, or the range [0, 10]
    if any(as_list(cell) is not None for cell in lists):
        return True
    combinations = _combinations(cells, at_spaces=False)
    if any(";" in cell or "|" in cell for cell in lists):
        return _has_subset(combinations)
    alone = frozenset().union(*(each for each in combinations if len(each) == 1))
    return any(len(each) > 1 and each <= alone for each in combinations)


def are_spaced(cells: Collection[str], known: Collection[str] = ()) -> bool:
    """Whether spaces separate tags. Ordinary names have spaces too, but make few combinations.

    `known` are the tags of a run, or of another table.
    """
    if any(SEPARATOR.search(cell) for cell in cells) or any(" " in name for name in known):
        return False
    if all(re.fullmatch(r"[\d ]*", cell) for cell in cells):
        return True
    combinations, keys = _combinations(cells, at_spaces=True), set(map(class_names.key, known))
    if any(len(each) > 1 and each <= keys for each in combinations):
        return True
    words = frozenset().union(*combinations)
    return _has_subset(combinations) and len(combinations) > len(words)
