"""What the command line says to bad flags."""

import subprocess
import sys
from pathlib import Path

import pytest

from mean_teacher_tf.commands import COMMANDS
from mean_teacher_tf.recipes.config import FLAGS
from tests.helpers import ROOT


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--lables=50", "--lables is not a flag. Did you mean --labels?"),
        ("cifar10", "cifar10 is not a flag"),
        ("--preset=huge", "--preset=huge must be one of cifar10,"),
        ("--preset=small", "needs a --dataset"),
        ("--method=magic", "--method=magic must be one of"),
        ("--method=pi --consistency=confident", "Use --method=pseudo_label"),
        ("--method=pseudo_label --consistency=mse", "needs --consistency=confident"),
        ("--tau=0.5 --consistency=mse", "needs --consistency=tau"),
        ("--extra_images=10", "needs a set with an extra split"),
        ("--steps=0", "--steps=0 must be"),
        ("--steps=ten", "--steps=ten must be"),
        ("--steps=", "--steps= must be"),
        ("--learning_rate=nan", "--learning_rate=nan must be"),
        ("--dropout=1", "--dropout=1.0 must be"),
        ("--flip=maybe", "--flip=maybe"),
        ("--labels=0", "--labels=0 must be"),
        ("--labels=55", "try 50 or 60"),
        ("--labels=5000", "--labels=5000 is more than the 1,297"),
        ("--labels=1290", "needs 129 images of each class"),
        ("--validation=1297", "--validation=1297 leaves none"),
        ("--labeled_per_batch=65", "exceeds --batch_size=64"),
        ("--replicas=3", "these do: 1, 2, 4, 8, 16."),
        ("--dataset=./nowhere", "--dataset=./nowhere: no such"),
        ("--dataset=cifar11", "--dataset=cifar11 is not a folder"),
        ("--dataset=huggingface:mnist", "no such file"),
        ("--rampup=500", "a fraction of the run"),
        ("--labeled_per_batch=64", "no room for unlabelled"),
        ("--dataset=imdb_reviews", "not an image classification set"),
        ("--unlabeled=nowhere", "--unlabeled=nowhere: no such"),
        ("--flagfile=nowhere", "nowhere"),
    ],
)
def test_bad_flags_get_one_line_before_anything_is_written(refused, flags, words):
    assert words in refused("train", *flags.split())
    assert not Path("runs").exists()


def test_help_does_not_import_tensorflow():
    program = f"""
import contextlib, sys
from mean_teacher_tf.commands import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert not {{"tensorflow", "keras"}} & set(sys.modules)
"""
    shown = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert all(name in shown for name in [*FLAGS, "--export_dir", "--count", "--vary"])


def test_the_reference_lists_every_flag():
    page = (ROOT / "docs/training.md").read_text()
    assert [name for name in FLAGS if f"`--{name}`" not in page] == []
