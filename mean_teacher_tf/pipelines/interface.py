"""What the rest of the code may ask of a pipeline."""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import keras
import tensorflow as tf

from mean_teacher_tf.augment.features import JitterPatches, PickFeatures
from mean_teacher_tf.augment.views import Augment
from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.batches import Batch
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.images.originals import RandomCrops
from mean_teacher_tf.heads.ridge import Head
from mean_teacher_tf.inference import output
from mean_teacher_tf.recipes.config import Config

AnyView = Augment | PickFeatures | JitterPatches


@dataclass(frozen=True)
class Inputs:
    """One training set, ready for a network."""

    train: LazyArray  # what batches are drawn from
    shape: tuple[int, ...]  # of one row, as the network takes it
    standardize: keras.Layer  # from a pipeline's `plain` rows to those
    view: AnyView
    head: Head | None = None  # where the network starts, if a closed-form fit has said
    initial_targets: LazyArray | None = None  # that head's probabilities for each training image
    examples: Examples | None = None  # what the rows are, if not the training images as they stand
    starts_from: Config | None = None  # a quicker recipe, whose trained layers the network takes
    crops: RandomCrops | None = None  # what batches hold in place of the rows of `train`

    @property
    def view_layer(self) -> keras.Layer:
        """What the view standardises with: `standardize`, unless `train` has been through that."""
        return self.view.standardize

    def mirrored_view(self) -> AnyView:
        """`view` with its weights copied into the current strategy: XLA reads only local ones."""
        own = self.view_layer
        layer = type(own).from_config(own.get_config())
        layer.build((None, *self.shape))
        layer.set_weights(own.get_weights())
        return dataclasses.replace(self.view, standardize=layer)


class Pipeline(ABC):
    # Whether training takes seconds, so that every cross-validation fold can be afforded.
    trains_quickly = False
    validates_always = False  # whether the folds are worth their time even beside a held-out set

    @classmethod
    @abstractmethod
    def from_config(cls, config: Config) -> Self:
        """Pick out the flags that this pipeline needs."""

    @abstractmethod
    def prepare(self, train: Examples, classes: int) -> Inputs:
        """Compute or fit whatever depends on the training images."""

    @abstractmethod
    def plain(self, examples: Examples) -> LazyArray:
        """`examples` as they go into `Inputs.standardize`, without augmentation."""

    def embed(self, examples: Examples, teacher: keras.Sequential) -> output.Seen:
        """What a saved teacher makes of each image, as arrays."""
        return output.look_at_all(teacher, examples.images)

    def shared_view(self) -> Augment:
        """What is done to a batch once, before the student and the teacher get their views."""
        return Augment()

    def initialize(self, network: keras.Sequential, inputs: Inputs, seed: int) -> None:  # noqa: B027
        """Set a new network's weights from the data."""

    def front_end(self, pixel_shape: tuple[int, ...]) -> list[keras.Layer]:
        """The layers that do in a saved model what `plain` does in training."""
        return []

    def pictures(self, inputs: Inputs, batch: Batch, step: int) -> list[tf.Tensor]:
        """For TensorBoard: a batch's images and their two views, if those are pictures."""
        return []

    def classifier(
        self, pixel_shape: tuple[int, ...], inputs: Inputs, network: keras.Model, last: keras.Layer
    ) -> keras.Sequential:
        """One model from pixels to probabilities: the one that is saved and served."""
        pixels = keras.Input(pixel_shape, dtype="uint8")
        layers = [*self.front_end(pixel_shape), inputs.standardize, network]
        return keras.Sequential([pixels, *layers, last], name="teacher")
