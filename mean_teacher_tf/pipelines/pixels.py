"""The paper's pipeline: the network sees standardised, augmented pixels."""

import dataclasses
from dataclasses import dataclass
from typing import Self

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
    standardize: str

    @classmethod
    def from_config(cls, config: Config) -> Self:
        augment = Augment(
            flip=config.flip and not config.shared_flip,
            shift=config.shift,
            rotate=config.rotate,
            zoom=config.zoom,
            noise=config.noise,
            strong=config.strong_augment,
        )
        return cls(augment, config.standardize)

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
        student_view = inputs.view(images, tf.constant([step, 0]), "student")
        teacher_view = inputs.view(images, tf.constant([step, 1]), "teacher")
        return [images, student_view, teacher_view]
