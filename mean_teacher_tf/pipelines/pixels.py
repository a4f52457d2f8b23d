"""The paper's pipeline: the network sees standardised, augmented pixels."""

import dataclasses
from typing import Any

import keras
import tensorflow as tf

from mean_teacher_tf.augment.crop import MAX_CROP_RATIO, RandomCrop
from mean_teacher_tf.augment.views import Augment, AugmentCropPair
from mean_teacher_tf.base.lazy_array import evenly_spaced
from mean_teacher_tf.data.batches import Batch
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.images import originals
from mean_teacher_tf.networks.build import initialize
from mean_teacher_tf.pipelines import tiles
from mean_teacher_tf.pipelines.interface import Inputs, Pipeline
from mean_teacher_tf.pipelines.statistics import fitted_standardizer
from mean_teacher_tf.recipes.config import Config

IMAGES_FOR_INITIALIZING = 100
MAX_UNLABELED_TILES = 4000


class Pixels(Pipeline):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        augment = config.augment
        self.view = (AugmentCropPair if augment.random_crop else Augment)(
            noise=augment.noise,
            strong=augment.strong_augment,
            jitter=augment.jitter,
            recolour=augment.recolour,
            crop=augment.student_crop,
        )
        geometry: Any = {"shift": augment.shift, "rotate": augment.rotate, "zoom": augment.zoom}
        if config.data.task_entry.per_pixel:  # both views must stay aligned with the mask
            self.shared_view = Augment(flip=augment.flip, **geometry)
        else:
            own_flip = augment.flip and not augment.shared_flip
            self.view = dataclasses.replace(self.view, flip=own_flip, **geometry)
            self.shared_view = Augment(flip=augment.flip and augment.shared_flip)

    def prepare(self, train: Examples) -> Inputs:
        if (tiling := tiles.tiling_of(train)) and tiling.tile_size:
            pool = tiles.unlabeled(train, MAX_UNLABELED_TILES * self.uses_unlabeled, self.seed)
            train = tiles.on_disk(tiles.labeled(train) + pool.examples())
        standardize, crops = self._standardizer(train), None
        if self.augment.random_crop:
            crop = RandomCrop((self.augment.random_crop, 1), MAX_CROP_RATIO)
            source = train.originals or originals.of_pixels(train.images)
            crops = originals.RandomCrops(source, crop)
        view = dataclasses.replace(self.view, standardize=standardize)
        return Inputs(
            train.images, train.images.shape[1:], standardize, view, examples=train, crops=crops
        )

    def _standardizer(self, train: Examples) -> keras.Layer:
        return fitted_standardizer(self.model.standardize, train.images, train.digests)

    def initialize(self, network: keras.Sequential, inputs: Inputs) -> None:
        super().initialize(network, inputs)
        if any(hasattr(layer, "initialize") for layer in network.layers):
            sample = inputs.train[evenly_spaced(len(inputs.train), IMAGES_FOR_INITIALIZING)]
            initialize(network, inputs.view(sample, tf.constant([self.seed, -1]), "teacher"))

    def sample_views(self, inputs: Inputs, batch: Batch, step: int) -> list[tf.Tensor]:
        shared = self.shared_view(batch.inputs, tf.constant([step, 2]), "student")
        student_view = inputs.view(shared, tf.constant([step, 0]), "student")
        teacher_view = inputs.view(shared, tf.constant([step, 1]), "teacher")
        return [inputs.train[batch.ids], student_view, teacher_view]
