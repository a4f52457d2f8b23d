"""Networks: each maps standardised inputs to logits.

This package loads as soon as Keras does (see the top-level `__init__`), so it imports no sibling
that itself imports TensorFlow.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import keras
import tensorflow as tf

from mean_teacher_tf.networks import compact, convnet13, pretrained, residual, speednet, standardize
from mean_teacher_tf.networks.layers import DualHead

__all__ = ["build", "initialize", "precision", "pretrained", "standardize"]


def build(
    name: str,
    shape: tuple[int, ...],
    classes: int,
    *,
    dropout: float,
    momentum: float,
    width: int = 32,
    backbone: str = "",
    dual_head: bool = False,
) -> keras.Sequential:
    """The network `name`. On feature vectors, `pretrained` is the head alone."""
    outputs = 2 * classes if dual_head else classes

    def on_backbone() -> list[keras.Layer]:
        encoder = [pretrained.load_encoder(backbone, shape[0])] if len(shape) == 3 else []
        return [*encoder, *pretrained.head(outputs, dropout)]

    families = {
        "convnet13": lambda: convnet13.layers(outputs, dropout, momentum),
        "compact": lambda: compact.layers(outputs, dropout, momentum, width),
        "speednet": lambda: speednet.layers(outputs, dropout, momentum, width),
        "shake_shake": lambda: residual.shake_shake(shape, outputs, dropout, momentum, width),
        "wrn28": lambda: residual.wrn28(shape, outputs, dropout, momentum, width),
        "pretrained": on_backbone,
    }
    split = [DualHead(dtype="float32", name="heads")] if dual_head else []
    return keras.Sequential([keras.Input(shape), *families[name](), *split], name=name)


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
