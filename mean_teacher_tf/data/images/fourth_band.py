"""A TIFF's fourth band. Aerial images keep infrared there, and many tools tag that as alpha."""

from typing import Any

from PIL import ExifTags, Image

MIN_OPAQUE_OR_CLEAR = 0.5  # the fraction of the pixels, for a band to look like transparency


def is_in(image: Image.Image) -> bool:
    samples = getattr(image, "tag_v2", {}).get(ExifTags.Base.SamplesPerPixel, 0)
    return image.mode in ("RGB", "RGBA") and samples > 3


def is_alpha(image: Image.Image, choice: str) -> bool:
    """`choice` is the value of --fourth_band."""
    if choice != "auto" or image.mode != "RGBA":
        return choice == "alpha" and image.mode == "RGBA"
    clear, *_, opaque = image.histogram()[-256:]
    return opaque > 0 and clear + opaque >= MIN_OPAQUE_OR_CLEAR * image.width * image.height


def is_premultiplied(image: Image.Image) -> bool:
    return any(tile.args[0] == "RGBa" for tile in getattr(image, "tile", ()))


def as_stored(image: Any, choice: str) -> Image.Image:
    """Load it without dividing its colours by the band, unless that does hold transparency."""
    image.tile = [tile._replace(args=("RGBA", *tile.args[1:])) for tile in image.tile]
    if is_alpha(image, choice):
        image.paste(Image.merge("RGBa", image.split()).convert("RGBA"))
    return image
