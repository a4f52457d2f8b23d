"""Training a pretrained backbone on pixels, starting from the head that it has while frozen."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import keras

from mean_teacher_tf.data.examples import Examples
from mean_teacher_tf.pipelines.frozen import FrozenFeatures
from mean_teacher_tf.pipelines.interface import Inputs
from mean_teacher_tf.pipelines.pixels import Pixels
from mean_teacher_tf.recipes.config import Config


@dataclass(frozen=True)
class FineTuning(Pixels):
    frozen: FrozenFeatures

    @classmethod
    def from_config(cls, config: Config) -> Self:
        pixels = Pixels.from_config(config)
        frozen = dataclasses.replace(FrozenFeatures.from_config(config), crops=0)
        return cls(pixels.augment, pixels.standardize, frozen)

    def prepare(self, train: Examples, classes: int) -> Inputs:
        unchanged = keras.layers.Rescaling(1.0, dtype="float32")  # the backbone scales pixels
        view = dataclasses.replace(self.augment, standardize=unchanged)
        inputs = Inputs(train.images, train.images.shape[1:], unchanged, view)
        if not self.frozen.features.mixed:
            return inputs
        start = self.frozen.prepare(train, classes)
        return dataclasses.replace(inputs, head=start.head, first_targets=start.first_targets)

    def initialize(self, network: keras.Sequential, inputs: Inputs, seed: int) -> None:
        self.frozen.initialize(network, inputs, seed)
        if inputs.head:
            network.get_layer("unit_parts").set_weights([inputs.head.centre, inputs.head.lengths])
