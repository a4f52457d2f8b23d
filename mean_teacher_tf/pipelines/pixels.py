"""The paper's pipeline: the network sees standardised, augmented pixels."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf import networks
from mean_teacher_tf.data.examples import Examples, Rows, spread
from mean_teacher_tf.pipelines.interface import Inputs, Pipeline
from mean_teacher_tf.pipelines.statistics import fitted_standardizer
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.views.augment import Augment

IMAGES_FOR_INITIALIZING = 100


@dataclass(frozen=True)
class Pixels(Pipeline):
    augment: Augment
    shared: Augment
    standardize: str

    @classmethod
    def from_config(cls, config: Config) -> Self:
        augment = Augment(noise=config.noise, strong=config.strong_augment, jitter=config.jitter)
        geometry: dict[str, Any] = {
            "shift": config.shift,
            "rotate": config.rotate,
            "zoom": config.zoom,
        }
        if config.per_pixel:  # both views must stay on top of each other, and of the mask
            return cls(augment, Augment(flip=config.flip, **geometry), config.standardize)
        own = dataclasses.replace(augment, flip=config.flip and not config.shared_flip, **geometry)
        return cls(own, Augment(flip=config.flip and config.shared_flip), config.standardize)

    def shared_view(self) -> Augment:
        return self.shared

    def prepare(self, train: Examples, classes: int) -> Inputs:
        layer = fitted_standardizer(self.standardize, train.images, train.digests)
        view = dataclasses.replace(self.augment, standardize=layer)
        return Inputs(train.images, train.images.shape[1:], layer, view)

    def plain(self, examples: Examples) -> Rows:
        return examples.images

    def initialize(self, network: keras.Sequential, inputs: Inputs, seed: int) -> None:
        sample = inputs.train[spread(len(inputs.train), IMAGES_FOR_INITIALIZING)]
        networks.initialize(network, inputs.view(sample, tf.constant([seed, -1]), "teacher"))

    def pictures(self, inputs: Inputs, rows: np.ndarray, step: int) -> list[tf.Tensor]:
        images = tf.cast(rows, tf.float32)
        shared = self.shared(images, tf.constant([step, 2]), "student")
        student_view = inputs.view(shared, tf.constant([step, 0]), "student")
        teacher_view = inputs.view(shared, tf.constant([step, 1]), "teacher")
        return [images, student_view, teacher_view]
