"""What the values in a set's masks mean: which are classes, and which is ignored."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import classes
from mean_teacher_tf.data.mask_files import GREY, TOO_MANY, TRANSPARENT, Survey

IGNORED = 255  # the class number of a pixel that is neither trained on nor scored
MOST_UNNAMED = 64  # more values than this are classes only if classes.txt names them
LARGEST_SPARSE_INDEX = 36  # a few masks may show only some of a set's class indices
MOST_THIN = 2  # values that never fill an area. More of them are the steps of a blurred edge.
_VALUE = r"#[0-9a-fA-F]{6}|\d+[ ,\t]+\d+[ ,\t]+\d+|\d+|transparent"


@dataclass(frozen=True)
class Encoding:
    kind: str  # "grey", "palette" or "colour"
    values: Sequence[int]  # for each class: its grey level, palette index or colour
    ignored: int | None = None
    palette: Sequence[int] = ()  # 256 colours, for that kind

    def class_table(self, path: str, survey: Survey) -> np.ndarray:
        """For each index of this file, its class number."""
        class_of = {value: i for i, value in enumerate(self.values)}
        class_of |= {} if self.ignored is None else {self.ignored: IGNORED}
        table = np.full(256, IGNORED, np.uint8)
        for index in survey.indices:
            value = self._value(index, int(survey.colours[index]), survey.has_palette)
            if value not in class_of:
                shown = _in_words(value, "colour" if value > 255 else self.kind)
                raise UserError(f"The mask {path} has the value {shown}, which is no known class.")
            table[index] = class_of[value]
        return table

    def _value(self, index: int, colour: int, has_palette: bool) -> int:
        if self.kind == "palette" and has_palette and self.palette[index] == colour:
            return index
        if self.kind == "palette" and (has_palette or not _is_grey(colour)):
            return self.palette.index(colour) if colour in self.palette else colour
        return colour // GREY if self.kind != "colour" and _is_grey(colour) else colour

    def levels(self) -> np.ndarray:
        """uint8 [classes, channels]: how each class is written. A palette's indices are greys."""
        values = np.array(self.values)[:, None]
        if self.kind != "colour":
            return values.astype(np.uint8)
        rgba = (values >> [16, 8, 0, 24] & 255) ^ [0, 0, 0, 255]
        return rgba[:, : 4 if (rgba[:, 3] < 255).any() else 3].astype(np.uint8)

    def save(self, mask: np.ndarray, path: Path) -> None:
        """Write class numbers as the set's own masks have them, and say that they are upright."""
        levels = self.levels()
        image = Image.fromarray(levels[mask, 0] if levels.shape[1] == 1 else levels[mask])
        if self.kind == "palette":
            image.putpalette((np.array(self.palette)[:, None] >> [16, 8, 0] & 255).ravel().tolist())
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 1
        image.save(path, "PNG", exif=exif)

    def __str__(self) -> str:
        kinds = {"grey": "values", "palette": "palette indices", "colour": "colours"}
        listed = [_in_words(value, self.kind) for value in self.values]
        listed = listed if len(listed) <= 12 else [*listed[:10], "...", listed[-1]]
        ignored = "no value" if self.ignored is None else _in_words(self.ignored, self.kind)
        return f"the {kinds[self.kind]} {', '.join(listed)} are classes, and {ignored} is ignored"


def decide(
    surveys: Mapping[str, Survey], names_file: Path | None, ignore: str
) -> tuple[Encoding, tuple[str, ...]]:
    """The encoding of these masks, and the class names. `ignore` is that flag's text."""
    blank = _kind_of(list(surveys.values()))
    first_file: dict[int, str] = {}
    solid = set()
    for path, survey in surveys.items():
        for index in survey.indices:
            value = blank._value(index, int(survey.colours[index]), survey.has_palette)
            first_file.setdefault(value, path)
            solid |= {value} if survey.is_solid[index] else set()
    lines = _lines_of(names_file) if names_file else []
    found = sorted(first_file)

    are_indices = blank.kind != "colour" and _are_indices(found, len(lines))
    ignored = 255 if are_indices and 255 in found else None
    if ignore != "auto":
        ignored = None if ignore == "none" else _read_value(ignore, blank.kind)
        if ignored is not None and ignored not in found:
            raise UserError(f"--ignore={ignore}: no mask has that value.")
    found = [value for value in found if value != ignored]
    thin = [] if are_indices else [value for value in found if value not in solid]
    if len(found) > len(lines) and (len(found) > MOST_UNNAMED or len(thin) > MOST_THIN):
        path = max(surveys, key=lambda each: len(surveys[each].indices))
        advice = " If they are all classes, name them in classes.txt."
        count = len(surveys[path].indices)
        raise UserError(
            f"The masks have {len(found)} values, and {path} has {count}. {TOO_MANY}{advice}"
        )

    named = {value: _in_words(value, blank.kind) for value in found}
    if names_file:
        named = _named(names_file, lines, found, blank.kind, are_indices)
        if ignore == "auto" and ignored in named:
            ignored = None
        named.pop(ignored, None)  # type: ignore[arg-type]
        for value in (each for each in found if each not in named):
            raise UserError(
                f"The mask {first_file[value]} has the value {_in_words(value, blank.kind)}, "
                f"which {names_file} does not name. Add it there, or give it as --ignore."
            )
    if not 2 <= len(named) < IGNORED:
        raise UserError(
            f"The masks, such as {next(iter(surveys))}, have {len(named)} classes. "
            f"There must be from 2 to {IGNORED - 1}."
        )
    return Encoding(blank.kind, list(named), ignored, blank.palette), tuple(named.values())


def _is_grey(colour: int) -> bool:
    return colour < 2**24 and colour % GREY == 0


def _kind_of(surveys: Sequence[Survey]) -> Encoding:
    """An encoding that has no classes yet. Palettes that disagree are read by their colours."""
    used = {(each.has_palette, i, int(each.colours[i])) for each in surveys for i in each.indices}
    entries = {(index, colour) for has_palette, index, colour in used if has_palette}
    palette = dict(entries)
    others = {colour for has_palette, _, colour in used if not has_palette}
    fit = all(c in palette.values() or c in range(0, 64 * GREY, GREY) for c in others)
    if entries and len(palette) == len(entries) and fit:
        return Encoding("palette", (), None, [palette.get(i, i * GREY) for i in range(256)])
    return Encoding("grey" if all(_is_grey(colour) for *_, colour in used) else "colour", ())


def _are_indices(values: Sequence[int], names: int) -> bool:
    """0, 1, 2 and 255 are class indices. 0 and 255 are not, nor are 0, 128 and 255."""
    others = [value for value in values if value != 255]
    if len(others) < 2 and names <= len(values):
        return False
    return max(others, default=0) <= max(LARGEST_SPARSE_INDEX, names, len(others))


def _in_words(value: int, kind: str) -> str:
    if kind != "colour":
        return str(value)
    return "transparent" if value == TRANSPARENT else f"#{value:06x}"


def _read_value(text: str, kind: str) -> int:
    """From 128, "128,0,0" or #800000."""
    if text == "transparent":
        return TRANSPARENT
    if text.isdecimal():
        return int(text) * (GREY if kind == "colour" else 1)
    if text.startswith("#"):
        colour = int(text[1:], 16)
    else:
        red, green, blue = map(int, re.findall(r"\d+", text))
        colour = red << 16 | green << 8 | blue
    return colour // GREY if kind == "grey" and _is_grey(colour) else colour


def _lines_of(file: Path) -> list[str]:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise UserError(f"{file} is not UTF-8 text. Save it as that.") from None
    return [line.strip() for line in text.splitlines() if line.strip()]


def _named(
    file: Path, lines: Sequence[str], found: Sequence[int], kind: str, are_indices: bool
) -> dict[int, str]:
    """Class names by value, from lines such as "road" or "128,64,128 road"."""
    stated = [re.fullmatch(rf"({_VALUE})[\s:,;=]+(.+)", line) for line in lines]
    if all(stated):
        pairs = [(_read_value(each[1], kind), each[2]) for each in stated if each]
    elif kind == "colour":
        raise UserError(f"{file} must give each class's colour, as in: 128,64,128 road")
    elif are_indices:
        counts_from_one = found[0] > 0 and found[-1] == len(lines)
        pairs = list(enumerate(lines, int(counts_from_one)))
    elif len(lines) == len(found):
        pairs = list(zip(found, lines, strict=True))
    else:
        raise UserError(
            f"{file} has {len(lines)} names, and the masks have {len(found)} values. "
            "Give each class's value, as in: 128 cytoplasm"
        )
    names = {classes.key(name) for _, name in pairs}
    if not len(dict(pairs)) == len(names) == len(pairs):
        raise UserError(f"{file} has a name or a value twice.")
    if kind != "colour" and max(dict(pairs), default=0) > 255:
        raise UserError(f"{file} must give values up to 255, since the masks hold no colours.")
    return dict(pairs)
