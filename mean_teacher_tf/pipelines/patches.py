"""Segmentation on a frozen backbone: each image is encoded once, into features for each patch."""

import keras
import numpy as np

from mean_teacher_tf.augment.features import JitterPatches
from mean_teacher_tf.backbones.interface import CELLS, PIXEL_CHANNELS
from mean_teacher_tf.base.lazy_array import LazyArray, OnDemand, evenly_spaced
from mean_teacher_tf.data import split
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.heads.patch_decoder import PatchDecoder, PatchPCA
from mean_teacher_tf.networks.build import build_network
from mean_teacher_tf.networks.spec import NetworkSpec
from mean_teacher_tf.pipelines import mask_views
from mean_teacher_tf.pipelines.frozen import Frozen
from mean_teacher_tf.pipelines.interface import Inputs

MAX_UNLABELED = 1000  # of a larger pool, a sample is encoded
MAX_VIEWS = 96  # over all the masks, since views matter less as masks are added
MAX_IMAGES_IN_MEMORY = 2000  # with more, each is projected whenever it is drawn
IMAGES_FOR_PCA, BATCH = 64, 8


class FrozenPatches(Frozen):
    def prepare(self, train: Examples) -> Inputs:
        size, labeled = train.images.shape[1], train.take(train.labeled)
        side = CELLS * size // (self.frozen_backbone(size).stride or 1)
        views = min(self.model.feature_views, MAX_VIEWS // len(labeled))
        examples = mask_views.with_views(labeled, views, side, self.augment.flip)
        if self.uses_unlabeled:
            pool = split.shuffled_unlabeled(train.labels, self.seed)
            examples += train.take(pool[:MAX_UNLABELED])
        features, pca = self.features(examples), PatchPCA(name="standardize")
        pca.build(features.shape)
        pca.adapt(features.take(evenly_spaced(len(features), IMAGES_FOR_PCA)).batches(BATCH))
        projected = _projected(features, pca)
        identity = keras.layers.Identity(dtype="float32")
        view = JitterPatches(self.augment.jitter, PIXEL_CHANNELS, identity)
        return Inputs(projected, projected.shape[1:], pca, view, examples=examples)

    def network(self, spec: NetworkSpec) -> keras.Sequential:
        decoder = PatchDecoder(spec.classes, self.model.l2_penalty, spec.dropout, name="logits")
        return build_network(self.model.network, spec, [decoder])


def _projected(rows: LazyArray, pca: PatchPCA) -> LazyArray:
    shape = pca.compute_output_shape(rows.shape)
    on_demand = LazyArray.of(OnDemand(shape, np.dtype("f4"), lambda ids: pca(rows[ids]).numpy()))
    if len(rows) > MAX_IMAGES_IN_MEMORY:
        return on_demand
    projected = np.empty(shape, np.float32)
    for start in range(0, len(rows), BATCH):
        projected[start : start + BATCH] = on_demand[start : start + BATCH]
    return LazyArray.of(projected)
