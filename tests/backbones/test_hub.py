"""Each family of backbone, as a tiny local preset: its features are right, or it is refused."""

import json
import sys
from pathlib import Path

import keras
import keras_hub
import numpy as np
import pytest
from keras_hub import models
from numpy.testing import assert_allclose

from mean_teacher_tf import UserError
from mean_teacher_tf.backbones import vit_weights
from mean_teacher_tf.backbones.interface import BackboneSpec
from mean_teacher_tf.backbones.loading import load_backbone

SHAPE = (16, 16, 3)
PIXELS = np.random.default_rng(0).integers(0, 256, (2, *SHAPE), np.uint8)
IMAGENET = (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
TINY = {"patch_size": 4, "num_layers": 4, "hidden_dim": 8, "num_heads": 2, "image_shape": SHAPE}
TEXT = {"vocabulary_size": 9, "embedding_dim": 8, "hidden_dim": 8, "num_layers": 1, "num_heads": 2}


def dinov2(**options):
    return models.DINOV2Backbone(
        **TINY, intermediate_dim=12, position_embedding_shape=(16, 16), **options
    )


def vit():
    return models.ViTBackbone(**TINY, mlp_dim=12)


def deit():
    return models.DeiTBackbone(**TINY, intermediate_dim=12)


def dinov3():
    return models.DINOV3Backbone(**TINY, intermediate_dim=12, num_register_tokens=2)


def swin():
    return models.SwinTransformerBackbone(SHAPE, 4, depths=(1, 1), num_heads=(1, 1), window_size=2)


def hgnetv2():
    return models.HGNetV2Backbone(
        depths=[1, 1],
        embedding_size=4,
        hidden_sizes=[6, 8],
        stem_channels=[3, 4, 4],
        hidden_act="relu",
        use_learnable_affine_block=False,
        stackwise_stage_filters=[[4, 4, 6, 1, 1, 3], [6, 4, 8, 1, 1, 3]],
        apply_downsample=[False, True],
        use_lightweight_conv_block=[False, False],
    )


def resnet():
    return models.ResNetBackbone([64], [3], [64, 8], [1, 1], [1, 2], "basic_block")


def clip():
    vision = models.CLIPVisionEncoder(**TINY, intermediate_dim=12, name="vision")
    return models.CLIPBackbone(
        vision, models.CLIPTextEncoder(**TEXT, intermediate_dim=8, name="text"), 8
    )


def siglip():
    vision = models.SigLIPVisionEncoder(**TINY, intermediate_dim=12, name="vision")
    return models.SigLIPBackbone(
        vision, models.SigLIPTextEncoder(**TEXT, intermediate_dim=8, name="text")
    )


def as_preset(backbone):
    """With random biases and gains too, so that none can be dropped unnoticed."""
    random = np.random.default_rng(0)
    for weight in backbone.trainable_weights:
        weight.assign(random.normal(0, 0.3, weight.shape))
    backbone.save_to_preset("preset")
    return str(Path("preset").absolute()), models.Backbone.from_preset("preset")


def statistics(activations):
    flat = np.reshape(activations, (len(PIXELS), -1, activations.shape[-1]))
    return [flat.mean(1), flat.std(1)]


def token_and_statistics(tokens, leading):
    return [tokens[:, 0], *statistics(tokens[:, leading:])]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "expected", "middle_parts"),
    [
        (vit, lambda net: token_and_statistics(net(IMAGENET), 1), 4),
        (deit, lambda net: token_and_statistics(net(IMAGENET), 2), 0),
        (dinov3, lambda net: token_and_statistics(net({"pixel_values": IMAGENET}), 3), 4),
        (swin, lambda net: statistics(net(IMAGENET)), 0),
        (hgnetv2, lambda net: statistics(net(IMAGENET)["stage2"]), 4),
        (resnet, lambda net: statistics(net(IMAGENET)), 2),
        (clip, lambda net: token_and_statistics(net.vision_encoder({"images": IMAGENET}), 1), 0),
        (siglip, lambda net: [net.get_vision_embeddings(IMAGENET)], 0),
    ],
)
def test_a_familys_features_and_that_they_survive_saving(make, expected, middle_parts):
    preset, original = as_preset(make())
    encoder = load_backbone(BackboneSpec(preset, 16, mixed=True))
    features, final = encoder(PIXELS).numpy(), expected(original)
    assert_allclose(
        features[:, : sum(encoder.part_sizes[: len(final)])], np.hstack(final), atol=1e-4
    )
    assert len(encoder.part_sizes) == len(final) + middle_parts
    assert sum(encoder.part_sizes) == features.shape[1]
    keras.Sequential([keras.Input(SHAPE, dtype="uint8"), encoder]).save("saved.keras")
    assert_allclose(keras.saving.load_model("saved.keras")(PIXELS), features, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"num_register_tokens": 2, "use_swiglu_ffn": True}])
def test_our_transformer_is_dinov2_and_later_needs_no_keras_hub(options, monkeypatch):
    preset, original = as_preset(dinov2(**options))
    leading = 1 + options.get("num_register_tokens", 0)
    taps = [original.output, original.pyramid_outputs["stage2"], original.pyramid_outputs["stage3"]]
    final, half, three_quarters = keras.Model(original.input, taps)({"images": IMAGENET})
    expected = token_and_statistics(final, leading)
    expected += statistics(half[:, leading:]) + statistics(three_quarters[:, leading:])
    assert_allclose(
        load_backbone(BackboneSpec(preset, 16, mixed=False))(PIXELS), final[:, 0], atol=1e-4
    )
    load_backbone(BackboneSpec(preset, 16, mixed=True))

    monkeypatch.setitem(sys.modules, "keras_hub", None)
    encoder = load_backbone(BackboneSpec(preset, 16, mixed=True))
    assert_allclose(encoder(PIXELS), np.hstack(expected), atol=1e-4)
    rounded = encoder.encode(PIXELS, "bfloat16")
    assert 0 < np.abs(rounded - encoder(PIXELS)).max() < 0.1


def test_positions_are_interpolated_as_in_pytorch():
    """The values are torch.nn.functional.interpolate's, for a bicubic 5x5 to 2x2."""
    positions = (np.arange(25.0) ** 2).reshape(25, 1)
    assert_allclose(
        vit_weights.resized_positions(positions, 2, False).ravel(),
        [16.3446, 44.796, 300.546, 399.9697],
        rtol=1e-5,
    )


def test_a_hugging_face_model_gets_its_own_scaling():
    preset, original = as_preset(vit())
    halves = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    Path(preset, "preprocessor_config.json").write_text(json.dumps(halves))
    features = load_backbone(BackboneSpec(preset, 16, mixed=False))(PIXELS)
    assert_allclose(features, original(PIXELS / 127.5 - 1)[:, 0], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("make", [deit, clip])
def test_a_backbone_of_one_size_names_it(make):
    with pytest.raises(UserError, match="needs --image_size=16, not 32"):
        load_backbone(BackboneSpec(as_preset(make())[0], 32, mixed=True))


def test_a_text_model_is_refused_by_name():
    preset, _ = as_preset(keras_hub.models.BertBackbone(9, 1, 1, 4, 4))
    with pytest.raises(UserError, match="is a BertBackbone, which is not supported"):
        load_backbone(BackboneSpec(preset, 16, mixed=True))
