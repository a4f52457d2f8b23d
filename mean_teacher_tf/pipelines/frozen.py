"""A frozen backbone encodes each image once, and the network is a head on those features."""

from collections.abc import Iterator

import numpy as np

from mean_teacher_tf.augment.features import PickFeatures
from mean_teacher_tf.backbones.interface import Backbone
from mean_teacher_tf.base.lazy_array import LazyArray, OnDemand
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.heads import ridge
from mean_teacher_tf.heads.linear import NormalizeParts
from mean_teacher_tf.inference.model import InferenceModel, Outputs
from mean_teacher_tf.pipelines import feature_cache
from mean_teacher_tf.pipelines.interface import Inputs, Pipeline
from mean_teacher_tf.pipelines.statistics import fitted_standardizer
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.schema import NO_GUIDE


class Frozen(Pipeline):
    trains_quickly = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.task, self.precision = config.data.task_entry, config.runtime.precision

    def frozen_backbone(self, image_size: int) -> Backbone:
        spec = feature_cache.backbone_spec(self.model, image_size, self.task.per_pixel)
        return feature_cache.shared_backbone(spec)

    def features(self, examples: Examples, backbone: Backbone | None = None) -> LazyArray:
        """A saved model brings its own `backbone`, so that the original need not be at hand."""
        backbone = backbone or self.frozen_backbone(examples.images.shape[1])
        views = feature_cache.read(backbone, examples, self.precision)
        return LazyArray(views.parts, views.index[:, 0])

    def precompute(self, examples: Examples) -> None:
        self.features(examples)

    def predict_inputs(self, model: InferenceModel, examples: Examples) -> Iterator[Outputs]:
        return model.on_features.predict_batches(self.features(examples, model.backbone))


class FrozenFeatures(Frozen):
    """A linear head on each image's embedding."""

    always_cross_validates = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.rounds, self.guide = self.precision != "float32", None
        if config.model.guide != NO_GUIDE:
            unguided = config.replace(backbone=config.model.guide, guide=NO_GUIDE, feature_views=0)
            self.guide = FrozenFeatures(unguided)

    def prepare(self, train: Examples) -> Inputs:
        backbone, crops = self.frozen_backbone(train.images.shape[1]), self.model.feature_views
        views = feature_cache.read(backbone, train, self.precision, crops, self.augment.flip)
        whole = LazyArray(views.parts, views.index[:, 0])
        if not backbone.mixed:
            layer = fitted_standardizer("channel", whole, train.digests)
            return Inputs(views, whole.shape[1:], layer, PickFeatures(self.augment.noise, layer))

        assert self.task.ridge_head is not None
        used, classes = train.labeled | self.uses_unlabeled, len(train.label_store.classes)
        fit = self.task.ridge_head.load()
        guide = None if train.labeled.all() else self.guide
        guesses = guide.prepare(train).initial_targets if guide else None
        labels, parts = train.values[used], _parts(backbone)
        head = fit(whole.take(used), labels, classes, parts, self.seed, guesses)
        layer = NormalizeParts(backbone.part_sizes, name="standardize")
        layer.build(whole.shape)
        layer.set_weights([head.centre, head.lengths])
        heads = 1 if self.model.logit_distance is None else 2  # a dual head starts as two copies
        weights = {"logits": [np.tile(head.kernel, heads), np.tile(head.bias, heads)]}
        shape = len(whole), *head.probabilities(whole[:1]).shape[1:]
        targets = OnDemand(shape, whole.dtype, lambda ids: head.probabilities(whole[ids]))
        view = PickFeatures(self.augment.noise, layer)
        return Inputs(
            views, whole.shape[1:], layer, view, weights, guesses or LazyArray.of(targets)
        )

    def similarity_vectors(self, examples: Examples) -> np.ndarray:
        """Vectors whose dot products say how alike the images are. They need no labels."""
        parts = _parts(self.frozen_backbone(examples.images.shape[1]))
        return ridge.similarity_vectors(self.features(examples)[:], parts)


def _parts(backbone: Backbone) -> ridge.Parts:
    return ridge.Parts.of(*(each.part_sizes for each in backbone.members()))
