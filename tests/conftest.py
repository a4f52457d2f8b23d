import gc
import os
import sys
import tempfile

from mean_teacher_tf.commands import startup

# Before TensorFlow loads. Child processes inherit these.
startup.set_environment()
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ |= {"TF_NUM_INTRAOP_THREADS": "1", "OMP_NUM_THREADS": "1"}
if "gpu" not in sys.argv:  # only `pytest -m gpu` sees GPUs
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # compiling outweighs running
os.environ.pop("TF_CONFIG", None)
gc.set_threshold(100_000)  # tracing makes many objects, and searching them slows every test
CACHE = tempfile.TemporaryDirectory()
os.environ["MEAN_TEACHER_CACHE"] = CACHE.name

import hypothesis
import pillow_heif
import pytest
import tensorflow as tf

from mean_teacher_tf.commands import main
from mean_teacher_tf.networks import residual, resnext
from tests import made_up_imagenet

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 4
)
pillow_heif.register_heif_opener()  # for tests to write HEIC files
hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=30, database=None
)
hypothesis.settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """A test is slow if it has a fixture that trains a whole run."""
    for item in items:
        if {"reference", "trained", "finished", "default_run"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and returns what it printed."""

    def run(*arguments):
        status = main([str(each) for each in arguments])
        output = capsys.readouterr()
        assert status == 0, output.err
        return output.out + output.err

    return run


@pytest.fixture
def refused(capsys):
    """Runs a command that must fail with one line, and returns the line."""

    def run(*arguments):
        assert main([str(each) for each in arguments]) == 1
        (line,) = [each for each in capsys.readouterr().err.splitlines() if each[:7] != "Warning"]
        return line

    return run


@pytest.fixture(scope="module")
def reference(request, tmp_path_factory):
    """A finished run with the test module's FLAGS."""
    path = tmp_path_factory.mktemp("reference") / "run"
    assert main(["train", *request.module.FLAGS, f"--run_dir={path}"]) == 0
    return path


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """A tiny keras-hub preset with random weights, as a local folder."""
    import keras
    import keras_hub

    keras.utils.set_random_seed(0)
    folder = tmp_path_factory.mktemp("backbone")
    keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[3],
        stackwise_num_filters=[64],
        stackwise_num_blocks=[1],
        stackwise_num_strides=[1],
        block_type="basic_block",
    ).save_to_preset(str(folder))
    return folder


@pytest.fixture(scope="session")
def transformer(tmp_path_factory):
    """A two-block DINOv2 with random weights, as a local folder. One patch covers an image."""
    import keras
    import keras_hub

    keras.utils.set_random_seed(0)
    folder = tmp_path_factory.mktemp("transformer")
    keras_hub.models.DINOV2Backbone(
        patch_size=16,
        num_layers=2,
        hidden_dim=64,
        num_heads=2,
        intermediate_dim=32,
        image_shape=(16, 16, 3),
        position_embedding_shape=(16, 16),
    ).save_to_preset(str(folder))
    return folder


@pytest.fixture
def three_blocks(monkeypatch):
    """Residual networks with one block a stage, which trace in a quarter of the time."""
    whole = residual._blocks
    monkeypatch.setattr(residual, "_blocks", lambda width: whole(width)[::4])
    monkeypatch.setattr(resnext, "BLOCKS_PER_STAGE", (1, 1, 1))


@pytest.fixture(scope="session")
def imagenet(tmp_path_factory):
    """A TFDS folder with a made-up imagenet2012 and its 10pct subset."""
    return made_up_imagenet.prepare(tmp_path_factory.mktemp("imagenet"))
