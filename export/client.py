"""Classify image files through TF Serving's REST API.

    python export/client.py photo.jpg scan.tiff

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

from PIL import Image, ImageOps

with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()

URL = "http://127.0.0.1:8501/v1/models/classifier:predict"


def servable(path: Path) -> bytes:
    """A JPEG or PNG file as it is, and any other format as an upright PNG."""
    with Image.open(path) as image:
        if image.format in ("JPEG", "MPO", "PNG"):
            return path.read_bytes()
        if image.mode in ("I", "F"):
            raise ValueError("signed, 32-bit or floating-point pixels have no fixed range")
        upright = ImageOps.exif_transpose(image)
    if not upright.mode.startswith("I;16"):  # PNG keeps 16 bits, which conversion would clip
        upright = upright.convert("RGBA")
    png = io.BytesIO()
    upright.save(png, "PNG", compress_level=1, exif=b"")
    return png.getvalue()


def classify(files: list[bytes], url: str = URL) -> list[dict[str, Any]]:
    """For each file: its class_name, class_id and probabilities."""
    instances = [{"b64": base64.b64encode(contents).decode()} for contents in files]
    body = json.dumps({"instances": instances}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=60) as response:
        return json.load(response)["predictions"]


def main() -> int:
    parser = argparse.ArgumentParser(description="Classify images with TF Serving.")
    parser.add_argument("images", nargs="+", type=Path)
    parser.add_argument("--url", default=URL)
    arguments = parser.parse_args()
    status = 0
    for path in arguments.images:
        try:
            (answer,) = classify([servable(path)], arguments.url)
            print(f"{path}\t{answer['class_name']}\t{max(answer['probabilities']):.3f}")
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
