"""The step that GPUs run, compiled here for two CPU replicas."""

import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf

from mean_teacher_tf import resolve
from mean_teacher_tf.data import sources
from mean_teacher_tf.data.batches import Steps
from mean_teacher_tf.training.build import build
from tests.helpers import mirrored

QUIET = {"shift": 0, "rotate": 0, "zoom": 0, "noise": 0, "dropout": 0, "flip": False}
NOISY = {"shift": 2, "rotate": 10, "zoom": 0.1, "noise": 0.1, "dropout": 0.3, "flip": True}
pytestmark = pytest.mark.usefixtures("three_blocks")

NETWORKS = {
    "convnet13": {"network": "convnet13", "standardize": "zca"},
    "compact": {"network": "compact", "standardize": "image", "consistency": "confident"},
    "speednet": {"network": "speednet", "method": "pi", "tau": 0.5, "consistency_weight": 100},
    "shake_shake": {"network": "shake_shake", "logit_distance": 0.01},
    "wrn28": {"network": "wrn28", "method": "pseudo_label", "weak_labeled": True},
    "resnext152": {"network": "resnext152", "random_crop": 0.5},
    "frozen": {"network": "pretrained", "feature_views": 1, "method": "temporal_ensembling"},
    "finetuned": {"network": "pretrained", "finetune": True, "preset": "digits"},
}


def losses_and_update(flags, xla):
    """One step's loss, and how the student moved."""
    config = resolve(
        **flags, xla=xla, image_size=12, width=4, batch_size=8, precision="float32", rampup=0
    )
    data = sources.load(config)
    data = dataclasses.replace(data, train=data.train.take(range(200)))
    setup = build(config, data, mirrored(2))
    model = setup.model
    model.compile("sgd", jit_compile=model.xla)  # Adam would magnify rounding errors

    def flat():
        return np.concatenate([w.numpy().ravel() for w in model.student.trainable_weights])

    # Past the step with no consistency weight, and with a head that lets gradients through.
    model.step.assign(5)
    head = model.student.get_layer("logits").kernel
    head.assign(np.random.default_rng(0).normal(0, 0.1, head.shape))
    before = flat()
    logs = model.fit(Steps(setup.batches, 5, 6), steps_per_epoch=1, verbose=0).history
    return np.array(logs["loss"]), flat() - before


@pytest.mark.parametrize("name", NETWORKS)
def test_without_noise_it_agrees_with_the_uncompiled_step(name, backbone, monkeypatch):
    monkeypatch.setattr(keras.random, "uniform", lambda shape, seed: tf.fill(shape, 0.3))  # Shake's
    flags = NETWORKS[name] | QUIET | {"backbone": str(backbone)}
    for compiled, plain in zip(
        *(losses_and_update(flags, xla) for xla in ("on", "off")), strict=True
    ):
        assert np.linalg.norm(plain) > 0
        assert np.linalg.norm(compiled - plain) < 0.02 * np.linalg.norm(plain)


@pytest.mark.parametrize("name", ["compact", "speednet", "shake_shake", "frozen"])
def test_it_compiles_with_every_augmentation(name, backbone, monkeypatch):
    compiled, function = [], tf.function

    def spy(*args, **kwargs):
        compiled.append(kwargs.get("jit_compile"))
        return function(*args, **kwargs)

    monkeypatch.setattr(tf, "function", spy)
    flags = (
        NETWORKS[name]
        | NOISY
        | {"backbone": str(backbone), "strong_augment": name in ("compact", "speednet")}
    )
    if name == "compact":
        flags |= {"random_crop": 0.5, "recolour": 0.4}
    if name == "speednet":  # the nearest-pixel warp
        flags |= {"rotate": 0, "zoom": 0}
    loss, update = losses_and_update(flags, "on")
    assert True in compiled
    assert np.isfinite(loss).all() and np.isfinite(update).all() and update.any()
