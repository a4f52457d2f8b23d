"""Pieces of a self-contained HTML page. Every text that goes in is escaped."""

import base64
import os
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mean_teacher_tf.base import atomic, parallel
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.reporting import overlays, thumbnails

_STYLE = """
:root { color-scheme: light dark; --faint: #8883; --muted: light-dark(#5b6472, #a3acba) }
body { font: 15px/1.5 system-ui, sans-serif; margin: 2.5em auto; max-width: 68em; padding: 0 1.5em }
h1 { font-size: 1.7em } h2 { margin: 2em 0 0; font-size: 1.25em }
h3 { margin: 1.2em 0 .4em; font-size: 1em } p { margin: .4em 0; overflow-wrap: anywhere }
.hint, figcaption small { color: var(--muted) }
.summary { background: #2878dc14; border-left: 4px solid #2878dc; padding: .6em 1.2em }
.scroll { overflow-x: auto; margin: .8em 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .8em; text-align: right; border-bottom: 1px solid var(--faint) }
th:first-child, .words td, .words th { text-align: left; overflow-wrap: anywhere; min-width: 7em }
tbody th { font-weight: normal }
.gallery { display: flex; flex-wrap: wrap; gap: 10px; margin: .5em 0 }
.columns { display: flex; flex-wrap: wrap; column-gap: 40px }
.key span { display: inline-block; margin-right: 1.2em }
.key i { display: inline-block; width: .9em; height: .9em; margin-right: .35em; border-radius: 3px }
figure { margin: 0; width: var(--side) }
img { display: block; width: var(--side); height: var(--side); object-fit: contain;
      background: var(--faint); border-radius: 6px }
figcaption { font-size: 12px; line-height: 1.3; margin-top: 3px; overflow-wrap: anywhere }
figcaption small { display: block; font-size: 11px }
"""
LONGEST_NAME = 200  # characters of a class or a path, which bounds a page's size
# These keep a report to some 500 pictures, however many classes and images there are.
MAX_CLASSES_SHOWN = 40
FEW, MANY = 4, 32  # pictures for one class, and in a section that has no parts


class Picture(NamedTuple):
    path: str
    caption: str
    mask: np.ndarray | None = None  # class numbers to draw over it


def _text(text: str) -> str:
    short = text if len(text) <= LONGEST_NAME else f"…{text[-LONGEST_NAME:]}"
    return escape(short)


def write(path: Path, title: str, body: Iterable[str]) -> None:
    head = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>"
    )
    atomic.write_text(path, "\n".join([head, *body, ""]))


def summary(lines: Iterable[str]) -> str:
    return f'<div class="summary">{"".join(f"<p>{escape(line)}</p>" for line in lines)}</div>'


def section(title: str, hint: str, *parts: str) -> str:
    """Nothing at all, if it has no parts."""
    if not any(parts):
        return ""
    return f'<h2>{escape(title)}</h2><p class="hint">{escape(hint)}</p>{"".join(parts)}'


def titled(title: str, part: str) -> str:
    return part and f"<div><h3>{_text(title)}</h3>{part}</div>"


def columns(parts: Iterable[str]) -> str:
    joined = "".join(parts)
    return joined and f'<div class="columns">{joined}</div>'


def table(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    shades: Sequence[Sequence[float]] | None = None,
    words: bool = False,
) -> str:
    """`shades`, from 0 to 1, colour the cells after the first of each row."""

    def line(i: int, cells: Sequence[str]) -> str:
        tints = shades[i] if shades else [0.0] * (len(cells) - 1)
        styles = [f' style="background:rgb(40 120 220/{0.6 * t:.2f})"' if t else "" for t in tints]
        rest = (f"<td{s}>{_text(cell)}" for s, cell in zip(styles, cells[1:], strict=True))
        return f"<tr><th>{_text(cells[0])}{''.join(rest)}"

    if not rows:
        return ""
    head = "".join(f"<th>{_text(name)}" for name in header)
    body = "".join(line(i, cells) for i, cells in enumerate(rows))
    kind = "scroll words" if words else "scroll"
    return f'<div class="{kind}"><table><thead><tr>{head}<tbody>{body}</table></div>'


def gallery(shown: Iterable[Picture], bits: int | None = None, side: int = 112) -> str:
    """A file that can no longer be read keeps its caption. Published images have no files."""

    def source(picture: Picture) -> str:
        try:
            image = thumbnails.picture(picture.path, side, bits)
        except decode.Unreadable:
            return ""
        image = image if picture.mask is None else overlays.over(image, picture.mask)
        contents = thumbnails.jpeg(image, quality=75)
        return f' src="data:image/jpeg;base64,{base64.b64encode(contents).decode()}"'

    shown = [picture for picture in shown if isinstance(picture.path, str)]
    sources = parallel.in_order(source, shown)
    figures = [
        f'<figure title="{_text(path)}"><img{src} alt=""><figcaption>{_text(caption)}'
        f"<small>{_text(os.path.basename(path))}</small></figcaption></figure>"
        for (path, caption, _), src in zip(shown, sources, strict=True)
    ]
    return f'<div class="gallery" style="--side:{side}px">{"".join(figures)}</div>' if shown else ""


def typical_and_borderline(
    title: str, typical: Iterable[Picture], borderline: Iterable[Picture], bits: int | None
) -> str:
    return columns(
        [
            titled(f"{title}: typical", gallery(typical, bits)),
            titled("borderline", gallery(borderline, bits)),
        ]
    )


def key(classes: Sequence[str]) -> str:
    """Which colour each class has in an overlay."""
    entries = (
        f'<span><i style="background:rgb{overlays.colour(label)}"></i>{_text(name)}</span>'
        for label, name in enumerate(classes)
    )
    return f'<p class="key">{"".join(entries)}</p>'
