"""Rendering a page as one self-contained HTML file. Jinja escapes every text."""

import base64
import math
import os
from pathlib import Path

import jinja2

from mean_teacher_tf.base import atomic, parallel
from mean_teacher_tf.data.images import decode
from mean_teacher_tf.reporting import overlays, thumbnails
from mean_teacher_tf.reporting.content import Gallery, Page, Thumbnail

MAX_TEXT_LENGTH = 200  # of a class name or a path, which bounds a page's size
MAX_ENLARGEMENT = 3  # an image has up to this many times the side that it is first shown at
MAX_PIXELS = 7_000_000  # of all the images together, beyond which none is enlarged


def write(path: Path, page: Page, bits: int | None = None) -> None:
    """`bits` is the data set's bit depth, as `thumbnails.read` takes it."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mean_teacher_tf.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    galleries = [each for section in page.sections for row in section.galleries for each in row]
    pixels = sum(len(each.thumbnails) * each.side**2 for each in galleries)
    scale = max(1.0, min(MAX_ENLARGEMENT, math.sqrt(MAX_PIXELS / max(pixels, 1))))
    folder = _shared_folder(galleries)
    templates.filters |= {"short": _short, "colour": overlays.colour}
    templates.filters["in_folder"] = lambda path: os.path.relpath(path, folder)
    templates.filters["embedded"] = lambda gallery: _embedded(gallery, scale, bits)
    atomic.write_text(path, templates.get_template("report.html").render(page=page, folder=folder))


def _shared_folder(galleries: list[Gallery]) -> str:
    """The one that holds all of their images, if they have any."""
    paths = (each.path for gallery in galleries for each in gallery.thumbnails)
    folders = {os.path.dirname(os.path.abspath(path)) for path in paths if isinstance(path, str)}
    return os.path.commonpath(list(folders)) if folders else ""


def _short(text: str) -> str:
    return text if len(text) <= MAX_TEXT_LENGTH else f"…{text[-MAX_TEXT_LENGTH:]}"


def _embedded(gallery: Gallery, scale: float, bits: int | None) -> list[tuple[Thumbnail, str]]:
    """Each thumbnail with its JPEG in base64, which is empty if the file cannot be read."""

    def encode(thumbnail: Thumbnail) -> tuple[Thumbnail, str]:
        try:
            side = round(scale * gallery.side)
            image = thumbnail.drawn or thumbnails.read(thumbnail.path, side, bits)
        except decode.Unreadable:
            return thumbnail, ""
        image = image if thumbnail.mask is None else overlays.over(image, thumbnail.mask)
        return thumbnail, base64.b64encode(thumbnails.jpeg(image, quality=60)).decode()

    files = (each for each in gallery.thumbnails if isinstance(each.path, str))  # not from TFDS
    return list(parallel.in_order(encode, files))
