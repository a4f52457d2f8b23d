"""A trained model with named parts. Evaluation, prediction and every export run through it."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.backbones.interface import Backbone
from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.dataset import inference_batch_size
from mean_teacher_tf.inference.output import CalibratedOutput

BATCHES_BEFORE_XLA = 5  # it takes seconds to compile a transformer, which a few images do not repay


class Outputs(NamedTuple):
    """Tensors or arrays, with one row for each image."""

    probabilities: Any
    unfamiliar: Any
    logits: Any
    features: Any  # the penultimate layer's, averaged over any grid
    embeddings: Any  # the first part of the backbone's embedding, or else `features`
    masks: Any = ()  # of whole pictures, whose tiles have been stitched

    @property
    def for_scoring(self) -> np.ndarray:
        return self.masks if len(self.masks) else self.probabilities

    @classmethod
    def concatenate(cls, batches: Iterable[Outputs]) -> Outputs:
        """Without any masks, which differ in size."""
        return cls(*map(np.concatenate, zip(*(each[:-1] for each in batches), strict=True)))


@dataclass(frozen=True, eq=False)
class InferenceModel:
    """pixels -> backbone -> body -> head -> output, in float32."""

    pixel_shape: tuple[int, ...]
    backbone: Backbone | None
    body: list[keras.Layer]  # standardisation and any hidden layers
    head: list[keras.Layer]  # from the layer named "logits" on
    output: CalibratedOutput
    takes_features: bool = False  # whether its inputs have been through the backbone already

    @classmethod
    def from_layers(cls, pixel_shape: tuple[int, ...], layers: Iterable[Any]) -> InferenceModel:
        """The parts of `to_keras`, or of any other layers in that order."""
        *rest, output = layers
        rest = rest[1:] if isinstance(rest[0], keras.layers.Identity) else rest  # before a backbone
        backbone = rest.pop(0) if isinstance(rest[0], Backbone) else None
        logits = [layer.name for layer in rest].index("logits")
        return cls(tuple(pixel_shape), backbone, rest[:logits], rest[logits:], output)

    def to_keras(self) -> keras.Sequential:
        first = [self.backbone] if self.backbone and not self.takes_features else []
        inputs = keras.Input(self.input_spec.shape[1:], dtype=self.input_spec.dtype.name)
        layers = [*first, *self.body, *self.head, self.output]
        for i, layer in enumerate(layers):  # a user's layer may have the name of one of ours
            layer.name += "_" if layer.name in (each.name for each in layers[:i]) else ""
        return keras.Sequential([inputs, *layers], name="teacher")

    @functools.cached_property
    def on_features(self) -> InferenceModel:
        """The same model, for a frozen backbone's cached features."""
        return dataclasses.replace(self, takes_features=True)

    @functools.cached_property
    def input_spec(self) -> tf.TensorSpec:
        shape = None, *self.pixel_shape
        if self.backbone and self.takes_features:
            return tf.TensorSpec(self.backbone.compute_output_shape(shape), tf.float32, "features")
        return tf.TensorSpec(shape, tf.uint8, "images")

    def __call__(self, x: tf.Tensor) -> Outputs:
        embeddings = None
        if self.backbone:
            x = x if self.takes_features else self.backbone(x, training=False)
            embeddings = _pooled(x[..., : self.backbone.part_sizes[0]])
        features = _through(self.body, x)
        logits, features = _through(self.head, features), _pooled(features)
        embeddings = features if embeddings is None else embeddings
        unfamiliar = self.output.is_unfamiliar(embeddings)
        return Outputs(self.output(logits), unfamiliar, logits, features, embeddings)

    @functools.cached_property
    def traced(self) -> Callable[[Any], Outputs]:
        return tf.function(self.__call__, input_signature=[self.input_spec], autograph=False)

    def predict(self, batch: np.ndarray) -> Outputs:
        batch = np.asarray(batch, self.input_spec.dtype.as_numpy_dtype)
        is_worth_compiling = (
            self.backbone and self.backbone.gains_from_xla and not self.takes_features
        ) and len(batch) == self.batch_size
        if is_worth_compiling and next(self._full_batches) >= BATCHES_BEFORE_XLA:
            return self.on_features.predict(self._compiled_backbone(batch))
        return Outputs(*map(np.asarray, self.traced(batch)))

    @functools.cached_property
    def _full_batches(self) -> Iterator[int]:
        return itertools.count()

    @functools.cached_property
    def _compiled_backbone(self) -> Callable[[np.ndarray], Any]:
        encode = functools.partial(cast("Backbone", self.backbone).encode, precision="float32")
        return tf.function(encode, jit_compile=True, autograph=False)

    @property
    def batch_size(self) -> int:
        on_gpu = bool(tf.config.list_logical_devices("GPU"))
        return inference_batch_size(self.input_spec.shape[1:], on_gpu)

    def predict_batches(self, inputs: LazyArray) -> Iterator[Outputs]:
        return map(self.predict, inputs.batches(self.batch_size))


def _through(layers: list[keras.Layer], x: tf.Tensor) -> tf.Tensor:
    return functools.reduce(lambda x, layer: layer(x, training=False), layers, x)


def _pooled(x: tf.Tensor) -> tf.Tensor:
    x = tf.cast(x, tf.float32)
    return tf.reduce_mean(x, [1, 2]) if len(x.shape) == 4 else x
