"""What flags resolve to."""

from pathlib import Path

import numpy as np
import pytest

from mean_teacher_tf import UserError, resolve
from mean_teacher_tf.commands.train import read_config
from mean_teacher_tf.recipes import presets
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.flagfiles import as_flagfile, read_flagfile
from mean_teacher_tf.recipes.registry import METHODS
from tests.helpers import ROOT

PAIR = "hf://facebook/dinov2-small,hf://google/siglip2-base-patch16-224"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", {"preset": "digits", "labels": 50, "flip": False}),
        ("--labels=all", {"labels": None}),
        ("--dataset=cifar10 --labels=1000", {"consistency_weight": 2, "labeled_per_batch": 0}),
        ("--dataset=cifar10 --labels=4000", {"consistency_weight": 8, "steps": 150_000}),
        ("--dataset=cifar10 --labels=250", {"labeled_per_batch": 50}),
        ("--dataset=cifar10", {"labels": None, "consistency_weight": 100}),
        (
            "--dataset=cifar10 --labels=4000 --method=supervised",
            {"steps": 30_000, "labeled_per_batch": 100, "ema_decay": 0.999, "bn_momentum": 0.999},
        ),
        ("--dataset=svhn --labels=250", {"labeled_per_batch": 1, "flip": False, "steps": 180_000}),
        ("--dataset=svhn --labels=250 --method=supervised", {"steps": 40_000, "lr_rampdown": 0.25}),
        ("--dataset=svhn_cropped", {"consistency_weight": 100, "consistency_rows": "all"}),
        (
            "--dataset=cifar10 --labels=2000 --method=pi",
            {"consistency_weight": 4, "rampup": 4 / 15},
        ),
        ("--dataset=cifar10 --labels=4000 --method=pseudo_label", {"consistency_weight": 0.08}),
        ("--dataset=svhn --labels=500 --extra_images=100000", {"steps": 400_000, "rampup": 0.1}),
        ("--dataset=svhn --labels=500 --extra_images=500000", {"steps": 600_000}),
        (
            "--dataset=svhn --labels=500 --method=temporal_ensembling",
            {"preset": "laine_aila", "standardize": "image", "flip": False, "ema_decay": 0},
        ),
        ("--preset=shake_shake --labels=1000", {"width": 96, "steps": 22_680, "ema_decay": 0.97}),
        ("--preset=fixmatch --method=mean_teacher", {"width": 32, "consistency": "confident"}),
        ("--preset=fixmatch --method=supervised --learning_rate=1", {"learning_rate": 1}),
        ("--method=pseudo_label", {"consistency": "confident", "consistency_weight": 1 / 3}),
        ("--preset=cifar10_fast --method=pi", {"consistency": "mse"}),
        ("--consistency=kl --labeled_per_batch=32", {"consistency_weight": 1}),
        ("--preset=shake_shake --method=pseudo_label", {"consistency_weight": 124 / 512}),
        ("--dataset=cifar10 --method=temporal_ensembling", {"labels": None}),
        ("--preset=laine_aila --method=mean_teacher", {"ema_decay": 0.999}),
        ("--dataset=fashion_mnist --method=temporal_ensembling", {"consistency_weight": 15}),
        ("--tau=0.5", {"consistency": "tau"}),
        ("--dataset=. --preset=cifar10", {"labeled_per_batch": 50}),
        ("--dataset=mnist:3.0.1", {"preset": "small", "flip": False}),
        ("--dataset=fashion_mnist", {"preset": "small", "flip": True}),
        ("--dataset=mnist --preset=digits", {"labels": None}),
        ("--dataset=.", {"preset": "photos", "pipeline": "frozen_features"}),
        ("--dataset=. --finetune", {"preset": "photos_finetune", "pipeline": "fine_tuning"}),
        ("--dataset=. --network=compact", {"preset": "small", "weight_decay": 0.05}),
        ("--dataset=. --preset=photos --network=wrn28", {"preset": "small", "image_size": None}),
        ("--dataset=. --finetune", {"steps": 300, "guide": PAIR, "max_unlabeled": 6000}),
        ("--dataset=. --finetune --steps=900", {"steps": 900, "checkpoint_every": 20}),
        ("--dataset=. --finetune --backbone=hf://facebook/dinov2-small", {"guide": PAIR}),
        ("--dataset=. --finetune --backbone=hf://facebook/dinov2-base", {"guide": "none"}),
        ("--dataset=. --finetune --features=final", {"guide": "none"}),
        ("--dataset=. --finetune --method=freematch", {"guide": "none"}),
        ("--dataset=. --finetune --method=supervised", {"guide": "none"}),
        ("--dataset=. --preset=photos_finetune --nofinetune", {"preset": "photos"}),
        ("--dataset=fashion_mnist --network=pretrained", {"preset": "photos", "image_size": 224}),
        ("--dataset=. --preset=cifar10_fast", {"framing": "stretch"}),
        ("--unlabeled=.", {"framing": "stretch"}),
        ("--validation=100", {"framing": "crop"}),
        ("--network=pretrained", {"preset": "photos", "labels": 50, "flip": False}),
        ("--preset=cifar10_fast --finetune", {"preset": "photos_finetune", "labels": 4000}),
        ("--dataset=cifar10 --method=supervised --unlabeled=.", {"steps": 150_000}),
        ("--dataset=svhn --method=supervised --extra_images=9", {"steps": 180_000}),
        ("--preset=cifar10_fast", {"dataset": "cifar10", "labels": 4000}),
        ("--noflip --noise=0 --preset=cifar10", {"flip": False, "noise": 0}),
        ("--preset=shake_shake --batch_size=128", {"labeled_per_batch": 31, "learning_rate": 0.05}),
        ("--dataset=imagenet2012", {"labels": 128_000, "width": 128, "identify": "listing"}),
        ("--dataset=imagenet2012_subset/10pct", {"preset": "imagenet", "labels": None}),
        ("--preset=imagenet --dataset=.", {"framing": "inset", "caches_pixels": False}),
        ("--preset=imagenet --batch_size=320", {"labeled_per_batch": 160, "learning_rate": 0.2}),
        ("--dataset=imagenet2012 --finetune", {"identify": "content", "student_crop": 0.4}),
        ("--batch_size=8", {"labeled_per_batch": 2}),
        ("--dataset=cifar10 --steps=1500", {"ema_decay": 0.99, "bn_momentum": 0.9}),
        ("--dataset=cifar10 --steps=1500 --ema_decay=0.9999", {"ema_decay": 0.9999}),
    ],
)
def test_recipes(flags, expected):
    config = read_config(flags.split())
    values = config.flags() | {"pipeline": config.pipeline, "caches_pixels": config.caches_pixels}
    assert {name: values[name] for name in expected} == expected


def test_python_may_give_text_or_numpys_numbers():
    given = resolve(flip="false", steps=np.int64(10), noise=np.float32(0.5), rampup="1/4")
    plain = resolve(flip=False, steps=10, noise=0.5, rampup=0.25)
    assert given == plain and as_flagfile(given) == as_flagfile(plain)
    assert resolve(minutes="off", steps=10) == resolve(steps=10)


@pytest.mark.parametrize("flags", [{"flip": "no"}, {"flip": None}, {"noise": None}, {"steps": 1.5}])
def test_a_value_of_another_kind_is_named(flags):
    with pytest.raises(UserError, match=f"--{next(iter(flags))}=.* must be"):
        resolve(**flags)


@pytest.mark.parametrize("preset", presets.names())
@pytest.mark.parametrize("method", METHODS)
def test_config_flags_gives_the_same_recipe_again(preset, method):
    if METHODS[method].needs_single_label and preset.startswith("masks"):
        method = "mean_teacher"
    Path("a b=#c").mkdir()
    flags = [f"--preset={preset}", f"--method={method}", "--steps=77", "--dataset=a b=#c"]
    Path("more").mkdir()
    config = read_config([*flags, "--extra_labels=.", "--extra_labels=more"])
    Path("config.flags").write_text(as_flagfile(config))
    assert read_config(["--flagfile=config.flags"]) == config
    assert Config.from_flags(read_flagfile(as_flagfile(config))) == config


@pytest.mark.parametrize("preset", presets.names())
def test_a_presets_file_as_a_flagfile_is_that_preset(preset):
    dataset = "--dataset=." if preset.startswith("masks") else "--dataset=cifar10"
    as_file = read_config([f"--flagfile={ROOT}/flags/{preset}.flags", dataset])
    by_name = read_config(
        [f"--preset={preset}", dataset, f"--labels={as_file.data.labels or 'all'}"]
    )
    assert as_file.preset == preset and as_file.augment == by_name.augment
