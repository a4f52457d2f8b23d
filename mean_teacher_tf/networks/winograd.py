"""A 3x3 convolution with a quarter of the multiplications: Winograd's F(4x4, 3x3).

Float32 convolutions on a CPU already run at the machine's peak rate, so only less arithmetic
makes them faster. Each 4x4 tile of output is A [(G w G') * (B d B')] A', for the 6x6 tile d of
input around it. Here B and A cover a whole axis, padding and overlap included, so everything is
a matrix product and TensorFlow derives the gradient.
"""

import numpy as np
import tensorflow as tf

# fmt: off
_B = np.array([[4,  0, -5,  0, 1, 0],
               [0, -4, -4,  1, 1, 0],
               [0,  4, -4, -1, 1, 0],
               [0, -2, -1,  2, 1, 0],
               [0,  2, -1, -2, 1, 0],
               [0,  4,  0, -5, 0, 1]])
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_A = np.array([[1, 1,  1, 1,  1, 0],
               [0, 1, -1, 2, -2, 0],
               [0, 1,  1, 4,  4, 0],
               [0, 1, -1, 8, -8, 1]])
# fmt: on


def pays(x: tf.Tensor, kernel: tf.Tensor) -> bool:
    """Whether the saving outweighs the transforms, which grow with the image and not its depth."""
    height, width, channels = x.shape[1:]
    return (
        x.dtype == tf.float32
        and tuple(kernel.shape[:2]) == (3, 3)
        and height == width
        and height >= 8
        and channels >= max(128, 4 * height)
        and not tf.config.list_logical_devices("GPU")
    )


def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """`tf.nn.conv2d(x, kernel, 1, "SAME")` for square images and a 3x3 kernel."""
    side, (inputs, outputs) = x.shape[1], kernel.shape[2:]
    tiles = -(-side // 4)
    span = 6 * tiles
    into, back = np.zeros((6, tiles, 4 * tiles + 2)), np.zeros((4 * tiles, 6, tiles))
    for tile in range(tiles):
        into[:, tile, 4 * tile : 4 * tile + 6] = _B
        back[4 * tile : 4 * tile + 4, :, tile] = _A
    into, back = into[..., 1 : side + 1].reshape(span, side), back[:side].reshape(side, span)

    def times(matrix: np.ndarray, values: tf.Tensor, *shape: int) -> tf.Tensor:
        return tf.matmul(tf.constant(matrix, tf.float32), tf.reshape(values, shape))

    x = tf.transpose(x, [1, 2, 0, 3])  # [height, width, rows, channels]
    x = times(into, times(into, x, side, -1), span, side, -1)
    kernel = tf.reshape(times(np.kron(_G, _G), kernel, 9, -1), [6, 1, 6, inputs, outputs])
    y = tf.matmul(tf.reshape(x, [6, tiles, 6, -1, inputs]), kernel)
    y = times(back, times(back, y, span, span, -1), span, -1)
    return tf.transpose(tf.reshape(y, [side, side, -1, outputs]), [2, 0, 1, 3])
