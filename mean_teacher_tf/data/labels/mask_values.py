"""Deciding what the values in a set's masks mean: which are classes, and which are ignored."""

import collections
import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels import class_names
from mean_teacher_tf.data.labels.mask_encoding import IGNORED, MaskEncoding, is_grey
from mean_teacher_tf.data.labels.mask_files import BLUR_ADVICE, GREY, MaskSummary

MAX_UNNAMED_CLASSES = 64  # more values than this are classes only if classes.txt names them
MAX_SPARSE_INDEX = 36  # a few masks may show only some of a set's class indices
MAX_VALUES_SHOWN = 12
_VALUE = r"#[0-9a-fA-F]{6}|\d+[ ,\t]+\d+[ ,\t]+\d+|\d+|transparent"
Files = dict[int, list[str]]  # for each value, the paths of the masks that have it


def infer(
    summaries: Mapping[str, MaskSummary], names_file: Path | None, ignore: str
) -> tuple[MaskEncoding, tuple[str, ...]]:
    """The encoding of these masks, and the class names. `ignore` is that flag's text."""
    blank = _encoding_without_classes(list(summaries.values()))
    masks_with: Files = collections.defaultdict(list)
    solid_in: Files = collections.defaultdict(list)
    for path, summary in summaries.items():
        for index in summary.indices:
            value = blank.value_of(index, int(summary.colours[index]), summary.has_palette)
            masks_with[value].append(path)
            solid_in[value] += [path] if summary.is_solid[index] else []
    lines = _lines_of(names_file) if names_file else []
    are_indices = blank.kind != "colour" and _are_indices(sorted(masks_with), len(lines))

    ignored = {255} & masks_with.keys() if are_indices and ignore != "none" else set()
    if ignore not in ("auto", "none"):
        ignored.add(blank.parse_value(ignore))
        if not ignored <= masks_with.keys():
            raise UserError(f"--ignore={ignore}: no mask has that value.")
    found = sorted(masks_with.keys() - ignored)
    if len(found) > len(lines):
        thin = [value for value in found if not solid_in[value]]
        _check_for_blur(summaries, thin, found, are_indices)

    named = {value: blank.value_text(value) for value in found}
    if names_file:
        named = _named(names_file, lines, found, blank, are_indices)
        ignored -= named.keys() if ignore == "auto" else set()
        named = {value: name for value, name in named.items() if value not in ignored}
        if unnamed := [value for value in found if value not in named]:
            value = unnamed[0]
            raise UserError(
                f"The mask {masks_with[value][0]} has the value {blank.value_text(value)}, which "
                f"{names_file} does not name. Add it there, or give it as --ignore."
            )
    if ignore == "auto" and ignored:
        _check_255_is_no_class(masks_with, solid_in)
    if not 2 <= len(named) < IGNORED:
        fault = "are blank" if len(named) < 2 else f"have more than {IGNORED - 1} classes"
        raise UserError(f"The masks, such as {next(iter(summaries))}, {fault}.")
    encoding = dataclasses.replace(blank, values=list(named), ignored=sorted(ignored))
    _say(encoding, named, ignore)
    return encoding, tuple(named.values())


def _say(encoding: MaskEncoding, named: Mapping[int, str], ignore: str) -> None:
    kind = {"grey": "values", "palette": "palette indices", "colour": "colours"}[encoding.kind]
    words = [(encoding.value_text(value), name) for value, name in named.items()]
    listed = [value if value == name else f"{value} ({name})" for value, name in words]
    if len(listed) > MAX_VALUES_SHOWN:
        listed[MAX_VALUES_SHOWN - 2 : -1] = ["..."]
    ignored = " and ".join(map(encoding.value_text, encoding.ignored)) or "no value"
    advice = "; --ignore overrules that" if ignore == "auto" else ""
    messages.say(
        "Masks", f"the {kind} {', '.join(listed)} are classes; {ignored} is ignored{advice}"
    )


def _encoding_without_classes(summaries: Sequence[MaskSummary]) -> MaskEncoding:
    """An encoding that has no classes yet. Palettes that disagree are read by their colours."""
    used = {(each.has_palette, i, int(each.colours[i])) for each in summaries for i in each.indices}
    entries = {(index, colour) for has_palette, index, colour in used if has_palette}
    palette = dict(entries)
    others = {colour for has_palette, _, colour in used if not has_palette}
    are_all_grey = all(is_grey(colour) for *_, colour in used)
    look_alike = are_all_grey and bool(others) and others <= set(palette.values())
    fit = all(
        c in palette.values() or c in range(0, MAX_UNNAMED_CLASSES * GREY, GREY) for c in others
    )
    if entries and len(palette) == len(entries) and fit and not look_alike:
        return MaskEncoding("palette", (), (), [palette.get(i, i * GREY) for i in range(256)])
    return MaskEncoding("grey" if are_all_grey else "colour", ())


def _are_indices(values: Sequence[int], names: int) -> bool:
    """0, 1, 2 and 255 are class indices. 0 and 255 are not, nor are 0, 128 and 255."""
    others = [value for value in values if value != 255]
    if len(others) < 2 and names <= len(values):
        return False
    return max(others, default=0) <= max(MAX_SPARSE_INDEX, names, len(others))


def _check_255_is_no_class(masks_with: Files, solid_in: Files) -> None:
    """If 255 occurs only together with 0, it is most likely the object of a 0/255 mask."""
    with_objects = {path for value in solid_in.keys() - {0, 255} for path in solid_in[value]}
    if not with_objects & set(masks_with[255]):
        others = [paths[0] for value, paths in masks_with.items() if value not in (0, 255)]
        reason = f"{others[0]} has class indices" if others else "classes.txt names more classes"
        raise UserError(
            f"{masks_with[255][0]} seems to mark its object with 255, while {reason}. Save all the "
            "masks alike. If 255 does mean pixels to ignore, give --ignore=255."
        )


def _check_for_blur(
    summaries: Mapping[str, MaskSummary],
    thin: Sequence[int],
    found: Sequence[int],
    are_indices: bool,
) -> None:
    """Refuse blurred masks. Their extra values are `thin`: they never fill 3x3 pixels."""
    path = max(summaries, key=lambda each: len(summaries[each].indices))
    if len(found) > MAX_UNNAMED_CLASSES or len(thin) > (2 if are_indices else 1):
        raise UserError(
            f"The masks have {len(found)} values, and {path} has {len(summaries[path].indices)}. "
            f"{BLUR_ADVICE} If they are all classes, name them in classes.txt."
        )
    if thin and len(found) > 2:
        messages.warn(
            f"Some values only ever make thin lines, in masks such as {path}. They are treated as "
            "classes. If they come from resizing, resize masks by nearest neighbour."
        )


def _lines_of(file: Path) -> list[str]:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError:
        raise UserError(f"{file} is not UTF-8 text. Save it as that.") from None
    return [line.strip() for line in lines if line.strip() not in ("", "__ignore__")]  # labelme's


def _named(
    file: Path, lines: Sequence[str], found: Sequence[int], blank: MaskEncoding, are_indices: bool
) -> dict[int, str]:
    """Class names by value, from lines such as "road" or "128,64,128 road"."""
    stated = [re.fullmatch(rf"({_VALUE})[\s:,;=]+(.+)", line) for line in lines]
    if lines and all(stated):
        pairs = [(blank.parse_value(each[1]), each[2]) for each in stated if each]
    elif blank.kind == "colour":
        raise UserError(f"{file} must give each class's colour, as in: 128,64,128 road")
    elif are_indices and not any(stated):
        counts_from_one = found[0] > 0 and found[-1] == len(lines)
        pairs = list(enumerate(lines, int(counts_from_one)))
    elif len(lines) == len(found) and not any(stated):
        pairs = list(zip(found, lines, strict=True))
    else:
        raise UserError(
            f"{file} must name each of the masks' {len(found)} values in order, or else start "
            "every line with its value, as in: 128 cytoplasm"
        )
    if not len(dict(pairs)) == len({class_names.key(name) for _, name in pairs}) == len(pairs):
        raise UserError(f"{file} has a name or a value twice.")
    if blank.kind != "colour" and max(dict(pairs), default=0) > 255:
        raise UserError(f"{file} gives a colour that no mask has. Give values up to 255 instead.")
    return dict(pairs)
