"""Which of a table's columns hold the labels, the split and the groups."""

import collections
import re
from collections.abc import Sequence

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels import class_names
from mean_teacher_tf.data.records import split_in, split_named
from mean_teacher_tf.data.tables.header import PATH_NAMES, key
from mean_teacher_tf.data.tables.label_cells import BOOLEANS, MINUS_ONE
from mean_teacher_tf.data.tables.table import Table
from mean_teacher_tf.data.tables.table_io import MAYBE_MISSING
from mean_teacher_tf.data.tables.workbook import UNCOMPUTED

# These are matched against headers without case or punctuation.
_LABEL = re.compile(r".*(labels?|class(es)?|tags?|diagnosis|targets?)(name|id|idx|index)?|choice")
_MAYBE_LABEL = re.compile(
    r"(category|species|breed|disease|grade|level|defect|kind|dx|type)(name|id)?"
)
_NEVER_LABEL = re.compile(
    r"number|guess|confidence|problem|unfamiliar|notes?|comments?|remarks?|width|height|date|url"
    r"|annotationid|annotator|createdat|updatedat|leadtime|unnamed\d*|index"
)
_BOOKKEEPING = re.compile(
    r"|picked|skipped|revision|unknowntags|labelconfirmed|k?fold(id|s)?|split|subset|set|partition"
)
_SPLIT = re.compile(r"(data|traintest)?(split|subset|partition)")
_MAYBE_SPLIT = re.compile(r"set|phase|usage|stage|mode|part")
_IS_IN_SPLIT = re.compile(r"(?:is)?(train|val|test)(ing|id|idation)?(set|image|img)?")
# The first of these that a table has is used.
_GROUPS: tuple[str, ...] = ("patient", "subject", "study", "session", "video", "lesion")
_GROUPS += ("participant", "case(?=.)", "group(?=.)")
_NUMBERED_SPLITS = {"0": "train", "1": "validation", "2": "test"}


def labels(table: Table, prefer_tags: bool = False) -> list[int]:
    """The column of labels, or the columns of a table that has one for each class or tag."""
    if chosen := table.chosen("label_column"):
        return chosen
    if (named := table.column(["tags", "label"] if prefer_tags else ["label"])) is not None:
        return [named]
    taken = table.path_column, *_split_candidates(table), *(table.chosen("group_column") or ())
    names = {i: key(name) for i, name in enumerate(table.header) if i not in taken}
    names = {i: name for i, name in names.items() if not _BOOKKEEPING.fullmatch(name)}
    values = {i: {row[i].strip().casefold() for _, row in table.body} for i in names}
    marks = [i for i in names if _holds_marks(values[i]) and not _LABEL.fullmatch(names[i])]
    if sum(values[i] <= {*BOOLEANS, *MINUS_ONE} for i in marks) < 2:
        marks = []
    rest = [i for i in names if i not in marks and not _NEVER_LABEL.fullmatch(names[i])]
    found = [i for i in rest if _LABEL.fullmatch(names[i]) or _MAYBE_LABEL.fullmatch(names[i])]
    if not (marks or any(_LABEL.fullmatch(names[i]) for i in found)):
        plausible = [i for i in rest if _could_be_classes(table, names[i], values[i])]
        found = sorted({*found, *plausible}) or [i for i in rest if not _is_ids(table, values[i])]
    readings = [[i] for i in _without_encodings(table, found)] + ([marks] if marks else [])
    if len(readings) > 1:
        raise table.ask("the labels", list(map(table.quoted, readings[:10])), "label_column")
    return readings[0] if readings else []


def is_label_name(header: str) -> bool:
    return bool(_LABEL.fullmatch(key(header)) or _MAYBE_LABEL.fullmatch(key(header)))


def may_have_labels(table: Table) -> bool:
    try:
        return table.column(["confidence"]) is None and bool(labels(table))  # not `predict`'s
    except UserError:  # it has several such columns
        return True


def _holds_marks(values: set[str]) -> bool:
    """Whether they are 1s and 0s. A typo among them is reported when its row is read."""
    marks = values & {*BOOLEANS, *MINUS_ONE} - {""}
    marks |= {each for each in values if re.fullmatch(r"[-\u2212]?[01]([.,]0*)?(e[+-]?0+)?", each)}
    others = values - marks - {""}
    return len(marks) > len(others) and not any(re.fullmatch(r"[\d.]+", each) for each in others)


def _is_ids(table: Table, values: set[str]) -> bool:
    return len(values) == len(table.body) >= 4 and "" not in values


def _could_be_classes(table: Table, name: str, values: set[str]) -> bool:
    is_known = name in PATH_NAMES or _group_rank(name) is not None
    is_constant = len(values) == 1 or all(each.startswith(UNCOMPUTED) for each in values)
    return not (is_known or is_constant or _is_ids(table, values))


def _without_encodings(table: Table, columns: list[int]) -> list[int]:
    """Of class_id and class_name, which say the same, only the names are kept."""
    if len(columns) != 2:
        return columns
    pairs = {tuple(row[i].strip() for i in columns) for _, row in table.body}
    is_one_to_one = all(len(set(side)) == len(pairs) for side in zip(*pairs, strict=True))
    named = [i for i in columns if not any(row[i].strip().isdecimal() for _, row in table.body)]
    return named if is_one_to_one and len(named) == 1 and len(pairs) < len(table.body) else columns


def say_which_labels(table: Table, columns: Sequence[int]) -> None:
    if len(columns) > 1:
        messages.say("Table", f"{table.file.name}: the classes are {table.quoted(columns)}")
    elif len(table.header) > 2 or key(table.header[columns[0]]) not in ("label", "tags"):
        messages.say("Table", f"{table.file.name}: the labels are in {table.quoted(columns)}")


def _split_candidates(table: Table) -> list[int]:
    """By their headers, or because they mostly hold the names of splits."""
    if chosen := table.chosen("split_column"):
        return chosen

    def is_split(column: int, name: str) -> bool:
        cells = collections.Counter(row[column].strip().casefold() for _, row in table.body)
        if flag := _IS_IN_SPLIT.fullmatch(name):
            # A tag may be called train, and a quality check valid. A split has most rows in train.
            is_in_most = (
                2 * sum(n for cell, n in cells.items() if BOOLEANS.get(cell)) > cells.total()
            )
            is_likely = len(table.header) > 2 and is_in_most == (flag[1] == "train")
            return name.startswith("is") or (is_likely and cells.keys() <= BOOLEANS.keys())
        splits = set(map(split_named, cells)) - {None}
        is_most = (
            2 * sum(n for cell, n in cells.items() if split_named(cell) or not cell)
            >= cells.total()
        )
        is_enough = len(splits) > (0 if _MAYBE_SPLIT.fullmatch(name) else 1)
        return bool(
            _SPLIT.fullmatch(name) or (is_most and is_enough and not _LABEL.fullmatch(name))
        )

    return [i for i, name in enumerate(table.header) if is_split(i, key(name))]


def splits(table: Table) -> list[str]:
    """Each row's split, which is empty where the table gives none."""
    chosen = table.chosen("split_column")
    columns = _split_candidates(table) if chosen is None else chosen
    readings = {column: _split_values(table, column, bool(chosen)) for column in columns}
    if len(set(map(tuple, readings.values()))) > 1:
        raise table.ask("the split", [table.quoted([i]) for i in columns], "split_column")
    if not readings:
        return [""] * len(table.body)
    found = readings[columns[0]]
    sizes = ", ".join(f"{found.count(name):,} {name}" for name in dict.fromkeys(found) if name)
    messages.say("Table", f"{table.file.name}: {table.quoted(columns[:1])} splits it: {sizes}")
    return found


def _split_values(table: Table, column: int, is_chosen: bool) -> list[str]:
    meaning = dict.fromkeys(table.cells(column), "")
    flag = _IS_IN_SPLIT.fullmatch(key(table.header[column]))
    has_zeros = any(BOOLEANS.get(cell.casefold()) is False for cell in meaning)
    for cell in meaning if flag and not has_zeros else filter(None, meaning):
        if flag and cell.casefold() in BOOLEANS:
            is_in = BOOLEANS[cell.casefold()]
            other = "test" if flag[1] == "train" else "train"
            meaning[cell] = (split_named(flag[1]) or "") if is_in else other
        elif split := split_in(cell):
            meaning[cell] = split
        elif is_chosen and class_names.key(cell) in _NUMBERED_SPLITS:
            meaning[cell] = _NUMBERED_SPLITS[class_names.key(cell)]
        else:
            numbers = f" If 0, 1 and 2 mean those, give --split_column={table.name(column)}."
            raise UserError(
                f"{table.file}: {cell!r} under {table.name(column)} is not train, val or test."
                f"{numbers if cell.isdecimal() else ''} To use all rows, give --split_column=none."
            )
    return [meaning[cell] for cell in table.cells(column)]


def _group_rank(name: str) -> int | None:
    patterns = (rf"{word}(u?id|no|nr|num|number|name|code|instanceuid)?" for word in _GROUPS)
    return next((i for i, each in enumerate(patterns) if re.fullmatch(each, name)), None)


def _could_be_groups(cells: list[str]) -> bool:
    values = set(map(str.casefold, cells))
    return len(values) > 1 and not values <= BOOLEANS.keys()


def groups(table: Table, label_columns: Sequence[int]) -> list[str]:
    """Each row's group, which is empty where the table gives none."""
    columns = table.chosen("group_column")
    if columns is None:
        ranks = {i: _group_rank(key(name)) for i, name in enumerate(table.header)}
        taken = table.path_column, *label_columns
        ranked = sorted((rank, i) for i, rank in ranks.items() if rank is not None)
        columns = [i for _, i in ranked if i not in taken and _could_be_groups(table.cells(i))]
    if not columns:
        return [""] * len(table.body)
    keys = (class_names.key(cell) for cell in table.cells(columns[0]))
    found = ["" if each in (*MAYBE_MISSING, "none", "unknown") else each for each in keys]
    count = f"{table.quoted(columns[:1])} gives {len(set(found) - {''}):,} groups"
    messages.say("Table", f"{table.file.name}: {count}; --group_column=none turns that off")
    return found
