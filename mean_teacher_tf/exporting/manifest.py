"""manifest.json: what a program needs to know to use an ONNX or LiteRT file."""

from collections.abc import Mapping, Sequence
from typing import Any

from mean_teacher_tf.data.images.preprocessing import Preprocessing

FORMAT_VERSION = 1
_PART_KEPT = {
    "stretch": "the whole image",
    "crop": "its central square",
    "inset": "the central square whose side is 7/8 of its shorter one",
    "tiles": "each tile",
}
_CUTTING = (
    "Cut it into square tiles of tile_size pixels, or of its shorter side if that is less. Take as "
    "few as overlap by a sixth, evenly spaced from edge to edge."
)
_STITCHING = [
    "Weigh each tile's probabilities by the distance to its nearest side, along each axis.",
    "Add them up at the tiles' places, and scale the sums to the picture's size.",
    "Each pixel has the class with the largest sum. The picture is unfamiliar if most tiles are.",
]


def describe(
    task: str,
    classes: Sequence[str],
    preprocessing: Preprocessing,
    outputs: Mapping[str, Any],
    tile_size: int | None,
) -> dict[str, Any]:
    """`outputs` are the model's tensors, by name."""
    height, width, channels = preprocessing.shape
    bits = preprocessing.bits
    part = _PART_KEPT[preprocessing.framing]
    steps = [
        "Turn the image as its EXIF orientation says.",
        f"Shift 16-bit values right by {bits - 8} bits, and clip them to 255.",
        "Convert it to RGB, with anything transparent laid on white. Ignore colour profiles.",
        *([_CUTTING] if tile_size else []),
        f"Scale {part} to {width} x {height} with an antialiasing bilinear filter, as Pillow does.",
        *(["Convert it to grey: 0.299 R + 0.587 G + 0.114 B."] if channels == 1 else []),
        "Give the values from 0 to 255 as they are. The model scales them itself.",
    ]
    return {
        "format_version": FORMAT_VERSION,
        "task": task,
        "classes": list(classes),
        "input": {"name": "images", "dtype": "uint8", "shape": [None, height, width, channels]},
        "outputs": {
            name: {"dtype": tensor.dtype.name, "shape": [None, *tensor.shape[1:]]}
            for name, tensor in outputs.items()
        },
        "preprocessing": {
            "height": height,
            "width": width,
            "channels": channels,
            "framing": preprocessing.framing,
            "filter": "bilinear",
            "antialias": True,
            "bits": bits,
            "steps": steps,
            **({"tile_size": tile_size, "stitching": _STITCHING} if tile_size else {}),
        },
    }
