"""Keras can load our layers, whichever module a program imports first."""

import subprocess
import sys

import pytest

from tests.helpers import importing_the_checkout

pytestmark = pytest.mark.slow

LAYERS = "BatchNorm CalibratedOutput GroupedConv PatchDecoder Shake Transformer ViT ZCA"


@pytest.mark.parametrize("first", ["backbones.vit", "data.batches", "runs.teacher"])
def test_every_layer_is_registered(first):
    program = f"import mean_teacher_tf.{first}, keras; print(*keras.saving.get_custom_objects())"
    names = subprocess.check_output([sys.executable, "-c", program], env=importing_the_checkout())
    assert {f"mean_teacher_tf>{name}" for name in LAYERS.split()} <= set(names.decode().split())
