"""A frozen backbone encodes each image once, and the network is a head on those features."""

from dataclasses import dataclass
from typing import Self

import keras
import numpy as np

from mean_teacher_tf.data.examples import Computed, Examples, Rows
from mean_teacher_tf.networks import answer
from mean_teacher_tf.networks.standardize import UnitParts
from mean_teacher_tf.pipelines import closed_form
from mean_teacher_tf.pipelines.feature_cache import FeatureCache
from mean_teacher_tf.pipelines.interface import Inputs, Pipeline
from mean_teacher_tf.pipelines.statistics import fitted_standardizer
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.registry import TASKS
from mean_teacher_tf.views.features import PickFeatures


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
        plain = Rows(rows.parts, rows.index[:, 0])
        if not self.features.mixed:
            layer = fitted_standardizer("channel", plain, train.digests)
            return Inputs(rows, plain.shape[1:], layer, PickFeatures(self.noise, layer))

        seen = train.labeled | self.uses_unlabeled
        sizes = self.features.encoder(train.images.shape[1]).part_sizes
        fit = TASKS[train.legend.task].closed_form
        assert fit is not None
        head = fit.load()(plain.take(seen), train.values[seen], classes, sizes, self.seed)
        layer = UnitParts(sizes, name="standardize")
        layer.build(plain.shape)
        layer.set_weights([head.centre, head.lengths])
        shape = len(plain), *head.probabilities(plain[:1]).shape[1:]
        first_targets = Computed(shape, plain.dtype, lambda ids: head.probabilities(plain[ids]))
        view = PickFeatures(self.noise, layer)
        return Inputs(rows, plain.shape[1:], layer, view, head, Rows.of(first_targets))

    def initialize(self, network: keras.Sequential, inputs: Inputs, seed: int) -> None:
        if inputs.head:
            logits = network.get_layer("logits")
            copies = logits.units // len(inputs.head.bias)  # a dual head starts as two of the same
            logits.set_weights(
                [np.tile(inputs.head.kernel, copies), np.tile(inputs.head.bias, copies)]
            )

    def plain(self, examples: Examples) -> Rows:
        rows = self.features.read(examples)
        return Rows(rows.parts, rows.index[:, 0])

    def vectors(self, examples: Examples) -> np.ndarray:
        """Vectors that say how alike the images are, before any has a label."""
        sizes = self.features.encoder(examples.images.shape[1]).part_sizes
        return closed_form.comparable(self.plain(examples)[:], sizes)

    def embed(self, examples: Examples, teacher: keras.Sequential) -> answer.Seen:
        features = self.features.read(examples, encoder=teacher.get_layer("encoder"))[:][:, 0]
        return answer.Seen(*map(np.asarray, answer.look(teacher, features, encoded=True)))

    def front_end(self, pixel_shape: tuple[int, ...]) -> list[keras.Layer]:
        return [self.features.encoder(pixel_shape[0])]
