"""What the rest of the code may ask of a pipeline."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.augment.features import JitterPatches, PickFeatures
from mean_teacher_tf.augment.views import Augment
from mean_teacher_tf.backbones.interface import Backbone
from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.batches import Batch
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.images.originals import RandomCrops
from mean_teacher_tf.inference.model import InferenceModel, Outputs
from mean_teacher_tf.networks.build import build_network
from mean_teacher_tf.networks.spec import NetworkSpec
from mean_teacher_tf.pipelines import tiles
from mean_teacher_tf.recipes.config import Config

AnyView = Augment | PickFeatures | JitterPatches
WeightsByLayer = Mapping[str, list[np.ndarray]]


@dataclass(frozen=True)
class Inputs:
    """A training set, ready for a network."""

    train: LazyArray  # what batches are drawn from
    shape: tuple[int, ...]  # of one input to the network
    standardize: keras.Layer  # from pixels or a frozen backbone's features to such inputs
    view: AnyView
    initial_weights: WeightsByLayer = field(default_factory=dict)  # from a ridge regression
    initial_targets: LazyArray | None = None  # its probabilities for each training image
    examples: Examples | None = None  # what `train` holds, if not the training set as it stands
    crops: RandomCrops | None = None  # what batches hold in place of the rows of `train`
    unlike: Arrays = field(default_factory=dict)  # "digests" and "vectors" of pictures left out

    def mirrored_view(self) -> AnyView:
        """`view` with its weights copied into the current strategy: XLA reads only local ones."""
        own: keras.Layer = self.view.standardize
        layer = type(own).from_config(own.get_config())
        layer.build((None, *self.shape))
        layer.set_weights(own.get_weights())
        return dataclasses.replace(self.view, standardize=layer)


class Pipeline(ABC):
    trains_quickly = False  # whether training takes seconds, so that it can be done on every fold
    always_cross_validates = False  # even where there is a validation or a test set
    rounds = False  # whether its predictions come from features with fewer bits than an export's
    shared_view = Augment()  # applied once to a batch, before the student's and teacher's views
    start_config: Config | None = None  # a run to train first, whose head this one starts with

    def __init__(self, config: Config) -> None:
        self.model, self.augment, self.seed = config.model, config.augment, config.seed
        # The labels-only baseline must not fit anything to unlabelled images either.
        self.uses_unlabeled = config.algorithm.entry.uses_unlabeled
        self.familiar_only = config.algorithm.familiar_only

    @abstractmethod
    def prepare(self, train: Examples) -> Inputs:
        """Compute or fit whatever depends on the training images."""

    def network(self, spec: NetworkSpec) -> keras.Sequential:
        return build_network(self.model.network, spec)

    def initialize(self, network: keras.Sequential, inputs: Inputs) -> None:
        for name, weights in inputs.initial_weights.items():
            network.get_layer(name).set_weights(weights)

    def frozen_backbone(self, image_size: int) -> Backbone | None:
        """The backbone that comes before `Inputs.standardize`, if there is one."""
        return None

    def precompute(self, examples: Examples) -> None:  # noqa: B027
        """Fill any cache that `predict` reads."""

    def predict(self, model: InferenceModel, examples: Examples) -> Iterator[Outputs]:
        """A batch at a time, without augmentation. In segmentation, a batch is a whole picture."""
        return tiles.joined(self.predict_inputs(model, tiles.as_inputs(examples)), examples)

    def predict_inputs(self, model: InferenceModel, examples: Examples) -> Iterator[Outputs]:
        """For images or tiles, which the network takes as they are."""
        return model.predict_batches(examples.images)

    def sample_views(self, inputs: Inputs, batch: Batch, step: int) -> list[tf.Tensor]:
        """For TensorBoard: a batch's images and their two views, if the views are images."""
        return []
