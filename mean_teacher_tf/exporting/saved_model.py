"""Writing numbered SavedModel versions."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import keras
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis import prediction_log_pb2

from mean_teacher_tf.base import atomic
from mean_teacher_tf.data.pictures import Frame
from mean_teacher_tf.exporting.decode import decode
from mean_teacher_tf.networks import answer
from mean_teacher_tf.runs.directory import Run

WARMUP_FILE = "tf_serving_warmup_requests"


def versions(folder: Path) -> list[int]:
    """What TF Serving takes for a version: any child whose name is a number."""
    return sorted(int(child.name) for child in folder.glob("*") if child.name.isdecimal())


def is_whole(version: Path) -> bool:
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


def publish(
    classifier: keras.Model,
    classes: Sequence[str],
    frame: Frame,
    folder: Path,
    version: int | None = None,
) -> Path:
    """Export as `version`, or else the next, under `folder`. It appears whole, or not at all."""
    folder.mkdir(parents=True, exist_ok=True)
    partial = atomic.partial_name(folder / "version")
    try:
        _write_saved_model(classifier, classes, frame, partial)
        _write_warmup(classifier.input_shape[1:], partial / "assets.extra")
        for file in filter(Path.is_file, partial.rglob("*")):
            atomic.sync(file)
        return partial.rename(folder / str(version or max(versions(folder), default=0) + 1))
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def export_in_run(run: Run, classifier: keras.Model) -> None:
    """Write a run's own export/1, in place of any damaged one."""
    shutil.rmtree(run.export / "1", ignore_errors=True)
    frame = run.frame(classifier.input_shape[1:])
    publish(classifier, run.classes(), frame, run.export, version=1)


def _write_saved_model(
    classifier: keras.Model, classes: Sequence[str], frame: Frame, path: Path
) -> None:
    shape = classifier.input_shape[1:]
    images_spec = tf.TensorSpec((None, *shape), tf.uint8, "images")

    # Traced once, for both signatures.
    @tf.function(input_signature=[images_spec], autograph=False)
    def classify(images: tf.Tensor) -> dict[str, tf.Tensor]:
        probabilities, unfamiliar = answer.answers(classifier, images)
        class_id = tf.argmax(probabilities, axis=1)
        class_name = tf.gather(tf.constant(list(classes)), class_id)
        return {
            "probabilities": probabilities,
            "class_id": class_id,
            "class_name": class_name,
            "unfamiliar": unfamiliar,
        }

    @tf.function(
        input_signature=[tf.TensorSpec((None,), tf.string, "image_bytes")], autograph=False
    )
    def from_files(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        one = tf.TensorSpec(shape, tf.uint8)
        return classify(
            tf.map_fn(
                lambda each: decode(each, frame),
                image_bytes,
                fn_output_signature=one,
            )
        )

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
