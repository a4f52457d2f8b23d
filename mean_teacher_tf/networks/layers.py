"""The layers that the networks trained from scratch are made of.

A layer with an `initialize(x)` method sets its weights from the first batch.
"""

from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.networks import winograd

register = keras.saving.register_keras_serializable(package="mean_teacher_tf")
SLOPE = 0.1  # of every leaky ReLU


def convolve(x: tf.Tensor, kernel: tf.Tensor, padding: str, training: bool) -> tf.Tensor:
    if training and winograd.is_faster(x, kernel):
        return winograd.convolve(x, tf.convert_to_tensor(kernel), padding)
    return tf.nn.conv2d(x, tf.cast(kernel, x.dtype), 1, padding)


def _channel_sums(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The float32 sum of each channel, and the number of values in one."""
    flat = tf.reshape(x, [-1, x.shape[-1]])
    count = tf.shape(flat)[0]
    sums = tf.matmul(tf.ones([1, count], x.dtype), flat)[0]  # quicker than a reduction on CPUs
    return tf.cast(sums, tf.float32), tf.cast(count, tf.float32)


@tf.custom_gradient
def centre_and_activate(x: tf.Tensor, bias: tf.Tensor) -> Any:
    """leaky_relu(x - mean(x) + bias) and the mean, in few passes over x, forward and back."""
    sums, count = _channel_sums(x)
    mean = sums / count
    y = tf.nn.leaky_relu(tf.nn.bias_add(x, tf.cast(bias - mean, x.dtype)), SLOPE)

    def gradient(dy: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        dz = tf.raw_ops.LeakyReluGrad(gradients=dy, features=y, alpha=SLOPE)  # y has z's sign
        dbias, _ = _channel_sums(dz)
        return tf.nn.bias_add(dz, tf.cast(-dbias / count, dz.dtype)), dbias

    return (y, mean), gradient


class _Normalizing(keras.layers.Layer):
    """A layer with running statistics, which are plain averages over the first batches."""

    def __init__(self, filters: int, momentum: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters, self.momentum = filters, momentum

    def build(self, shape: tuple[int, ...]) -> None:
        self.gain = self.vector("gain", "ones")
        self.bias = self.vector("bias", "zeros")
        self.mean = self.vector("mean", "zeros", trainable=False)
        self.batches = self.add_weight((), "zeros", trainable=False, autocast=False, name="batches")

    def vector(self, name: str, initializer: str, trainable: bool = True) -> keras.Variable:
        return self.add_weight(
            (self.filters,), initializer, trainable=trainable, autocast=False, name=name
        )

    def track(self, *pairs: tuple[keras.Variable, tf.Tensor]) -> None:
        batches = self.batches + 1.0
        self.batches.assign(batches)
        rate = tf.maximum(1.0 / batches, 1.0 - self.momentum)
        for running, value in pairs:
            running.assign(running + rate * (tf.stop_gradient(value) - running))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"filters": self.filters, "momentum": self.momentum}


@register
class WeightNormed(_Normalizing):
    """The paper's layer: weight norm, mean-only batch norm and a bias.

    On images it is a convolution followed by a leaky ReLU. On vectors it is dense, for logits.
    """

    def __init__(self, *args: Any, size: int = 3, padding: str = "SAME", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.size, self.padding = size, padding

    def build(self, shape: tuple[int, ...]) -> None:
        self.dense = len(shape) == 2
        window = () if self.dense else (self.size, self.size)
        initializer = keras.initializers.RandomNormal(stddev=0.05)
        size = *window, shape[-1], self.filters
        self.kernel = self.add_weight(size, initializer, autocast=False, name="kernel")
        super().build(shape)

    def initialize(self, x: tf.Tensor) -> None:
        """Set the gain so that each channel has unit variance on this batch."""
        u = tf.reshape(self._linear(x, 1.0, training=False), [-1, self.filters])
        self.gain.assign(tf.math.rsqrt(tf.nn.moments(u, [0])[1] + (1e-10 if self.dense else 1e-8)))

    def _linear(self, x: tf.Tensor, gain: tf.Tensor, training: bool) -> tf.Tensor:
        squares = tf.reduce_sum(tf.square(tf.reshape(self.kernel, [-1, self.filters])), axis=0)
        kernel = self.kernel * (gain * tf.math.rsqrt(squares))
        return tf.matmul(x, kernel) if self.dense else convolve(x, kernel, self.padding, training)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = self._linear(x, self.gain, training)
        if not training:
            y = tf.nn.bias_add(x, tf.cast(self.bias - self.mean, x.dtype))
            return y if self.dense else tf.nn.leaky_relu(y, SLOPE)
        if self.dense:
            mean = tf.reduce_mean(x, axis=0)
            y = x - mean + self.bias
        else:
            y, mean = centre_and_activate(x, tf.convert_to_tensor(self.bias))
        self.track((self.mean, mean))
        return y

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"size": self.size, "padding": self.padding}


@register
class BatchNorm(_Normalizing):
    """Batch norm by TensorFlow's fused kernel. Keras's layer takes many more passes."""

    def __init__(self, *args: Any, epsilon: float = 1e-4, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.epsilon = epsilon

    def build(self, shape: tuple[int, ...]) -> None:
        super().build(shape)
        self.variance = self.vector("variance", "ones", trainable=False)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        running = () if training else (self.mean, self.variance)
        y, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            x, self.gain, self.bias, *running, epsilon=self.epsilon, is_training=bool(training)
        )
        if training:
            self.track((self.mean, mean), (self.variance, variance))
        return y

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"epsilon": self.epsilon}


@register
class ConvBlock(BatchNorm):
    """A 3x3 convolution, an optional 2x2 max-pool, batch norm and a leaky ReLU.

    With `identity`, the first output channels start as copies of the inputs.
    """

    def __init__(
        self, *args: Any, pool: bool = False, identity: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.pool, self.identity = pool, identity

    def build(self, shape: tuple[int, ...]) -> None:
        initializer = keras.initializers.VarianceScaling(1 / 3, distribution="uniform")
        size = 3, 3, shape[-1], self.filters
        self.kernel = self.add_weight(size, initializer, autocast=False, name="kernel")
        super().build(shape)

    def initialize(self, x: tf.Tensor) -> None:
        if self.identity:
            kernel, copied = self.kernel.numpy(), min(x.shape[-1], self.filters)
            kernel[..., :copied] = 0
            kernel[1, 1, range(copied), range(copied)] = 1
            self.kernel.assign(kernel)

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = convolve(x, self.kernel, "SAME", training)
        if self.pool:
            x = tf.nn.max_pool2d(x, 2, 2, "VALID")
        return tf.nn.leaky_relu(super().call(x, training), SLOPE)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"pool": self.pool, "identity": self.identity}


@register
class DualHead(keras.layers.Layer):
    """Reads 2C logits as two heads: [rows, 2, C] in training, and otherwise the first alone."""

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        heads = tf.reshape(x, [-1, 2, x.shape[-1] // 2])
        return heads if training else heads[:, 0]


def pooled_head(
    outputs: int, dropout: float, initializer: Any = "glorot_uniform"
) -> list[keras.Layer]:
    """From feature maps to logits, in float32."""
    return [
        keras.layers.GlobalAveragePooling2D(dtype="float32"),
        keras.layers.Dropout(dropout, dtype="float32"),
        keras.layers.Dense(outputs, kernel_initializer=initializer, dtype="float32", name="logits"),
    ]
