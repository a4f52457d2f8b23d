"""Deciding what the values in a set's masks mean: which are classes, and which are ignored."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels import mask_checks, names_file
from mean_teacher_tf.data.labels.mask_checks import MAX_UNNAMED_CLASSES
from mean_teacher_tf.data.labels.mask_encoding import IGNORED, MaskEncoding, is_grey
from mean_teacher_tf.data.labels.mask_files import GREY, MaskSummary
from mean_teacher_tf.recipes.schema import DataConfig

MAX_SPARSE_INDEX = 36  # a few masks may show only some of a set's class indices
MAX_VALUES_SHOWN = 12
Files = dict[int, list[str]]  # for each value, the paths of the masks that have it


def infer(
    summaries: Mapping[str, MaskSummary], file: Path | None, config: DataConfig
) -> tuple[MaskEncoding, tuple[str, ...]]:
    """The encoding of these masks, and the class names, which `file` may give."""
    ignore = config.ignore
    blank = _encoding_without_classes(list(summaries.values()))
    masks_with: Files = collections.defaultdict(list)
    solid_in: Files = collections.defaultdict(list)
    for path, summary in summaries.items():
        for index in summary.indices:
            value = blank.value_of(index, int(summary.colours[index]), summary.has_palette)
            masks_with[value].append(path)
            solid_in[value] += [path] if summary.is_solid[index] else []
    entries = names_file.read(file) if file else []
    are_indices = blank.kind != "colour" and _are_indices(sorted(masks_with), len(entries))

    ignored = {255} & masks_with.keys() if are_indices and ignore != "none" else set()
    if ignore not in ("auto", "none"):
        ignored.add(blank.parse_value(ignore))
        if not ignored <= masks_with.keys():
            raise UserError(f"--ignore={ignore}: no mask has that value.")
    found = sorted(masks_with.keys() - ignored)
    if config.mask_values == "auto":
        thin = [value for value in found if not solid_in[value]]
        mask_checks.refuse_blur(summaries, min(len(thin), max(len(found) - len(entries), 0)))
        if len(found) > len(entries):
            mask_checks.refuse_instances(summaries, len(found))

    named = {value: blank.value_text(value) for value in found}
    stated = {blank.parse_value(entry.value) for entry in entries if entry.value}
    if ignore == "auto" and ignored - stated:
        _check_255_is_no_class(masks_with, solid_in)
    if file:
        named = names_file.by_value(file, entries, found, blank, are_indices)
        ignored -= named.keys() if ignore == "auto" else set()
        named = {value: name for value, name in named.items() if value not in ignored}
        if unnamed := [value for value in found if value not in named]:
            value = unnamed[0]
            raise UserError(
                f"The mask {masks_with[value][0]} has the value {blank.value_text(value)}, which "
                f"{file} does not name. Add it there, or give it as --ignore."
            )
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
