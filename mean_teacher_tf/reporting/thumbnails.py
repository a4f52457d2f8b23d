"""Images for people to look at: upright, in their own proportions."""

import io

from PIL import Image

from mean_teacher_tf.data.images import bit_depth, decode
from mean_teacher_tf.data.images.preprocessing import Preprocessing


def read(path: str, side: int, bits: int | None = None) -> Image.Image:
    """The image with a longer side of at most `side`. It may raise `decode.Unreadable`.

    Without a set's `bits`, a 16-bit file is shown in its own range.
    """
    width, height = decode.upright_size(path)
    scale = min(1.0, side / max(width, height))
    square_side = round(scale * max(width, height))
    bits = bits or decode.bits_used(path) or bit_depth.FULL
    square = decode.read(path, Preprocessing((square_side, square_side, 3), "stretch", bits))
    size = max(1, round(scale * width)), max(1, round(scale * height))
    return Image.fromarray(square).resize(size)


def jpeg(image: Image.Image, quality: int = 80) -> bytes:
    contents = io.BytesIO()
    image.save(contents, "JPEG", quality=quality)
    return contents.getvalue()
