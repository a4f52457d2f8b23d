"""What goes into an ONNX or LiteRT export, and what comes out. It needs Pillow and NumPy."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

UPRIGHT = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}  # by EXIF orientation, Pillow's Transpose


def pixels(path: str | Path, settings: dict[str, Any]) -> np.ndarray:
    """uint8 [height, width, channels]. `settings` is "preprocessing" in manifest.json."""
    image, (width, height), orientation = opened(path, settings)
    box = (0.0, 0.0, width, height)
    if settings["framing"] in ("crop", "inset"):
        side = min(width, height) * {"crop": 1, "inset": 7 / 8}[settings["framing"]]
        box = (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2
    image = image.resize((settings["width"], settings["height"]), Image.Resampling.BILINEAR, box)
    image = turned(image, orientation).convert("RGB" if settings["channels"] == 3 else "L")
    return np.atleast_3d(np.asarray(image))


def opened(
    path: str | Path, settings: dict[str, Any], reduced: bool = True
) -> tuple[Image.Image, tuple[float, ...], int]:
    """The image as stored, in RGB, with its exact width and height and its EXIF orientation."""
    with Image.open(path) as file:
        # A large JPEG is decoded at a fraction of its size, which is quicker.
        is_reduced = reduced and file.format in ("JPEG", "MPO")
        size = 2 * settings["width"], 2 * settings["height"]
        draft = file.draft(None, size) if is_reduced else None
        is_deep_colour = "RGB" in file.mode and ";16" in str(file.tile)
        image = file.copy()
        exif = Image.Exif()
        exif.load(file.info.get("exif") or b"")
    if image.mode.startswith("I;16"):
        levels = np.asarray(image) >> (settings["bits"] - 8)
        image = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
    elif is_deep_colour and settings["bits"] < 16:
        raise ValueError("Pillow drops the low bytes of 16-bit colour, which this model needs.")
    white = Image.new("RGBA", image.size, "white")
    image = Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image, draft[1][2:] if draft else image.size, exif.get(0x0112, 1)


def turned(image: Image.Image, orientation: int) -> Image.Image:
    is_turned = orientation in UPRIGHT
    return image.transpose(Image.Transpose(UPRIGHT[orientation])) if is_turned else image


def described(outputs: dict[str, np.ndarray], classes: list[str]) -> str:
    """The first image's class, its tags, or how much of it each class covers."""
    if "mask" in outputs:
        fractions = np.bincount(outputs["mask"][0].ravel()) / outputs["mask"][0].size
        answer = ", ".join(
            f"{classes[i]} {fraction:.0%}" for i, fraction in enumerate(fractions) if fraction
        )
    elif "present" in outputs:
        answer = ";".join(classes[i] for i in np.flatnonzero(outputs["present"][0])) or "none"
    else:
        row = outputs["probabilities"][0]
        answer = f"{classes[row.argmax()]}\t{row.max():.4f}"
    return f"{answer}\t{'unfamiliar' if outputs['unfamiliar'][0] else ''}"
