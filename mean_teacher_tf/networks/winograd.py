"""A 3x3 convolution with a quarter of the multiplications: Winograd's F(4x4, 3x3).

Convolutions on a CPU already run at the machine's peak rate, so only less arithmetic makes them
faster. Each 4x4 tile of output is A [(G w G') * (B d B')] A', for the 6x6 tile d of input around
it. Over all channels, the product in the middle is 36 matrix products.

Transformed tiles are larger than the images. So they are made for a few images at a time, which
fit the CPU's cache, and none are kept for the gradient.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from mean_teacher_tf.base import cpu

# These come from the points 0, 1, -1, 2 and -1/2. They magnify rounding errors less than the usual
# ones do, and every product of two entries of A or of B is exact in bfloat16.
# fmt: off
_B = np.array([[2,  3, -4, -3,  2, 0],
               [0, -2, -5, -1,  2, 0],
               [0,  2,  1, -5,  2, 0],
               [0, -1, -2,  1,  2, 0],
               [0,  4, -2, -4,  2, 0],
               [0,  2,  3, -4, -3, 2]]) / 2
_G = np.array([[15, 0, 0], [-5, -5, -5], [5, -5, 5], [1, 2, 4], [-16, 8, -4], [0, 0, 15]]) / 15
_A = np.array([[8, 8,  8,  8,  8, 0],
               [0, 8, -8, 16, -4, 0],
               [0, 8,  8, 32,  2, 0],
               [0, 8, -8, 64, -1, 8]]) / 8
# fmt: on

MIN_CHANNELS, MIN_SIDE = 48, 8  # below these, the transforms cost more than is saved
# In bfloat16, a layer's rounding error grows from 0.3% to 1.8%, so it must save more.
MIN_CHANNELS_IN_BFLOAT16 = 96
TILES_AT_A_TIME = 256
GROUPS_IN_PARALLEL = 2


def is_faster(x: tf.Tensor, kernel: tf.Tensor) -> bool:
    """Whether `convolve` can do this convolution, and is quicker than TensorFlow's own."""
    rows, height, width, _ = x.shape
    channels = min(kernel.shape[2:])
    if x.dtype == tf.bfloat16:  # AMX multiplies so quickly that the transforms would dominate
        wide = channels >= MIN_CHANNELS_IN_BFLOAT16
        saves_time = wide and cpu.has("avx512_bf16") and not cpu.has("amx_bf16")
    else:
        saves_time = x.dtype == tf.float32 and channels >= MIN_CHANNELS
    fits = tuple(kernel.shape[:2]) == (3, 3) and bool(rows) and height == width >= MIN_SIDE
    return saves_time and fits and not tf.config.list_logical_devices("GPU")


def convolve(x: tf.Tensor, kernel: tf.Tensor, padding: str) -> tf.Tensor:
    """`tf.nn.conv2d(x, kernel, 1, padding)` for square images and a 3x3 float32 kernel."""
    rows, side, *_ = x.shape
    outputs, border = kernel.shape[3], int(padding == "SAME")
    output_side = side + 2 * border - 2
    divisors = [size for size in range(1, rows + 1) if rows % size == 0]
    group = min(divisors, key=lambda size: abs(math.log(size * side**2 / 16 / TILES_AT_A_TIME)))

    def in_groups(images: tf.Tensor) -> tf.Tensor:
        return tf.reshape(images, [rows // group, group, *images.shape[1:]])

    @tf.custom_gradient
    def with_gradient(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        with tf.control_dependencies([x]):  # or all layers' weights are transformed at once
            weights, x_groups = tf.cast(_transformed(_G, kernel), x.dtype), in_groups(x)

        def forward(i: tf.Tensor) -> tf.Tensor:
            tiles = _transformed(_B, _tiles(x_groups[i], 6, border, output_side))
            return _joined(_transformed(_A, tiles @ weights), output_side)

        def gradient(dy: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            # dx is the convolution of dy with the flipped kernel. The sum of x * dx is
            # linear in that kernel, so the same tiles of dy give the kernel's gradient too.
            with tf.control_dependencies([dy]):
                flipped_weights = tf.cast(_transformed(_G, _flipped(kernel)), x.dtype)
                zeros = tf.zeros_like(flipped_weights, tf.float32)
            dy_groups = in_groups(dy)

            def backward(i: tf.Tensor, dx: tf.TensorArray, total: tf.Tensor) -> Any:
                dy_tiles = _transformed(_B, _tiles(dy_groups[i], 6, 2 - border, side))
                x_tiles = _transformed(_A.T, _tiles(x_groups[i], 4, 0, side))
                dx = dx.write(i, _joined(_transformed(_A, dy_tiles @ flipped_weights), side))
                products = tf.matmul(dy_tiles, x_tiles, transpose_a=True)
                return i + 1, dx, total + tf.cast(products, tf.float32)

            start = 0, tf.TensorArray(x.dtype, rows // group), zeros
            _, dx, total = tf.while_loop(
                lambda i, *_: i < rows // group, backward, start, None, GROUPS_IN_PARALLEL
            )
            return tf.reshape(dx.stack(), x.shape), _flipped(_transformed(_G.T, total))

        numbers = tf.range(rows // group)  # mapping over the groups would copy them
        y = tf.map_fn(
            forward, numbers, fn_output_signature=x.dtype, parallel_iterations=GROUPS_IN_PARALLEL
        )
        return tf.reshape(y, [rows, output_side, output_side, outputs]), gradient

    return with_gradient(x, kernel)


def _flipped(kernel: tf.Tensor) -> tf.Tensor:
    """Flipped in both spatial axes, with its input and output channels exchanged."""
    return tf.transpose(tf.reverse(kernel, [0, 1]), [0, 1, 3, 2])


def _transformed(matrix: np.ndarray, tiles: tf.Tensor) -> tf.Tensor:
    """M t M' for each tile t, where the first two axes run over a tile's rows and columns."""
    after, before = matrix.shape
    if tiles.dtype == tf.bfloat16:  # one larger product is quicker there, and rounds only once
        both_ways = tf.constant(np.kron(matrix, matrix), tf.bfloat16)
        done = both_ways @ tf.reshape(tiles, [before**2, -1])
    else:
        factor = tf.constant(matrix, tf.float32)
        done = factor @ tf.reshape(factor @ tf.reshape(tiles, [before, -1]), [after, before, -1])
    return tf.reshape(done, [after, after, *tiles.shape[2:]])


def _tiles(images: tf.Tensor, size: int, border: int, covered: int) -> tf.Tensor:
    """[size, size, tiles, channels]: a tile at every fourth of `covered` pixels, both ways.

    The first starts `border` pixels outside the image, where all values are 0.
    """
    rows, side, _, channels = images.shape
    steps = np.arange(size)[:, None] + np.arange(0, covered, 4) - border
    y, x = steps[:, None, None, :, None], steps[None, :, None, None, :]
    inside = (y >= 0) & (y < side) & (x >= 0) & (x < side)
    pixels = tf.reshape(images, [-1, channels])
    positions = np.where(
        inside, (np.arange(rows)[:, None, None] * side + y) * side + x, rows * side**2
    )
    if not inside.all():
        pixels = tf.concat([pixels, tf.zeros([1, channels], images.dtype)], 0)
    return tf.gather(pixels, positions.reshape(size, size, -1).astype(np.int32))


def _joined(tiles: tf.Tensor, side: int) -> tf.Tensor:
    """Images [rows, side, side, channels], from their 4x4 tiles."""
    across = math.ceil(side / 4)
    positions = np.arange(16 * tiles.shape[2], dtype=np.int32).reshape(4, 4, -1, across, across)
    positions = positions.transpose(2, 3, 0, 4, 1).reshape(-1, 4 * across, 4 * across)
    return tf.gather(tf.reshape(tiles, [-1, tiles.shape[3]]), positions[:, :side, :side])
