"""Classify image files through TF Serving's REST API.

    python export/client.py photo.jpg scan.tiff

A model that segments answers with a mask, which is saved in the current folder as NAME.mask.png.

It needs Pillow, and pillow-heif for HEIC, but not TensorFlow. Copy it into your own code.
"""

import argparse
import base64
import contextlib
import io
import json
import sys
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

from PIL import Image, ImageFile

URL = "http://127.0.0.1:8501/v1/models/classifier:predict"
BITS, PHOTOMETRIC, LARGEST, WHITE_IS_ZERO = 258, 262, 281, 0  # TIFF tags, and one value
PART_OF_RANGE = "its values fill only part of 16 bits, so send it as a 16-bit PNG"


def _opened(path: Path) -> ImageFile.ImageFile:
    """pillow-heif's wheels bundle a GPL codec, so it is loaded only for a file that needs it."""
    with open(path, "rb") as file, contextlib.suppress(ImportError):
        if file.read(12)[4:].startswith((b"ftyphe", b"ftypmif1", b"ftypmsf1")):
            import pillow_heif

            pillow_heif.register_heif_opener()
    return Image.open(path)


def servable(path: Path) -> bytes:
    """A JPEG or PNG file as it is, and any other format as a PNG."""
    with _opened(path) as image:
        if image.format in ("JPEG", "MPO", "PNG"):
            return path.read_bytes()
        if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
            raise ValueError("signed, 32-bit or floating-point pixels have no fixed range")
        tags = dict(getattr(image, "tag_v2", {}))
        stretched = image.format == "PPM" and image.tile[0].codec_name != "raw"
        upright = image.copy()
        exif = Image.Exif()  # the server turns the image by this block alone, as training does
        exif.load(image.info.get("exif") or b"")
    if upright.mode.startswith("I"):
        upright = _deep_grey(upright.convert("I"), tags, stretched)
    elif 16 in tags.get(BITS, ()) and max(upright.convert("RGB").tobytes()) < 64:
        raise ValueError(PART_OF_RANGE)
    else:
        upright = upright.convert("RGB" if tags and _has_other_band(upright) else "RGBA")
    png = io.BytesIO()
    upright.save(png, "PNG", compress_level=1, exif=exif)
    return png.getvalue()


def _has_other_band(image: Image.Image) -> bool:
    """A TIFF's fourth band may be infrared. It is transparency if it is mostly clear or opaque."""
    clear, *_, opaque = image.histogram()[-256:]
    is_alpha = opaque > 0 and 2 * (clear + opaque) >= image.width * image.height
    return image.mode == "RGBA" and not is_alpha


def _deep_grey(image: Image.Image, tags: dict[int, Any], stretched: bool) -> Image.Image:
    """8 bits if the file states its range. Otherwise 16, to which the model applies its own."""
    white = min(2 ** tags.get(BITS, [16])[0] - 1, tags.get(LARGEST, [65535])[0])
    is_stated = stretched or 255 < white < 65535
    if tags.get(PHOTOMETRIC) == WHITE_IS_ZERO:
        if not is_stated and image.getextrema()[1] < 2**14:  # type: ignore[operator]
            raise ValueError(PART_OF_RANGE)
        image = image.point(lambda value: (white if is_stated else 65535) - value)
    if is_stated:
        return image.point(lambda value: value / 2 ** (white.bit_length() - 8)).convert("L")
    return image.convert("I;16")


def classify(files: list[bytes], url: str = URL) -> list[dict[str, Any]]:
    """For each file, the model's outputs: see README.md."""
    instances = [{"b64": base64.b64encode(contents).decode()} for contents in files]
    body = json.dumps({"instances": instances}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=900) as response:
        return json.load(response)["predictions"]


def described(answer: dict[str, Any], image: Path) -> str:
    """The class and its probability, the tags, or the file that the mask was saved as."""
    if "mask_bytes" in answer:
        mask = Path(f"{image.stem}.mask.png")
        with open(mask, "xb") as file:
            file.write(base64.b64decode(answer["mask_bytes"]["b64"]))
        return str(mask)
    if "present" in answer:
        return answer["class_name"]
    return f"{answer['class_name']}\t{max(answer['probabilities']):.3f}"


def main() -> int:
    parser = argparse.ArgumentParser(description="Classify images with TF Serving.")
    parser.add_argument("images", nargs="+", type=Path)
    parser.add_argument("--url", default=URL)
    arguments = parser.parse_args()
    status = 0
    for path in arguments.images:
        try:
            (answer,) = classify([servable(path)], arguments.url)
            remark = "\tunfamiliar" if answer.get("unfamiliar") else ""
            print(f"{path}\t{described(answer, path)}{remark}")
        except urllib.error.HTTPError as error:
            status = 1
            print(f"{path}: {error.read().decode(errors='replace').strip()}", file=sys.stderr)
        except urllib.error.URLError as error:
            sys.exit(f"--url={arguments.url} cannot be reached: {error.reason}")
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            status = 1
            print(f"{path}: {error}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
