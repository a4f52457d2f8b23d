"""Training a pretrained backbone on pixels, starting from the head that it has while frozen."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import keras

from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.pipelines.frozen import FrozenFeatures
from mean_teacher_tf.pipelines.interface import Inputs
from mean_teacher_tf.pipelines.pixels import Pixels
from mean_teacher_tf.recipes import presets
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.resolve import labels_only

FROZEN_STEPS_PER_STEP = 10  # at most, so that a short trial of fine-tuning stays short


@dataclass(frozen=True)
class FineTuning(Pixels):
    frozen: FrozenFeatures

    @classmethod
    def from_config(cls, config: Config) -> Self:
        pixels = Pixels.from_config(config)
        frozen = dataclasses.replace(FrozenFeatures.from_config(config), crops=0)
        return cls(pixels.augment, pixels.shared, pixels.standardize, pixels.min_crop_area, frozen)

    def prepare(self, train: Examples, classes: int) -> Inputs:
        inputs = self._inputs(train, _unscaled())
        if not self.frozen.features.mixed:
            return inputs
        start = self.frozen.prepare(train, classes)
        return dataclasses.replace(inputs, head=start.head, initial_targets=start.initial_targets)

    def initialize(self, network: keras.Sequential, inputs: Inputs, seed: int) -> None:
        self.frozen.initialize(network, inputs, seed)
        if inputs.head:
            network.get_layer("unit_parts").set_weights([inputs.head.centre, inputs.head.lengths])


@dataclass(frozen=True)
class PatchFineTuning(Pixels):
    """A decoder has no closed form, so the frozen recipe is trained first."""

    frozen_recipe: Config

    @classmethod
    def from_config(cls, config: Config) -> Self:
        pixels = Pixels.from_config(config)
        same = ["dataset", "backbone", "image_size", "flip", "seed"]
        same += ["precision", "xla", "steps_per_execution"]
        values = presets.read("masks") | {name: getattr(config, name) for name in same}
        values["steps"] = min(values["steps"], FROZEN_STEPS_PER_STEP * config.steps)
        # The larger of the two batches is sure to cover the replicas.
        values["batch_size"] = max(values["batch_size"], config.batch_size)
        values["labeled_per_batch"] = values["batch_size"] // 2
        frozen = Config(**values)
        frozen = labels_only(frozen) if config.method == "supervised" else frozen
        return cls(pixels.augment, pixels.shared, pixels.standardize, pixels.min_crop_area, frozen)

    def prepare(self, train: Examples, classes: int) -> Inputs:
        return dataclasses.replace(self._inputs(train, _unscaled()), starts_from=self.frozen_recipe)

    def initialize(self, network: keras.Sequential, inputs: Inputs, seed: int) -> None:
        """`Inputs.starts_from` gives it all its weights."""


def _unscaled() -> keras.Layer:
    """The backbone scales pixels itself."""
    return keras.layers.Rescaling(1.0, dtype="float32")
