"""Training a pretrained backbone on pixels, starting with the head that it has when frozen."""

import dataclasses

import keras

from mean_teacher_tf.backbones.interface import Backbone
from mean_teacher_tf.backbones.loading import load_backbone
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.heads import linear
from mean_teacher_tf.heads.patch_decoder import PatchDecoder, PatchPCA
from mean_teacher_tf.networks.build import build_network
from mean_teacher_tf.networks.spec import NetworkSpec
from mean_teacher_tf.pipelines.feature_cache import backbone_spec
from mean_teacher_tf.pipelines.frozen import FrozenFeatures
from mean_teacher_tf.pipelines.interface import Inputs
from mean_teacher_tf.pipelines.pixels import Pixels
from mean_teacher_tf.recipes import presets
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.resolve import labels_only

SHARED_WITH_START = (
    "dataset", "backbone", "image_size", "flip", "seed", "precision", "xla", "steps_per_execution"
)  # fmt: skip
FROZEN_STEPS_PER_STEP = 10  # at most, so that a short trial of fine-tuning stays short


class _WithBackbone(Pixels):
    def _standardizer(self, train: Examples) -> keras.Layer:
        return keras.layers.Identity(dtype="float32")  # the backbone scales pixels itself

    def _backbone(self, spec: NetworkSpec) -> Backbone:
        backbone = load_backbone(backbone_spec(self.model, spec.input_shape[0], spec.per_pixel))
        backbone.set_trainable_fraction(self.model.finetune_share)
        return backbone


class FineTuning(_WithBackbone):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.frozen = FrozenFeatures(config.replace(feature_views=0))

    def prepare(self, train: Examples) -> Inputs:
        inputs = super().prepare(train)
        if self.model.features != "mixed":
            return inputs
        start = self.frozen.prepare(train)
        weights = {"standardize": start.standardize.get_weights(), **start.initial_weights}
        return dataclasses.replace(
            inputs, initial_weights=weights, initial_targets=start.initial_targets
        )

    def network(self, spec: NetworkSpec) -> keras.Sequential:
        layers = [backbone := self._backbone(spec)]
        if backbone.mixed:
            layers.append(linear.NormalizeParts(backbone.part_sizes, name="standardize"))
        return build_network(self.model.network, spec, layers + linear.layers(spec))


class PatchFineTuning(_WithBackbone):
    """A decoder has no ridge regression, so the frozen recipe is trained first."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        values = presets.read("masks") | {name: config.flags()[name] for name in SHARED_WITH_START}
        values["steps"] = min(values["steps"], FROZEN_STEPS_PER_STEP * config.optimization.steps)
        # The larger of the two batch sizes is sure to cover the replicas.
        values["batch_size"] = max(values["batch_size"], config.optimization.batch_size)
        start = Config.from_flags(values | {"labeled_per_batch": values["batch_size"] // 2})
        self.start_config = start if self.uses_unlabeled else labels_only(start)

    def network(self, spec: NetworkSpec) -> keras.Sequential:
        decoder = PatchDecoder(spec.classes, self.model.l2_penalty, spec.dropout, name="logits")
        layers = [self._backbone(spec), PatchPCA(name="standardize"), decoder]
        return build_network(self.model.network, spec, layers)
