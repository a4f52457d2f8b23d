"""An image file's bytes to pixels, with stock TensorFlow ops only.

It mirrors `data/images/decode.py`, so that the served model sees what training saw.
"""

from collections.abc import Callable

import tensorflow as tf

from mean_teacher_tf.data.images import bit_depth
from mean_teacher_tf.data.images.decode import JPEG_ENDINGS, MAX_PIXELS, PIXELS_PER_BAND
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.exporting import graph_resize

_EXIF = b"Exif\0\0"
_ADOBE_SEGMENT = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0\0"
_PNG_END = b"\0\0\0\0IEND\xae\x42\x60\x82"

Convert = Callable[[tf.Tensor], tf.Tensor]
ConvertPng = Callable[[tf.Tensor, Convert], tf.Tensor]  # RGBA values, and what makes RGB of them


def decode(contents: tf.Tensor, preprocessing: Preprocessing) -> tf.Tensor:
    """The upright image, on white, as uint8 of the model's shape."""
    image = _decoded(
        contents,
        preprocessing.bits,
        lambda rgb: graph_resize.resize(rgb, preprocessing),
        lambda values, to_rgb: graph_resize.resize_in_bands(values, to_rgb, preprocessing),
    )
    return _as_input(image, preprocessing)


def decode_whole(contents: tf.Tensor, preprocessing: Preprocessing) -> tf.Tensor:
    """The upright image, on white, as uint8 at its own size."""
    return _decoded(contents, preprocessing.bits, lambda rgb: rgb, _converted_in_bands)


def resize_tile(rgb: tf.Tensor, preprocessing: Preprocessing) -> tf.Tensor:
    square = graph_resize.resize_in_bands(rgb, lambda band: band, preprocessing)
    return _as_input(square, preprocessing)


def _as_input(square: tf.Tensor, preprocessing: Preprocessing) -> tf.Tensor:
    image = tf.image.rgb_to_grayscale(square) if preprocessing.shape[2] == 1 else square
    return tf.ensure_shape(tf.saturate_cast(tf.round(image), tf.uint8), preprocessing.shape)


def _decoded(contents: tf.Tensor, bits: int, from_jpeg: Convert, from_png: ConvertPng) -> tf.Tensor:
    """A decoded file goes through the function for its format, and is then turned upright."""
    is_jpeg = tf.strings.substr(contents, 0, 3) == b"\xff\xd8\xff"
    is_png = tf.strings.substr(contents, 0, 8) == b"\x89PNG\r\n\x1a\n"
    # TensorFlow's decoders accept other formats too, and get some of them wrong.
    contents = _checked(contents, is_jpeg | is_png, "image_bytes must be a JPEG or PNG file")
    image, exif = tf.cond(
        is_jpeg, lambda: _jpeg(contents, from_jpeg), lambda: _png(contents, bits, from_png)
    )
    return _upright(tf.ensure_shape(image, [None, None, 3]), _orientation(exif))


def _converted_in_bands(values: tf.Tensor, to_rgb: Convert) -> tf.Tensor:
    """`to_rgb(values)` as uint8, without the gigabytes that a large image takes in float32."""
    pixels = tf.reshape(values, [-1, 4])
    count = (tf.shape(pixels)[0] + PIXELS_PER_BAND - 1) // PIXELS_PER_BAND

    def add_band(i: tf.Tensor, bands: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        band = to_rgb(pixels[i * PIXELS_PER_BAND : (i + 1) * PIXELS_PER_BAND])
        return i + 1, bands.write(i, tf.cast(band, tf.uint8))

    bands = tf.TensorArray(tf.uint8, count, infer_shape=False, element_shape=(None, 3))
    _, bands = tf.while_loop(lambda i, _: i < count, add_band, (0, bands), parallel_iterations=1)
    return tf.reshape(bands.concat(), tf.concat([tf.shape(values)[:2], [3]], 0))


def _checked(contents: tf.Tensor, condition: tf.Tensor, message: str) -> tf.Tensor:
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=[message])]):
        return tf.identity(contents)


def _within_limit(contents: tf.Tensor, height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    pixels = tf.cast(height, tf.float64) * tf.cast(width, tf.float64)
    return _checked(contents, pixels <= MAX_PIXELS, f"the limit is {MAX_PIXELS:,} pixels")


def _cut(data: tf.Tensor, start: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """`data[start : start + length]`, which is empty past the end."""
    size = tf.cast(tf.strings.length(data), tf.int64)
    start, length = (tf.minimum(tf.cast(each, tf.int64), size) for each in (start, length))
    return tf.strings.substr(data, start, length)


def _number(data: tf.Tensor, start: tf.Tensor, length: int, big: tf.Tensor = True) -> tf.Tensor:
    """The unsigned integer stored at `start`, big- or little-endian."""
    digits = tf.io.decode_raw(_cut(data, start, length), tf.uint8, fixed_length=length)
    places = [256**i for i in range(length)]
    place_values = tf.where(big, tf.constant(places[::-1], tf.int64), tf.constant(places, tf.int64))
    return tf.reduce_sum(tf.cast(digits, tf.int64) * place_values)


def _jpeg(contents: tf.Tensor, convert: Convert) -> tuple[tf.Tensor, tf.Tensor]:
    height, width, channels = tf.unstack(tf.io.extract_jpeg_shape(contents), 3)
    contents = _within_limit(contents, height, width)
    # Pillow and browsers take all CMYK to be inverted, and TensorFlow only that with this segment.
    marked = tf.strings.join([b"\xff\xd8", _ADOBE_SEGMENT, _cut(contents, 2, 2**31 - 1)])
    whole = _with_end_marker(tf.where(channels == 4, marked, contents))
    image = tf.io.decode_jpeg(whole, 3, dct_method="INTEGER_ACCURATE")
    return convert(image), _jpeg_exif(contents)


def _with_end_marker(contents: tf.Tensor) -> tf.Tensor:
    """If only the end marker is missing, any filler before a new one gives the same pixels."""

    def repaired() -> tf.Tensor:
        ended = [tf.strings.join([contents, ending]) for ending in JPEG_ENDINGS]
        first, second = (tf.io.decode_jpeg(each, 3, ratio=8) for each in ended)
        return _checked(ended[0], tf.reduce_all(first == second), "the JPEG data is truncated")

    has_marker = _cut(contents, tf.strings.length(contents) - 2, 2) == b"\xff\xd9"
    return tf.cond(has_marker, lambda: contents, repaired)


def _jpeg_exif(contents: tf.Tensor) -> tf.Tensor:
    def is_exif(at: tf.Tensor) -> tf.Tensor:
        return (_cut(contents, at, 2) == b"\xff\xe1") & (_cut(contents, at + 4, 6) == _EXIF)

    def continues(at: tf.Tensor) -> tf.Tensor:
        marker = _cut(contents, at, 2)
        return (marker != b"") & (marker != b"\xff\xda") & ~is_exif(at)  # FFDA starts the pixels

    def next_offset(at: tf.Tensor) -> list[tf.Tensor]:
        """After the segment here. A stray byte, padding or a bare marker is stepped over."""
        marker = _number(contents, at, 2)
        is_bare = (marker >= 0xFFD0) & (marker <= 0xFFD9)
        is_segment = (marker >= 0xFFC0) & (marker < 0xFFFF) & ~is_bare
        return [tf.where(is_segment, at + 2 + _number(contents, at + 2, 2), at + 1)]

    (at,) = tf.while_loop(continues, next_offset, [tf.constant(2, tf.int64)])
    return tf.where(is_exif(at), _cut(contents, at + 4, 2**16), b"")


def _png(contents: tf.Tensor, bits: int, convert: ConvertPng) -> tuple[tf.Tensor, tf.Tensor]:
    contents = _within_limit(contents, _number(contents, 20, 4), _number(contents, 16, 4))
    whole = tf.strings.join([_cut(contents, 0, _offset_of(contents, b"IEND")), _PNG_END])
    # For an opaque file of under 8 bits, the alpha that TensorFlow makes up is nearly zero.
    has_alpha = (_number(contents, 25, 1) >= 4) | (_chunk(contents, b"tRNS") != b"")

    def decoded(dtype: tf.DType, colour_shift: int, alpha_shift: int) -> tf.Tensor:
        def on_white(values: tf.Tensor) -> tf.Tensor:
            values = tf.cast(values, tf.float32)
            colour = tf.minimum(tf.floor(values[..., :3] / 2**colour_shift), 255.0)
            alpha = tf.where(has_alpha, tf.floor(values[..., 3:] / 2**alpha_shift) / 255.0, 1.0)
            return tf.round(255.0 + (colour - 255.0) * alpha)

        return convert(tf.io.decode_png(whole, 4, dtype), on_white)

    def from_high_bytes() -> tf.Tensor:
        return decoded(tf.uint8, 0, 0)

    if bits == bit_depth.FULL:
        image = from_high_bytes()
    else:
        is_deep = _number(contents, 24, 1) == bit_depth.FULL
        image = tf.cond(is_deep, lambda: decoded(tf.uint16, bits - 8, 8), from_high_bytes)
    return image, _chunk(contents, b"eXIf")


def _offset_of(png: tf.Tensor, name: bytes) -> tf.Tensor:
    """Where the first chunk called `name` starts, or else where the last one ends."""

    def continues(at: tf.Tensor) -> tf.Tensor:
        found = _cut(png, at + 4, 4)
        return (found != name) & (found != b"IEND") & (tf.strings.length(found) == 4)

    start = [tf.constant(8, tf.int64)]
    return tf.while_loop(continues, lambda at: [at + 12 + _number(png, at, 4)], start)[0]


def _chunk(png: tf.Tensor, name: bytes) -> tf.Tensor:
    """The content of the first chunk called `name`; empty if there is none."""
    at = _offset_of(png, name)
    return _cut(png, at + 8, _number(png, at, 4))


def _orientation(exif: tf.Tensor) -> tf.Tensor:
    """Tag 0x0112 in the first directory of a TIFF-format block: 1 to 8, and 1 if there is none."""
    for _ in range(2):  # this name may stand before the block, even twice
        exif = tf.where(_cut(exif, 0, 6) == _EXIF, _cut(exif, 6, 2**31 - 1), exif)
    big = _cut(exif, 0, 2) == b"MM"
    directory = _number(exif, 4, 4, big)
    end = directory + 2 + 12 * _number(exif, directory, 2, big)
    (at,) = tf.while_loop(
        lambda at: (at < end) & (_number(exif, at, 2, big) != 0x0112),
        lambda at: [at + 12],
        [directory + 2],
    )
    is_long = _number(exif, at + 2, 2, big) == 4
    value = tf.where(is_long, _number(exif, at + 8, 4, big), _number(exif, at + 8, 2, big))
    return tf.where((at < end) & (value >= 1) & (value <= 8), tf.cast(value, tf.int32), 1)


def _upright(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def changed_if(image: tf.Tensor, change: Convert, *orientations: int) -> tf.Tensor:
        is_needed = tf.reduce_any(orientation == orientations)
        return tf.cond(is_needed, lambda: change(image), lambda: image)

    image = changed_if(image, lambda x: tf.transpose(x, [1, 0, 2]), 5, 6, 7, 8)
    image = changed_if(image, lambda x: tf.reverse(x, [1]), 2, 3, 6, 7)
    return changed_if(image, lambda x: tf.reverse(x, [0]), 3, 4, 7, 8)
