"""teacher.keras: the trained teacher, from uint8 pixels to probabilities."""

import zipfile
from pathlib import Path

import keras

from mean_teacher_tf.base import atomic
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.engine import devices
from mean_teacher_tf.runs.directory import REBUILD_ADVICE, Damaged, Run


def save_teacher(run: Run, classifier: keras.Sequential, without_backbone: bool = False) -> None:
    """A twin is saved `without_backbone` if the run around it holds the same one."""
    if without_backbone:
        encoder, *rest = classifier.layers
        features = keras.Input(encoder.compute_output_shape((1,))[1:])
        classifier = keras.Sequential([features, *rest], name="head")
    with atomic.writing(run.teacher_file) as partial:
        classifier.save(partial)


def load_teacher(run: Run) -> keras.Sequential:
    devices.use_full_float32()
    model = _load(run)
    if model.name != "head":
        return model
    owner = Run(run.path.resolve().parent)
    if not owner.started:
        raise UserError(f"{run.path} has its backbone in the run that it belongs to. Move it back.")
    around = _load(owner)
    pixels = keras.Input(around.input_shape[1:], dtype="uint8")
    return keras.Sequential([pixels, around.layers[0], *model.layers], name="teacher")


def _load(run: Run) -> keras.Sequential:
    if not is_whole(run.teacher_file):
        raise Damaged(f"{run.teacher_file} is damaged. {REBUILD_ADVICE}")
    try:
        return keras.saving.load_model(run.teacher_file, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, OSError) as error:
        reason = str(error).strip().split("\n")[-1][-300:]
        network = run.description()["recipe"].get("network", "") if run.started else ""
        advice = " For layers of your own, name their module with --module." * (":" in network)
        raise UserError(f"{run.teacher_file} could not be loaded: {reason}{advice}") from error


def is_whole(file: Path) -> bool:
    """A .keras file is a zip archive, which has a checksum for each part."""
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, FileNotFoundError, EOFError):
        return False
