"""A frozen backbone encodes each image once, and the network is a head on those features."""

from dataclasses import dataclass
from typing import Self

import keras
import numpy as np

from mean_teacher_tf.augment.features import PickFeatures
from mean_teacher_tf.base.lazy_array import LazyArray, OnDemand
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.heads import ridge
from mean_teacher_tf.inference import output
from mean_teacher_tf.networks.standardize import UnitParts
from mean_teacher_tf.pipelines.feature_cache import FeatureCache
from mean_teacher_tf.pipelines.interface import Inputs, Pipeline
from mean_teacher_tf.pipelines.statistics import fitted_standardizer
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.registry import TASKS


@dataclass(frozen=True)
class FrozenFeatures(Pipeline):
    features: FeatureCache
    crops: int
    noise: float
    uses_unlabeled: bool  # false for the labels-only twin, whose closed-form fit must not see them
    seed: int

    trains_quickly = validates_always = True

    @classmethod
    def from_config(cls, config: Config) -> Self:
        features = FeatureCache.from_config(config)
        uses_unlabeled = config.method != "supervised"
        return cls(features, config.feature_views, config.noise, uses_unlabeled, config.seed)

    def prepare(self, train: Examples, classes: int) -> Inputs:
        rows = self.features.read(train, self.crops)
        plain = LazyArray(rows.parts, rows.index[:, 0])
        if not self.features.mixed:
            layer = fitted_standardizer("channel", plain, train.digests)
            return Inputs(rows, plain.shape[1:], layer, PickFeatures(self.noise, layer))

        seen = train.labeled | self.uses_unlabeled
        sizes = self.features.encoder(train.images.shape[1]).part_sizes
        fit = TASKS[train.label_store.task].closed_form
        assert fit is not None
        head = fit.load()(plain.take(seen), train.values[seen], classes, sizes, self.seed)
        layer = UnitParts(sizes, name="standardize")
        layer.build(plain.shape)
        layer.set_weights([head.centre, head.lengths])
        shape = len(plain), *head.probabilities(plain[:1]).shape[1:]
        initial_targets = OnDemand(shape, plain.dtype, lambda ids: head.probabilities(plain[ids]))
        view = PickFeatures(self.noise, layer)
        return Inputs(rows, plain.shape[1:], layer, view, head, LazyArray.of(initial_targets))

    def initialize(self, network: keras.Sequential, inputs: Inputs, seed: int) -> None:
        if inputs.head:
            logits = network.get_layer("logits")
            copies = logits.units // len(inputs.head.bias)  # a dual head starts as two of the same
            logits.set_weights(
                [np.tile(inputs.head.kernel, copies), np.tile(inputs.head.bias, copies)]
            )

    def plain(self, examples: Examples) -> LazyArray:
        rows = self.features.read(examples)
        return LazyArray(rows.parts, rows.index[:, 0])

    def vectors(self, examples: Examples) -> np.ndarray:
        """Vectors that say how alike the images are, before any has a label."""
        sizes = self.features.encoder(examples.images.shape[1]).part_sizes
        return ridge.comparable(self.plain(examples)[:], sizes)

    def embed(self, examples: Examples, teacher: keras.Sequential) -> output.Seen:
        features = self.features.read(examples, encoder=teacher.get_layer("encoder"))[:][:, 0]
        return output.Seen(*map(np.asarray, output.look(teacher, features, encoded=True)))

    def front_end(self, pixel_shape: tuple[int, ...]) -> list[keras.Layer]:
        return [self.features.encoder(pixel_shape[0])]
