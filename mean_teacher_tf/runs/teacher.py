"""teacher.keras: the trained teacher, from uint8 pixels to probabilities."""

import zipfile
from pathlib import Path

import keras

from mean_teacher_tf import tasks
from mean_teacher_tf.base import atomic
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.engine import devices
from mean_teacher_tf.inference.model import InferenceModel
from mean_teacher_tf.runs.directory import REBUILD_ADVICE, Damaged, Run
from mean_teacher_tf.runs.migrations.layers import current_layers
from mean_teacher_tf.tasks.interface import Task


def save_teacher(run: Run, model: InferenceModel, without_backbone: bool = False) -> None:
    """A baseline is saved `without_backbone` if the run around it holds the same one."""
    with atomic.writing(run.teacher_file) as partial:
        (model.on_features if without_backbone else model).to_keras().save(partial)


def load_teacher(run: Run) -> InferenceModel:
    devices.use_full_float32()
    saved = _load(run)
    if saved.inputs[0].dtype == "uint8":
        return InferenceModel.from_layers(saved.input_shape[1:], current_layers(saved))
    owner = Run(run.path.resolve().parent)
    if not owner.started:
        raise UserError(f"{run.path} has its backbone in the run that it belongs to. Move it back.")
    whole = load_teacher(owner)
    return InferenceModel.from_layers(whole.pixel_shape, [whole.backbone, *current_layers(saved)])


def load_task(run: Run) -> Task:
    """The run's task, with its teacher's calibration."""
    return tasks.from_description(run.description() | run.result())


def _load(run: Run) -> keras.Sequential:
    if not is_intact(run.teacher_file):
        raise Damaged(f"{run.teacher_file} is damaged. {REBUILD_ADVICE}")
    try:
        return keras.saving.load_model(run.teacher_file, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, OSError) as error:
        reason = str(error).strip().split("\n")[-1][-300:]
        is_plugin = run.started and ":" in run.recipe()["network"]
        advice = " For layers of your own, name their module with --module." if is_plugin else ""
        raise UserError(f"{run.teacher_file} could not be loaded: {reason}{advice}") from error


def is_intact(file: Path) -> bool:
    """A .keras file is a zip archive, which has a checksum for each part."""
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile, FileNotFoundError, EOFError:
        return False
