"""Building a network by name, and initialising it from data."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.networks.layers import DualHead
from mean_teacher_tf.networks.spec import NetworkSpec
from mean_teacher_tf.recipes.registry import NETWORKS


def build_network(name: str, spec: NetworkSpec, layers: Any = None) -> keras.Sequential:
    """Without `layers`, they come from the function that `name` is registered with."""
    layers = layers or NETWORKS[name].load()(spec)
    if not (isinstance(layers, list) and layers and getattr(layers[-1], "name", "") == "logits"):
        raise UserError(f'--network={name} must return a list of layers, the last named "logits".')
    if spec.dual_head:
        layers.append(DualHead(dtype="float32", name="heads"))
    network = keras.Sequential(
        [keras.Input(spec.input_shape), *layers], name=name.rpartition(":")[2]
    )
    _refuse_unsafe_convolutions(name, network)
    return network


def _refuse_unsafe_convolutions(name: str, layer: keras.Layer) -> None:
    """On AVX2, oneDNN gets this one kind of kernel's gradient wrong, or crashes."""
    for inner in getattr(layer, "layers", ()):
        _refuse_unsafe_convolutions(name, inner)
    if not (isinstance(layer, keras.layers.Conv2D) and layer.built):
        return
    if layer.kernel_size == (1, 1) and max(layer.strides) > 1 and layer.kernel.shape[2] < 8:
        raise UserError(
            f"--network={name} has a strided 1x1 convolution of under 8 channels, which TensorFlow "
            "trains wrongly on some CPUs. Leave the stride to a MaxPooling2D(1, stride) before it."
        )


def initialize(network: keras.Sequential, batch: tf.Tensor) -> None:
    """Data-dependent initialisation: each layer sees one training-mode batch, in order."""
    for layer in network.layers:
        if hasattr(layer, "initialize"):
            layer.initialize(batch)
        statistics = [(weight, weight.numpy()) for weight in layer.non_trainable_weights]
        batch = layer(batch, training=True)
        for weight, value in statistics:
            weight.assign(value)


@contextmanager
def precision(name: str) -> Iterator[None]:
    """Layers made inside compute in this precision. Their weights stay in float32."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_bfloat16" if name == "bfloat16" else "float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
