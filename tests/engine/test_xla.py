"""The step that GPUs run, compiled here for CPUs."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from mean_teacher_tf import resolve
from mean_teacher_tf.data.batches import Steps
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.recipes import presets
from mean_teacher_tf.training.build import build
from tests.helpers import class_folders, compilations, mask_folders, mirrored, tagged_table

QUIET = {"shift": 0, "rotate": 0, "zoom": 0, "noise": 0, "dropout": 0, "flip": False}
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("three_blocks")]

NETWORKS = {
    "convnet13": {"network": "convnet13", "standardize": "zca"},
    "compact": {"network": "compact", "standardize": "image", "consistency": "confident"},
    "speednet": {"network": "speednet", "method": "pi", "tau": 0.5, "consistency_weight": 100},
    "shake_shake": {"network": "shake_shake", "logit_distance": 0.01},
    "wrn28": {"network": "wrn28", "method": "pseudo_label", "weak_labeled": True},
    "resnext152": {"network": "resnext152", "random_crop": 0.5},
    "frozen": {"network": "pretrained", "feature_views": 1, "method": "temporal_ensembling"},
    "finetuned": {
        "network": "pretrained",
        "finetune": True,
        "preset": "digits",
        "student_crop": 0,
        "jitter": 0,
    },
}


def losses_and_update(flags, xla):
    """One step's loss, and how the student moved."""
    config = resolve(
        **flags, xla=xla, image_size=12, width=4, batch_size=8, precision="float32", rampup=0
    )
    setup = build(config, load_data(config).train.take(range(200)), mirrored(2))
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


def tiny(preset, transformer):
    """The preset with its own method, views, losses and optimizer, on a few small images."""
    values = presets.read(preset)
    flags = {"preset": preset, "labels": 6, "image_size": 16, "batch_size": 8, "width": 4}
    if values.get("task") == "segmentation":
        flags["dataset"] = mask_folders("masks", 8, 6)
    else:
        flags["dataset"] = class_folders("photos", 4)
    if values["network"] == "pretrained":
        flags |= {"backbone": str(transformer), "image_size": 32}
    if values["network"] == "convnet13":
        flags |= {"width_scale": 1 / 32}
    return flags


def assert_ready_for_a_gpu(flags, steps_per_execution=3):
    on_a_gpu = {"xla": "on", "precision": "bfloat16", "steps_per_execution": steps_per_execution}
    config = resolve(**flags, **on_a_gpu, steps=2)
    setup = build(config, load_data(config).train, mirrored(1))
    model, before = setup.model, setup.model.teacher.get_weights()
    with compilations() as count:
        for ends in ((0, 5), (5, 7)):
            logs = model.fit(Steps(setup.batches, *ends), callbacks=[setup.ema], verbose=0).history
    assert count == [1]
    assert np.isfinite(logs["loss"]).all() and model.step.numpy() == 7
    assert not np.array_equal(model.teacher.get_weights()[-1], before[-1])
    # A GPU's int32 variables lie in host memory, out of XLA's reach. On a CPU they would work.
    (traced,) = [each for function in traced_functions(model) for each in function]
    assert len(traced.variables) > len(model.trainable_weights)
    assert [each.name for each in traced.variables if each.dtype == tf.int32] == []


def traced_functions(model):
    functions = (each for each in vars(model.executor).values() if hasattr(each, "python_function"))
    return [each._list_all_concrete_functions() for each in functions]


@pytest.mark.gpu
@pytest.mark.parametrize("preset", presets.names())
def test_every_preset_compiles_once_and_would_run_on_a_gpu(preset, transformer):
    assert_ready_for_a_gpu(tiny(preset, transformer))


@pytest.mark.gpu
@pytest.mark.parametrize("steps_per_execution", [1, 50])
def test_so_does_fine_tuning_with_calls_of_other_lengths(steps_per_execution, transformer):
    assert_ready_for_a_gpu(tiny("photos_finetune", transformer), steps_per_execution)


@pytest.mark.gpu
def test_so_do_tags(transformer):
    table = tagged_table("tags.csv", 12, 8)
    assert_ready_for_a_gpu({"dataset": table, "backbone": str(transformer), "image_size": 16})
