"""Checkpoint entries have names, and a run's identity has no paths."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

from mean_teacher_tf import MeanTeacher, UserError, resolve
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.runs import checkpoints
from mean_teacher_tf.runs.identity import identity
from tests.by_hand import fit, linear


def state_of_a_new_model(steps=0):
    model = MeanTeacher(linear(keras.layers.Dense(4)))
    model.compile("adam")
    if steps:
        fit(model, steps=steps)
    return dict(checkpoints.variables_of(model))


def test_a_checkpoint_outlives_one_more_variable_but_not_another_network(capsys):
    saved = {name: np.asarray(v.numpy()) for name, v in state_of_a_new_model(steps=2).items()}
    assert {"student/dense/kernel:2", "optimizer/dense/kernel:2/momentum"} <= saved.keys()
    checkpoints.save(Path(), saved)

    grown = {"method/threshold": keras.Variable(0.5)} | state_of_a_new_model()
    checkpoints.restore(Path(), grown)
    assert all(np.array_equal(grown[name].numpy(), saved[name]) for name in saved)
    assert "has no method/threshold" in capsys.readouterr().err
    with pytest.raises(UserError, match="no student/dense/kernel of this shape"):
        checkpoints.restore(Path(), {"student/dense/kernel": keras.Variable(np.zeros(9))})


def test_a_local_backbone_counts_by_its_content(backbone):
    def identity_with(folder):
        config = resolve(network="pretrained", backbone=str(folder), image_size=8)
        return identity(config, load_data(config))

    shutil.copytree(backbone, "copy")
    assert identity_with("copy") == identity_with(backbone)
    with open("copy/model.weights.h5", "ab") as weights:
        weights.write(b"\0")
    assert identity_with("copy") != identity_with(backbone)
