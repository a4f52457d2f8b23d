"""The paper's pipeline: the network sees standardised, augmented pixels."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import keras
import tensorflow as tf

from mean_teacher_tf.augment.crop import AugmentOwnCrop
from mean_teacher_tf.augment.views import Augment
from mean_teacher_tf.base.lazy_array import LazyArray, evenly_spaced
from mean_teacher_tf.data.batches import Batch
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.images import originals
from mean_teacher_tf.networks.build import initialize
from mean_teacher_tf.pipelines.interface import Inputs, Pipeline
from mean_teacher_tf.pipelines.statistics import fitted_standardizer
from mean_teacher_tf.recipes.config import Config

IMAGES_FOR_INITIALIZING = 100


@dataclass(frozen=True)
class Pixels(Pipeline):
    augment: Augment
    shared: Augment
    standardize: str
    min_crop_area: float  # 0 for the framed pictures, with no crops

    @classmethod
    def from_config(cls, config: Config) -> Self:
        augment = (AugmentOwnCrop if config.random_crop else Augment)(
            noise=config.noise,
            strong=config.strong_augment,
            jitter=config.jitter,
            recolour=config.recolour,
        )
        geometry: dict[str, Any] = {
            "shift": config.shift,
            "rotate": config.rotate,
            "zoom": config.zoom,
        }
        if config.per_pixel:  # both views must stay on top of each other, and of the mask
            return cls(augment, Augment(flip=config.flip, **geometry), config.standardize, 0.0)
        own = dataclasses.replace(augment, flip=config.flip and not config.shared_flip, **geometry)
        shared = Augment(flip=config.flip and config.shared_flip)
        return cls(own, shared, config.standardize, config.random_crop)

    def shared_view(self) -> Augment:
        return self.shared

    def prepare(self, train: Examples, classes: int) -> Inputs:
        layer = fitted_standardizer(self.standardize, train.images, train.digests)
        return self._inputs(train, layer)

    def _inputs(self, train: Examples, standardize: keras.Layer) -> Inputs:
        view, crops = dataclasses.replace(self.augment, standardize=standardize), None
        if self.min_crop_area:
            stored = train.originals or originals.of_pixels(train.images)
            crops = originals.RandomCrops(stored, self.min_crop_area)
        return Inputs(train.images, train.images.shape[1:], standardize, view, crops=crops)

    def plain(self, examples: Examples) -> LazyArray:
        return examples.images

    def initialize(self, network: keras.Sequential, inputs: Inputs, seed: int) -> None:
        if not any(hasattr(layer, "initialize") for layer in network.layers):
            return
        sample = inputs.train[evenly_spaced(len(inputs.train), IMAGES_FOR_INITIALIZING)]
        initialize(network, inputs.view(sample, tf.constant([seed, -1]), "teacher"))

    def pictures(self, inputs: Inputs, batch: Batch, step: int) -> list[tf.Tensor]:
        shared = self.shared(batch.inputs, tf.constant([step, 2]), "student")
        student_view = inputs.view(shared, tf.constant([step, 0]), "student")
        teacher_view = inputs.view(shared, tf.constant([step, 1]), "teacher")
        return [inputs.train[batch.ids], student_view, teacher_view]
