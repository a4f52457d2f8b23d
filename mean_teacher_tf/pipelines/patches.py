"""Segmentation on a frozen backbone: each image is encoded once, into features for each patch."""

from dataclasses import dataclass
from typing import Self

import keras
import numpy as np

from mean_teacher_tf.augment.features import JitterPatches
from mean_teacher_tf.base.lazy_array import LazyArray, OnDemand, evenly_spaced
from mean_teacher_tf.data import split
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.heads.patch_decoder import FINE, PIXEL_CHANNELS, PatchProjection
from mean_teacher_tf.inference import output
from mean_teacher_tf.pipelines import mask_views
from mean_teacher_tf.pipelines.feature_cache import FeatureCache
from mean_teacher_tf.pipelines.interface import Inputs, Pipeline
from mean_teacher_tf.recipes.config import Config

MAX_UNLABELED = 1000  # of a larger pool, a sample is encoded
MAX_VIEWS = 96  # over all the masks, since views matter less as masks are added
MAX_IMAGES_IN_MEMORY = 2000  # images. With more, each is projected whenever it is drawn.
IMAGES_FOR_PROJECTION, BATCH = 64, 8


@dataclass(frozen=True)
class FrozenPatches(Pipeline):
    features: FeatureCache
    views: int  # of each image that has a mask
    jitter: float
    uses_unlabeled: bool  # false for the labels-only twin, whose projection must not see them
    seed: int

    trains_quickly = True

    @classmethod
    def from_config(cls, config: Config) -> Self:
        features = FeatureCache.from_config(config)
        uses_unlabeled = config.method != "supervised"
        return cls(features, config.feature_views, config.jitter, uses_unlabeled, config.seed)

    def prepare(self, train: Examples, classes: int) -> Inputs:
        side = FINE * self.features.shape(train.images.shape[1])[0]
        labeled = train.take(train.labeled)
        views = min(self.views, MAX_VIEWS // len(labeled))
        examples = mask_views.with_views(labeled, views, side, self.features.flip)
        if self.uses_unlabeled:
            examples += train.take(
                split.shuffled_unlabeled(train.labels, self.seed)[:MAX_UNLABELED]
            )
        rows = self.plain(examples)

        projection = PatchProjection(name="standardize")
        projection.build(rows.shape)
        projection.adapt(rows.take(evenly_spaced(len(rows), IMAGES_FOR_PROJECTION)).batches(BATCH))
        view = JitterPatches(self.jitter, PIXEL_CHANNELS, keras.layers.Identity(dtype="float32"))
        return Inputs(
            _projected(rows, projection),
            projection.compute_output_shape(rows.shape[1:]),
            projection,
            view,
            examples=examples,
        )

    def plain(self, examples: Examples) -> LazyArray:
        rows = self.features.read(examples)
        return LazyArray(rows.parts, rows.index[:, 0])

    def embed(self, examples: Examples, teacher: keras.Sequential) -> output.Seen:
        rows = self.features.read(examples, encoder=teacher.get_layer("encoder"))
        return output.look_at_all(teacher, LazyArray(rows.parts, rows.index[:, 0]), encoded=True)

    def front_end(self, pixel_shape: tuple[int, ...]) -> list[keras.Layer]:
        return [self.features.encoder(pixel_shape[0])]


def _projected(rows: LazyArray, projection: PatchProjection) -> LazyArray:
    shape = projection.compute_output_shape(rows.shape)
    on_demand = LazyArray.of(
        OnDemand(shape, np.dtype("f4"), lambda ids: projection(rows[ids]).numpy())
    )
    if len(rows) > MAX_IMAGES_IN_MEMORY:
        return on_demand
    projected = np.empty(shape, np.float32)
    for start in range(0, len(rows), BATCH):
        projected[start : start + BATCH] = on_demand[start : start + BATCH]
    return LazyArray.of(projected)
