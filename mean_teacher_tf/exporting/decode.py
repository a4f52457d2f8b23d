"""An image file's bytes to pixels, with stock TensorFlow ops only.

It mirrors `data/pictures.py`, so that the served model sees what training saw.
"""

import tensorflow as tf

from mean_teacher_tf.data.pictures import MAX_PIXELS, Frame


def decode(contents: tf.Tensor, frame: Frame) -> tf.Tensor:
    """The upright picture, on white, as uint8."""
    is_jpeg = tf.strings.substr(contents, 0, 3) == b"\xff\xd8\xff"
    is_png = tf.strings.substr(contents, 0, 8) == b"\x89PNG\r\n\x1a\n"
    # TensorFlow's decoders accept other formats too, and get some of them wrong.
    contents = _checked(contents, is_jpeg | is_png, "image_bytes must be a JPEG or PNG file")
    image, exif = tf.cond(is_jpeg, lambda: _jpeg(contents), lambda: _png(contents, frame.bits))
    image = _upright(_fit(image, frame), _orientation(exif))
    if frame.shape[2] == 1:
        image = tf.image.rgb_to_grayscale(image)
    return tf.ensure_shape(tf.saturate_cast(tf.round(image), tf.uint8), frame.shape)


def _checked(contents: tf.Tensor, condition: tf.Tensor, message: str) -> tf.Tensor:
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=[message])]):
        return tf.identity(contents)


def _within_limit(contents: tf.Tensor, height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    pixels = tf.cast(height, tf.float64) * tf.cast(width, tf.float64)
    return _checked(contents, pixels <= MAX_PIXELS, f"the limit is {MAX_PIXELS:,} pixels")


def _cut(data: tf.Tensor, start: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """`data[start : start + length]`, which is empty past the end."""
    size = tf.cast(tf.strings.length(data), tf.int64)
    return tf.strings.substr(
        data, tf.minimum(tf.cast(start, tf.int64), size), tf.cast(length, tf.int64)
    )


def _number(data: tf.Tensor, start: tf.Tensor, length: int, big: tf.Tensor = True) -> tf.Tensor:
    """The unsigned integer stored at `start`, big- or little-endian."""
    digits = tf.io.decode_raw(_cut(data, start, length), tf.uint8, fixed_length=length)
    places = tf.constant([256**i for i in range(length)], tf.int64)
    return tf.reduce_sum(tf.cast(digits, tf.int64) * tf.where(big, places[::-1], places))


def _jpeg(contents: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    height, width = tf.unstack(tf.io.extract_jpeg_shape(contents)[:2], 2)
    contents = _within_limit(contents, height, width)
    image = tf.io.decode_jpeg(contents, channels=3, dct_method="INTEGER_ACCURATE")

    def is_exif(at: tf.Tensor) -> tf.Tensor:
        return (_cut(contents, at, 2) == b"\xff\xe1") & (_cut(contents, at + 4, 6) == b"Exif\0\0")

    def passed_over(at: tf.Tensor) -> tf.Tensor:
        marker = _number(contents, at, 2)
        return (marker >= 0xFFC0) & (marker != 0xFFDA) & ~is_exif(at)  # FFDA starts the pixels

    def following(at: tf.Tensor) -> list[tf.Tensor]:
        padding = _number(contents, at, 2) == 0xFFFF
        return [tf.where(padding, at + 1, at + 2 + _number(contents, at + 2, 2))]

    (at,) = tf.while_loop(passed_over, following, [tf.constant(2, tf.int64)])
    return image, tf.where(is_exif(at), _cut(contents, at + 10, 2**16), b"")


def _png(contents: tf.Tensor, bits: int | None) -> tuple[tf.Tensor, tf.Tensor]:
    contents = _within_limit(contents, _number(contents, 20, 4), _number(contents, 16, 4))

    def deep() -> tf.Tensor:
        values = tf.io.decode_png(contents, channels=4, dtype=tf.uint16)
        shifts = tf.constant([(bits or 16) - 8] * 3 + [8], tf.uint16)
        return tf.saturate_cast(tf.bitwise.right_shift(values, shifts), tf.uint8)

    is_deep = _number(contents, 24, 1) == 16
    image = tf.cond(is_deep, deep, lambda: tf.io.decode_png(contents, channels=4))
    image = tf.cast(image, tf.float32)
    # For an opaque file of under 8 bits, the alpha that TensorFlow makes up is nearly zero.
    has_alpha = (_number(contents, 25, 1) >= 4) | (_chunk(contents, b"tRNS") != b"")
    alpha = tf.where(has_alpha, image[..., 3:] / 255.0, 1.0)
    on_white = 255.0 + (image[..., :3] - 255.0) * alpha
    return tf.cast(tf.round(on_white), tf.uint8), _chunk(contents, b"eXIf")


def _chunk(png: tf.Tensor, name: bytes) -> tf.Tensor:
    """The content of the first chunk called `name`; empty if there is none."""

    def passed_over(at: tf.Tensor) -> tf.Tensor:
        found = _cut(png, at + 4, 4)
        return (found != name) & (found != b"")

    (at,) = tf.while_loop(
        passed_over, lambda at: [at + 12 + _number(png, at, 4)], [tf.constant(8, tf.int64)]
    )
    return _cut(png, at + 8, _number(png, at, 4))


def _orientation(exif: tf.Tensor) -> tf.Tensor:
    """Tag 0x0112 in the first directory of a TIFF-format block: 1 to 8, and 1 if there is none."""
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


def _fit(image: tf.Tensor, frame: Frame) -> tf.Tensor:
    """Scale `image` into the frame with antialiasing, as Pillow's bilinear filter does."""
    size = frame.shape[0]
    extent = tf.cast(tf.shape(image)[:2], tf.float32)
    scale = size / extent
    if frame.framing == "crop":
        scale = tf.fill([2], tf.reduce_max(scale))
    return tf.raw_ops.ScaleAndTranslate(
        images=image[None],
        size=[size, size],
        scale=scale,
        translation=(size - scale * extent) / 2,
        kernel_type="triangle",
        antialias=True,
    )[0]


def _upright(square: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def among(*values: int) -> tf.Tensor:
        return tf.reduce_any(orientation == values)

    square = tf.where(among(5, 6, 7, 8), tf.transpose(square, [1, 0, 2]), square)
    square = tf.where(among(2, 3, 6, 7), square[:, ::-1], square)
    return tf.where(among(3, 4, 7, 8), square[::-1], square)
