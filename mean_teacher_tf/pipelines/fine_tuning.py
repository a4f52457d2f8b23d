"""Training a pretrained backbone on pixels, starting with the head that it has when frozen."""

import keras

from mean_teacher_tf.backbones.interface import Backbone
from mean_teacher_tf.backbones.loading import load_backbone
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.heads import linear
from mean_teacher_tf.heads.patch_decoder import PatchPCA
from mean_teacher_tf.networks.build import build_network
from mean_teacher_tf.networks.spec import NetworkSpec
from mean_teacher_tf.pipelines import patches
from mean_teacher_tf.pipelines.feature_cache import backbone_spec
from mean_teacher_tf.pipelines.pixels import Pixels
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.resolve import frozen_start


class _WithBackbone(Pixels):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if config.model.features == "mixed" or config.data.task_entry.per_pixel:
            self.start_config = frozen_start(config)

    def _standardizer(self, train: Examples) -> keras.Layer:
        return keras.layers.Identity(dtype="float32")  # the backbone scales pixels itself

    def _backbone(self, spec: NetworkSpec) -> Backbone:
        backbone = load_backbone(backbone_spec(self.model, spec.input_shape[0], spec.per_pixel))
        backbone.set_trainable_fraction(self.model.finetune_share)
        for member in backbone.members():
            member.drop_patches(spec.patch_dropout)
        return backbone


class FineTuning(_WithBackbone):
    def network(self, spec: NetworkSpec) -> keras.Sequential:
        layers = [backbone := self._backbone(spec)]
        if backbone.mixed:
            layers.append(linear.NormalizeParts(backbone.part_sizes, name="standardize"))
        return build_network(self.model.network, spec, layers + linear.layers(spec))


class PatchFineTuning(_WithBackbone):
    def network(self, spec: NetworkSpec) -> keras.Sequential:
        backbone = self._backbone(spec)
        pca = PatchPCA(backbone.pixel_channels, self.familiar_only, name="standardize")
        features_shape = backbone.compute_output_shape((1, *spec.input_shape))
        channels = pca.compute_output_shape(features_shape)[-1]
        layers = [backbone, pca, patches.decoder(self.model, spec, channels - pca.pixel_channels)]
        return build_network(self.model.network, spec, layers)
