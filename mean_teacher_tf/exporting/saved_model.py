"""The SavedModel, for TF Serving."""

import functools
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis import prediction_log_pb2

from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.exporting import versions
from mean_teacher_tf.exporting.graph_decode import decode, decode_whole, resize_tile
from mean_teacher_tf.exporting.portable import Runner, named_outputs
from mean_teacher_tf.inference.model import InferenceModel
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.tasks.interface import Task

WARMUP_FILE = "tf_serving_warmup_requests"


def is_intact(version: Path) -> bool:
    """Whether every file that TF Serving reads is there and passes its format's own checks."""
    try:
        graphs = SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs
        variables = tf.train.load_checkpoint(str(version / "variables/variables"))
        for name in variables.get_variable_to_shape_map():
            variables.get_tensor(name)
        requests = list(tf.data.TFRecordDataset(str(version / "assets.extra" / WARMUP_FILE)))
    except (
        FileNotFoundError,
        DecodeError,
        ValueError,
        IndexError,
        RuntimeError,
        tf.errors.OpError,
    ):
        return False
    return bool(graphs and requests)


def write(teacher: InferenceModel, task: Task, preprocessing: Preprocessing, folder: Path) -> None:
    _write_saved_model(teacher, task, preprocessing, folder)
    _write_warmup(preprocessing.shape, folder / "assets.extra")


def runner(folder: Path) -> Runner:
    """It sends each image as a file, so that the whole graph runs."""
    loaded = tf.saved_model.load(str(folder))

    def run(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        files = tf.io.encode_png(images, compression=0)
        outputs = loaded.signatures["serving_default"](image_bytes=files)
        if "probabilities" not in outputs:  # for segmentation, that signature returns a PNG
            outputs = loaded.signatures["pixels"](images=tf.constant(images))
        return outputs["probabilities"].numpy(), outputs["unfamiliar"].numpy()

    return run


def export_in_run(run: Run, teacher: InferenceModel, task: Task) -> None:
    """Write a run's own export/1, in place of any damaged one."""
    shutil.rmtree(run.export / "1", ignore_errors=True)
    preprocessing = run.preprocessing(teacher.pixel_shape)
    versions.publish(run.export, lambda path: write(teacher, task, preprocessing, path), 1)


def _write_saved_model(
    teacher: InferenceModel, task: Task, preprocessing: Preprocessing, path: Path
) -> None:
    shape = teacher.pixel_shape
    images_spec = tf.TensorSpec((None, *shape), tf.uint8, "images")

    files_spec = tf.TensorSpec((None,), tf.string, "image_bytes")

    # Traced once, for both signatures.
    @tf.function(input_signature=[images_spec], autograph=False)
    def classify(images: tf.Tensor) -> dict[str, tf.Tensor]:
        count = tf.shape(images)[0]  # not every layer takes an empty batch
        images = tf.pad(images, [[0, tf.maximum(0, 1 - count)], [0, 0], [0, 0], [0, 0]])
        outputs = named_outputs(teacher, task, tf.ensure_shape(images, images_spec.shape))
        return {name: values[:count] for name, values in task.with_names(outputs).items()}

    @tf.function(input_signature=[files_spec], autograph=False)
    def from_files(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        # One file at a time, so that a request's memory is that of its largest image.
        one_by_one = functools.partial(tf.map_fn, elems=image_bytes, parallel_iterations=1)
        if task.tiling:
            types = {"mask_bytes": tf.string, "unfamiliar": tf.bool}
            return one_by_one(segment, fn_output_signature=types)
        square = tf.TensorSpec(shape, tf.uint8)
        images = one_by_one(lambda file: decode(file, preprocessing), fn_output_signature=square)
        return classify(images)

    def segment(file: tf.Tensor) -> dict[str, tf.Tensor]:
        """TF Serving sends the mask as base64, since its name ends in _bytes."""
        assert task.tiling is not None
        picture = decode_whole(file, preprocessing)
        size = tf.shape(picture)[:2]
        height, width = tf.unstack(task.tiling.layout(size).tile, 2)

        def predict(top: tf.Tensor, left: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            tile = resize_tile(picture[top : top + height, left : left + width], preprocessing)
            outputs = classify(tile[None])
            return outputs["probabilities"][0], outputs["unfamiliar"][0]

        side = classify.get_concrete_function().structured_outputs["probabilities"].shape[1]
        mask, _, unfamiliar = task.tiling.stitch(size, side, predict)
        return {"mask_bytes": task.mask_file(mask), "unfamiliar": unfamiliar}

    signatures = {
        "serving_default": from_files.get_concrete_function(),
        "pixels": classify.get_concrete_function(),
    }
    # The module holds the very variables that the graph reads. If it held the Keras model, a
    # Session could not find them, and Keras's ExportArchive would store each of them twice.
    module = tf.Module()
    module.weights = list(signatures["pixels"].variables)
    no_gradients = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(path), signatures, no_gradients)


def _write_warmup(shape: tuple[int, ...], folder: Path) -> None:
    """Requests that TF Serving replays on loading, so that the first real one is not slow."""
    blank = tf.zeros(shape, tf.uint8)
    requests = {
        ("serving_default", "image_bytes"): [tf.io.encode_jpeg(blank), tf.io.encode_png(blank)],
        ("pixels", "images"): [blank],
    }
    folder.mkdir()
    with tf.io.TFRecordWriter(str(folder / WARMUP_FILE)) as writer:
        for (signature, name), values in requests.items():
            log = prediction_log_pb2.PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = signature
            request.inputs[name].CopyFrom(tf.make_tensor_proto(tf.stack(values).numpy()))
            writer.write(log.SerializeToString())
