"""The teacher as one ONNX or LiteRT file, which runs without TensorFlow."""

import contextlib
import importlib.util
import io
import logging
import os
import shutil
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.resources import shipped_folder
from mean_teacher_tf.inference.model import InferenceModel
from mean_teacher_tf.tasks.interface import Task, Tensors

ONNX_OPSET = 17
# From uint8 images to their probabilities, and whether each is unfamiliar.
Runner = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def named_outputs(teacher: InferenceModel, task: Task, images: tf.Tensor) -> Tensors:
    """What every export returns."""
    outputs = teacher(images)
    own = task.outputs(outputs.probabilities, teacher.pixel_shape[0])
    return {"probabilities": outputs.probabilities, "unfamiliar": outputs.unfamiliar} | own


class _Exported(keras.Model):
    def __init__(self, teacher: InferenceModel, task: Task) -> None:
        super().__init__(autocast=False, name="classifier")
        self.teacher, self.images = teacher.to_keras(), teacher.input_spec
        self.backbone = teacher.backbone
        self.run = lambda images: named_outputs(teacher, task, images)
        self.built = True

    def call(self, images: tf.Tensor) -> Tensors:
        return self.run(images)


class Format(ABC):
    name: str
    file_name: str
    packages: tuple[str, ...]  # what converting and running it import

    def check_installed(self) -> None:
        if missing := [name for name in self.packages if not importlib.util.find_spec(name)]:
            raise UserError(
                f"--format={self.name} needs {missing[0]}. Install mean-teacher-tf with its onnx "
                'extra: pip install ".[onnx]"'
            )

    def write(self, teacher: InferenceModel, task: Task, file: Path, quantize: bool) -> None:
        """The model, and beside it a script that runs it."""
        with _quietly(), self._failures_explained():
            self._convert(_Exported(teacher, task), file, quantize)
        for name in ("preprocessing.py", "stitching.py", f"classify_{self.name}.py"):
            shutil.copyfile(shipped_folder("export") / name, file.with_name(name))

    def runner(self, file: Path) -> Runner:
        """The file, loaded in the format's own runtime."""
        with self._failures_explained():
            return self._failures_explained()(self._load(file))

    @contextlib.contextmanager
    def _failures_explained(self) -> Iterator[None]:
        try:
            yield
        except OSError, MemoryError:
            raise
        except Exception as error:  # each converter and runtime has exceptions of its own
            reason = " ".join(str(error).split())[:300]
            raise UserError(f"--format={self.name} cannot hold this model: {reason}") from error

    @abstractmethod
    def _convert(self, model: _Exported, file: Path, quantize: bool) -> None: ...

    @abstractmethod
    def _load(self, file: Path) -> Runner: ...


class Onnx(Format):
    name, file_name, packages = "onnx", "model.onnx", ("tf2onnx", "onnx", "onnxruntime")

    def _convert(self, model: _Exported, file: Path, quantize: bool) -> None:
        import onnx
        import tf2onnx

        from mean_teacher_tf.exporting import onnx_edits

        # The converter copies its graph some twenty times, so a backbone's matrices bypass it.
        weights = model.backbone.weights if model.backbone else []
        matrices = {f"matrix{i}": w for i, w in enumerate(weights) if len(w.shape) == 2}
        specs = [tf.TensorSpec(each.shape, each.dtype, name) for name, each in matrices.items()]

        @tf.function(autograph=False)
        def run(images: tf.Tensor, *values: tf.Tensor) -> Tensors:
            with keras.StatelessScope(list(zip(matrices.values(), values, strict=True))):
                return model(images)

        graph, _ = tf2onnx.convert.from_function(run, [model.images, *specs], ONNX_OPSET)
        onnx_edits.fix_inputs(graph.graph, matrices)
        onnx_edits.replace_erfc(graph.graph)
        if quantize:
            onnx_edits.quantize_weights(graph.graph)
        onnx.save(graph, file)

    def _load(self, file: Path) -> Runner:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
        return lambda images: session.run(["probabilities", "unfamiliar"], {"images": images})


class LiteRT(Format):
    name, file_name, packages = "litert", "model.tflite", ("ai_edge_litert",)

    def _convert(self, model: _Exported, file: Path, quantize: bool) -> None:
        model.export(
            str(file),
            "litert",
            input_signature=[model.images],
            verbose=False,
            # Keras would also allow TensorFlow's own ops, which LiteRT's runtime lacks.
            target_spec={"supported_ops": [tf.lite.OpsSet.TFLITE_BUILTINS]},
            optimizations=[tf.lite.Optimize.DEFAULT] if quantize else [],
        )
        _order_outputs(file)

    def _load(self, file: Path) -> Runner:
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(model_content=file.read_bytes(), num_threads=os.cpu_count())
        signature = interpreter.get_signature_runner("serving_default")

        def run(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            outputs = signature(images=images)
            return outputs["probabilities"], outputs["unfamiliar"]

        return run


def _order_outputs(file: Path) -> None:
    """LiteRT's converter shuffles them, and an app that runs the file takes them by position."""
    from ai_edge_litert.schema_py_generated import Model

    model = Model.GetRootAs(contents := bytearray(file.read_bytes()))
    signature = model.SignatureDefs(0)
    named = map(signature.Outputs, range(signature.OutputsLength()))
    index_of = {output.Name().decode(): output.TensorIndex() for output in named}
    names = dict.fromkeys(["probabilities", "unfamiliar", *index_of])
    model.Subgraphs(signature.SubgraphIndex()).OutputsAsNumpy()[:] = [index_of[n] for n in names]
    file.write_bytes(contents)


FORMATS = {each.name: each for each in (Onnx(), LiteRT())}


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The converters print much that is of no use to someone who only wants the file."""
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
