"""Fine-tuning a tiny transformer: its start, its guide, its rates and its verdict."""

import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from mean_teacher_tf import UserError, load, resolve, train
from mean_teacher_tf.backbones.interface import Backbone, BackboneSpec
from mean_teacher_tf.backbones.loading import load_backbone
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.recipes import flagfiles, registry
from mean_teacher_tf.runs import lock
from mean_teacher_tf.runs.teacher import load_teacher
from mean_teacher_tf.training.artifacts import Wanted
from mean_teacher_tf.workflows.plan import plan
from tests.helpers import assert_same_state, class_folders, last_checkpoint, mirrored, read_csv


@pytest.mark.slow
def test_it_starts_from_the_frozen_head_and_moves_only_the_last_blocks(hard, cli):
    frozen = train(hard(steps=10, logit_distance=0.01), save=False)
    flags = {"finetune": True, "finetune_share": 0.5, "shift": 2, "logit_distance": 0.01}
    still = train(hard(**flags, steps=1, learning_rate=1e-9), save=False)
    assert_allclose(still.predictions("test"), frozen.predictions("test"), atol=1e-3)

    config = hard(**flags, steps=10, learning_rate=0.01)
    tuned = train(config, serve=False, verdict=False)
    before, after = last_checkpoint(still.path), last_checkpoint(tuned.path)
    first, last = (f"teacher/block{number}/expand_kernel" for number in (1, 2))
    assert_array_equal(before[first], after[first])
    assert np.abs(before[last] - after[last]).max() > 1e-3
    saved = load_teacher(tuned).predict(load_data(config).test.images[:]).probabilities
    assert_allclose(saved, tuned.predictions("test"), atol=1e-4)
    cli("suggest", f"--run_dir={tuned.path}", "--count=3", "--output=next.csv")
    assert len(read_csv("next.csv")) == 3


def built(config):
    return plan(config, load_data(config), Wanted())[0].build(mirrored(1))[0]


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_each_earlier_block_learns_more_slowly(optimizer, recipe):
    rates = {"learning_rate": 1, "lr_rampup": 0, "backbone_lr_scale": 0.1, "layer_decay": 0.5}
    flags = {"finetune": True, "steps": 1, "optimizer": optimizer}
    model = built(recipe(dataset=class_folders("set", 2), **flags, **rates)).model
    weights = model.student.trainable_weights
    before = [weight.numpy() for weight in weights]
    gradients = [tf.ones(weight.shape) for weight in weights]
    model.distribute_strategy.run(lambda: model.update_student(gradients))
    moves = {
        weight.path.removeprefix("pretrained/"): (old - weight.numpy()).mean()
        for weight, old in zip(weights, before, strict=True)
    }
    expected = {
        "backbone/final_norm_gain": 0.1,
        "block2/expand_kernel": 0.1,
        "block1/expand_kernel": 0.05,
        "backbone/positions": 0.025,
    }
    relative = {name: moves[name] / moves["logits/kernel"] for name in expected}
    assert relative == pytest.approx(expected, rel=1e-3)


def test_only_the_student_in_training_drops_patches(transformer):
    flags = {"backbone": str(transformer), "image_size": 32, "patch_dropout": 0.75, "steps": 1}
    config = resolve(dataset=class_folders("set", 2), finetune=True, precision="float32", **flags)
    model, whole = built(config).model, load_backbone(BackboneSpec(str(transformer), 32))
    student, teacher = (network.get_layer("backbone") for network in (model.student, model.teacher))
    images = np.random.default_rng(0).uniform(0, 255, (1, 32, 32, 3)).repeat(100, axis=0)
    assert_allclose(student(images), whole(images), atol=1e-5)
    assert_allclose(teacher(images, training=True), whole(images), atol=1e-5)
    dropped = student(images, training=True).numpy()
    assert len(np.unique(dropped[:, 0].round(3))) == 4  # each image keeps one of its four patches


class Oracle(Backbone):
    """It tells images apart by the mean of their red and green."""

    def embedding(self, images, precision, training):
        return [tf.reduce_mean(images[..., :2], [1, 2])]


class Blind(Backbone):
    def embedding(self, images, precision, training):
        return [tf.sin(1000 * tf.reshape(images, [-1, 16 * 16 * 3]))]


def oracle(spec):
    return Oracle()


def blind(spec):
    return Blind()


def test_a_guide_gives_the_targets_and_the_head_but_is_not_in_the_model(monkeypatch):
    for name in ("oracle", "blind"):
        monkeypatch.setitem(registry.BACKBONES, name, registry.Entry(f"{__name__}:{name}"))
    flags = {"dataset": class_folders("set", 20), "labels": 6, "image_size": 16, "steps": 1}

    def errors(guide):
        config = resolve(**flags, finetune=True, backbone="blind", guide=guide, precision="float32")
        state, pool = built(config), load_data(config).train
        truth = [pool.label_store.classes.index(Path(name).parent.name) for name in pool.names]
        assert type(state.inference.backbone) is Blind
        guesses = state.model.method.initial_targets.numpy(), state.predict(pool)
        return [np.mean(each.argmax(1) != truth) for each in guesses]

    assert errors("oracle") == [0, 0]
    assert min(errors("none")) > 0.3


@pytest.mark.parametrize(
    "flags", [{"guide": "other", "network": "compact"}, {"layer_decay": 0.9}, {"student_crop": 0.5}]
)
def test_its_flags_are_refused_where_they_would_do_nothing(flags):
    with pytest.raises(UserError, match=f"--{next(iter(flags))} .*needs"):
        resolve(dataset=class_folders("set", 1), **flags)


def test_a_gpu_takes_more_steps_over_a_larger_pool(monkeypatch):
    on_cpu = resolve(dataset=class_folders("set", 1), finetune=True)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [kind])
    on_gpu = resolve(dataset="set", finetune=True)
    assert on_gpu.optimization.steps > 4 * on_cpu.optimization.steps
    assert on_gpu.data.max_unlabeled > on_cpu.data.max_unlabeled


def begin(config):
    """Write the directories of all the job's runs, and train nothing."""
    splits = load_data(config)
    for planned in plan(config, splits, Wanted(verdict=True)):
        with lock.locked(planned.run, planned.config, splits):
            pass


def test_a_run_keeps_its_recipe_when_a_gpu_comes_or_from_its_flag_file(recipe, monkeypatch):
    flags = {"dataset": class_folders("set", 4), "labels": 6, "finetune": True, "run_dir": "run"}
    begin(on_cpu := recipe(**flags))
    begin(resolve(**flagfiles.read_flagfile(Path("run/config.flags").read_text()), run_dir="run"))
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [kind])
    assert recipe(**flags).recipe() == on_cpu.recipe()
    assert recipe(**flags | {"run_dir": "new"}).recipe() != on_cpu.recipe()


def test_a_published_set_is_not_cached_at_the_backbones_size():
    assert not resolve(dataset="cifar100", network="pretrained", finetune=True).caches_pixels


@pytest.mark.slow
def test_a_run_that_ends_worse_than_it_began_ships_its_frozen_start(transformer, cli):
    class_folders("set", 8)
    flags = f"--backbone={transformer}", "--image_size=16", "--labels=15", "--run_dir=run"
    ruinous = "--finetune", "--steps=4", "--learning_rate=100"
    output = cli("train", "--dataset=set", "--group_column=none", *flags, *ruinous)
    assert "With labels only, for 25% of the steps" in output
    assert "10 steps are to come" in output  # with the baseline, and a fold for each
    assert "Fine-tuning made it worse" in output and "Ship the frozen start" in output
    assert Path("run/frozen/export/1/saved_model.pb").exists()
    assert "the frozen start, which the verdict named" in cli(
        "predict", "--run_dir=run", "--images=set", "--output=guesses.csv"
    )
    assert {each.label for each in load("run").predict("set/red")} == {"red"}


@pytest.mark.slow
def test_without_a_verdict_it_still_says_that_it_ended_worse(transformer, cli):
    flags = f"--backbone={transformer}", "--image_size=16", "--labels=100", "--run_dir=run"
    ruinous = "--finetune", "--steps=4", "--learning_rate=100"
    output = cli("train", "--dataset=digits", "--network=pretrained", *flags, *ruinous)
    assert "Fine-tuning made it worse" in output and "--model=frozen" in output
    assert not Path("run/verdict.json").exists()
    cli("export", "--run_dir=run", "--model=frozen", "--export_dir=served")
    assert Path("served/1/saved_model.pb").exists()


@pytest.mark.slow
def test_it_resumes_exactly(transformer, capsys):
    flags = {"backbone": str(transformer), "guide": str(transformer), "image_size": 32, "labels": 6}
    flags |= {"dataset": class_folders("set", 4), "steps": 4, "checkpoint_every": 2}
    for name in ("whole", "resumed"):
        config = resolve(**flags, finetune=True, run_dir=name)
        run = train(config, save=False)
    for file in (run.result_file, max(run.checkpoints.iterdir())):
        file.unlink()
    train(config, save=False)
    assert_same_state("whole", "resumed")
    assert re.findall(r"(\d+) steps are to come", capsys.readouterr().out) == ["4", "4", "2"]


@pytest.mark.slow
def test_with_nothing_to_score_it_says_that_the_gain_is_unknown(recipe, capsys):
    config = recipe(dataset=class_folders("set", 2), finetune=True, steps=1)
    train(config, serve=False, verdict=False)
    assert "not known whether fine-tuning improved" in " ".join(capsys.readouterr().out.split())
