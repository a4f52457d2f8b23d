"""Segmentation on a frozen backbone: each image is encoded once, into features for each patch."""

from collections.abc import Iterator

import keras
import numpy as np

from mean_teacher_tf.augment.features import JitterPatches
from mean_teacher_tf.backbones.interface import CELLS, PIXEL_CHANNELS
from mean_teacher_tf.base.archives import Arrays
from mean_teacher_tf.base.lazy_array import LazyArray, OnDemand, evenly_spaced
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.heads.patch_decoder import PatchDecoder, PatchPCA, with_sampled_pixels
from mean_teacher_tf.inference.model import InferenceModel, Outputs
from mean_teacher_tf.networks.build import build_network
from mean_teacher_tf.networks.spec import NetworkSpec
from mean_teacher_tf.pipelines import mask_views, tiles, unlike
from mean_teacher_tf.pipelines.frozen import Frozen
from mean_teacher_tf.pipelines.interface import Inputs
from mean_teacher_tf.recipes.schema import ModelConfig

MAX_UNLABELED = 500  # tiles. Of a larger pool, a sample is encoded.
MAX_VIEWS = 96  # over all the masks, since views matter less as masks are added
MAX_VIEWS_OF_TILES = 240
MAX_IN_MEMORY = 1000  # with more tiles, each is projected whenever it is drawn
MAX_CACHED = 2000  # the tiles of a larger set to score are encoded again each time
TILES_FOR_PCA, BATCH = 64, 8


class FrozenPatches(Frozen):
    def prepare(self, train: Examples) -> Inputs:
        size, labeled = train.images.shape[1], tiles.labeled(train)
        backbone = self.frozen_backbone(size)
        affordable = min(MAX_VIEWS // train.labeled.sum(), MAX_VIEWS_OF_TILES // len(labeled))
        views, side = (
            min(self.model.feature_views, affordable),
            CELLS * size // (backbone.stride or 1),
        )
        examples = mask_views.with_views(labeled, views, side, self.augment.flip)
        pool, left_out, centre = self._pool(train, labeled)
        examples += pool
        features = self.features(examples)
        pca = PatchPCA(backbone.pixel_channels, self.familiar_only, name="standardize")
        pca.build(features.shape)
        pca.adapt(features.take(evenly_spaced(len(features), TILES_FOR_PCA)).batches(BATCH), centre)
        rows = _projected(features, pca)
        identity = keras.layers.Identity(dtype="float32")
        view = JitterPatches(self.augment.jitter, PIXEL_CHANNELS, identity)
        return Inputs(rows, rows.shape[1:], pca, view, examples=examples, unlike=left_out)

    def _pool(self, train: Examples, labeled: Examples) -> tuple[Examples, Arrays, bool]:
        """The unlabelled tiles to train on, the pictures left out, and whether to centre tiles."""
        pool = tiles.unlabeled(train, MAX_UNLABELED * self.uses_unlabeled, self.seed)
        examples = pool.examples()
        if not (self.familiar_only and len(examples)):
            return examples, {}, False
        vectors = self._embeddings(examples)
        some_labeled = labeled.take(evenly_spaced(len(labeled), MAX_UNLABELED))
        is_unlike = unlike.find(vectors, self._embeddings(some_labeled))
        pictures, firsts, counts = np.unique(pool.owners, return_index=True, return_counts=True)
        is_left_out = np.add.reduceat(is_unlike, firsts, dtype=int) > counts / 2
        left_out = {
            "digests": pool.pictures.digests[pictures[is_left_out]],
            "vectors": (np.add.reduceat(vectors, firsts) / counts[:, None])[is_left_out],
        }
        centre = unlike.centring_helps(is_unlike, some_labeled.values)
        return examples.take(~is_unlike), left_out, centre

    def _embeddings(self, examples: Examples) -> np.ndarray:
        """The mean of the last layer's patches, as for unfamiliar images."""
        width = self.frozen_backbone(examples.images.shape[1]).part_sizes[0]
        batches = self.features(examples).batches(BATCH)
        return np.concatenate([each[..., :width].mean((1, 2), np.float32) for each in batches])

    def network(self, spec: NetworkSpec) -> keras.Sequential:
        layers = [decoder(self.model, spec, spec.input_shape[-1] - PIXEL_CHANNELS)]
        return build_network(self.model.network, spec, layers)

    def precompute(self, examples: Examples) -> None:
        if len(own := tiles.as_inputs(examples)) <= MAX_CACHED:
            self.features(own)

    def predict_inputs(self, model: InferenceModel, examples: Examples) -> Iterator[Outputs]:
        if len(examples) > MAX_CACHED:
            return model.predict_batches(examples.images)
        return super().predict_inputs(model, examples)


def decoder(model: ModelConfig, spec: NetworkSpec, components: int) -> PatchDecoder:
    per_pixel = components if model.decoder == "pixels" else None
    return PatchDecoder(spec.classes, model.l2_penalty, spec.dropout, per_pixel, name="logits")


def _projected(rows: LazyArray, pca: PatchPCA) -> LazyArray:
    def project(ids: np.ndarray) -> np.ndarray:
        return with_sampled_pixels(pca(rows[ids]).numpy(), pca.pixel_channels)

    shape = len(rows), *project(np.arange(1)).shape[1:]
    on_demand = LazyArray.of(OnDemand(shape, np.dtype("f4"), project))
    if len(rows) > MAX_IN_MEMORY:
        return on_demand
    projected = np.empty(shape, np.float32)
    for start in range(0, len(rows), BATCH):
        projected[start : start + BATCH] = on_demand[start : start + BATCH]
    return LazyArray.of(projected)
