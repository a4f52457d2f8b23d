"""SigLIP from Hugging Face's files, and several backbones as one."""

import io
import json
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import save_file
from scipy.special import softmax

from mean_teacher_tf import UserError, listening, load, resolve, train
from mean_teacher_tf.backbones import hugging_face
from mean_teacher_tf.backbones.interface import BackboneSpec
from mean_teacher_tf.backbones.loading import load_backbone
from mean_teacher_tf.heads import ridge
from mean_teacher_tf.pipelines import feature_cache
from tests.helpers import class_folders, read_json

WIDTH, HIDDEN, HEADS = 8, 12, 2


def make_siglip(folder):
    """Two blocks with random weights, for 2 x 2 patches of 8 pixels, and a large text half."""
    linear = {"mlp.fc1": (HIDDEN, WIDTH), "mlp.fc2": (WIDTH, HIDDEN)}
    block = linear | {"layer_norm1": (WIDTH,), "layer_norm2": (WIDTH,)}
    block |= {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
    head = linear | {"layernorm": (WIDTH,), "attention.out_proj": (WIDTH, WIDTH)}
    layers = {"embeddings.patch_embedding": (WIDTH, 3, 8, 8), "post_layernorm": (WIDTH,)}
    for prefix, own in (("encoder.layers.0", block), ("encoder.layers.1", block), ("head", head)):
        layers |= {f"{prefix}.{name}": shape for name, shape in own.items()}
    shapes = {f"{name}.weight": shape for name, shape in layers.items()}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in layers.items()}
    shapes |= {"embeddings.position_embedding.weight": (4, WIDTH), "head.probe": (1, 1, WIDTH)}
    shapes["head.attention.in_proj_weight"] = 3 * WIDTH, WIDTH
    shapes["head.attention.in_proj_bias"] = (3 * WIDTH,)
    random = np.random.default_rng(0)
    weights = {name: random.normal(0, 0.5, shape).astype("f4") for name, shape in shapes.items()}
    Path(folder).mkdir()
    named = {f"vision_model.{name}": value for name, value in weights.items()}
    save_file(named | {"text_model.all": np.zeros(10**5, "f4")}, f"{folder}/model.safetensors")
    config = {"model_type": "siglip", "vision_config": {"num_attention_heads": HEADS}}
    Path(folder, "config.json").write_text(json.dumps(config))
    return weights


def by_hand(w, pixels):
    """The pooled output for one image, as the paper describes it."""

    def dense(x, name):
        return x @ w[f"{name}.weight"].reshape(len(w[f"{name}.bias"]), -1).T + w[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    def attend(*projected):
        heads = zip(*(np.hsplit(each, HEADS) for each in projected), strict=True)
        return np.hstack([softmax(q @ k.T / np.sqrt(q.shape[1]), 1) @ v for q, k, v in heads])

    def mlp(x, name):
        x = dense(x, f"{name}.mlp.fc1")
        x = x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2
        return dense(x, f"{name}.mlp.fc2")

    patches = (pixels / 127.5 - 1).reshape(2, 8, 2, 8, 3).transpose(0, 2, 4, 1, 3).reshape(4, -1)
    x = dense(patches, "embeddings.patch_embedding") + w["embeddings.position_embedding.weight"]
    for layer in ("encoder.layers.0", "encoder.layers.1"):
        normed = norm(x, f"{layer}.layer_norm1")
        mixed = attend(*(dense(normed, f"{layer}.self_attn.{c}_proj") for c in "qkv"))
        x = x + dense(mixed, f"{layer}.self_attn.out_proj")
        x = x + mlp(norm(x, f"{layer}.layer_norm2"), layer)
    x = norm(x, "post_layernorm")
    kernels, biases = (np.split(w[f"head.attention.in_proj_{n}"], 3) for n in ("weight", "bias"))
    inputs = zip((w["head.probe"][0], x, x), kernels, biases, strict=True)
    x = dense(
        attend(*(a @ kernel.T + bias for a, kernel, bias in inputs)), "head.attention.out_proj"
    )
    return (x + mlp(norm(x, "head.layernorm"), "head"))[0]


@pytest.mark.parametrize(("mixed", "parts"), [(True, 7), (False, 1)])
def test_it_gives_siglips_pooled_output(mixed, parts):
    weights = make_siglip("siglip")
    pixels = np.random.default_rng(1).integers(0, 256, (3, 16, 16, 3), np.uint8)
    features = load_backbone(BackboneSpec("siglip", 16, mixed))(pixels)
    assert features.shape == (3, parts * WIDTH)
    assert_allclose(features[:, :WIDTH], [by_hand(weights, each) for each in pixels], atol=2e-4)


def test_only_the_image_half_is_downloaded_once_and_its_size_is_said_first(monkeypatch):
    make_siglip("hub")
    sizes, said = [], []

    class Remote(io.BytesIO):
        def read(self, size):
            sizes.append(size)
            assert len(sizes) < 3 or "MB to download" in said[0].text
            return super().read(size)

    contents = Path("hub/model.safetensors").read_bytes()
    monkeypatch.setattr(huggingface_hub.HfFileSystem, "open", lambda *_, **__: Remote(contents))
    monkeypatch.setattr(hugging_face, "download", lambda backbone, name: f"hub/{name}")
    with listening(said.append):
        first = load_backbone(BackboneSpec("hf://made/up", 16))
    assert sum(sizes) < len(contents) / 10
    shutil.rmtree("hub")
    contents = b""
    other_size = load_backbone(BackboneSpec("hf://made/up", 24))
    assert_allclose(other_size.patch_kernel, first.patch_kernel)


def test_several_backbones_add_their_kernels_by_their_widths():
    features = np.random.default_rng(0).normal(size=(6, 10)).astype("f4")
    both = ridge.similarity_vectors(features, ridge.Parts.of((2, 3), (5,)))
    one = ridge.similarity_vectors(features[:, :5], ridge.Parts.of((2, 3)))
    other = ridge.similarity_vectors(features[:, 5:], ridge.Parts.of((5,)))
    assert_allclose(both @ both.T, (2 * one @ one.T + 5 * other @ other.T) / 7, atol=1e-6)


@pytest.mark.slow
def test_a_pair_reuses_each_ones_features_and_is_saved_and_exported(transformer, cli, monkeypatch):
    make_siglip("siglip")
    folders = {"dataset": class_folders("set", 4), "unlabeled": class_folders("pool", 3, start=70)}
    flags = folders | {"image_size": 16, "steps": 5, "precision": "float32"}
    train(resolve(backbone=str(transformer), **flags), save=False)
    encoded, encode = [], feature_cache.encode_all
    monkeypatch.setattr(
        feature_cache, "encode_all", lambda b, *rest: encoded.append(type(b)) or encode(b, *rest)
    )
    run = train(resolve(backbone=f"{transformer},siglip", **flags))
    assert {each.__name__ for each in encoded} == {"PooledViT"}
    shutil.rmtree("siglip")
    for model in ("teacher", "labels_only"):
        labels = [each.label for each in load(run.path, model).predict("pool")]
        assert labels == ["blue"] * 3 + ["green"] * 3 + ["red"] * 3
    for kind in ("onnx", "litert"):
        cli("export", f"--run_dir={run.path}", f"--export_dir={kind}", f"--format={kind}")
        assert read_json(f"{kind}/1/manifest.json")["check"]["largest_gap"] < 1e-3


def test_segmentation_takes_one_backbone():
    with pytest.raises(UserError, match="takes one backbone, such as --backbone=a"):
        load_backbone(BackboneSpec("a,b", 16, dense=True))
