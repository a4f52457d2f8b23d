"""Publish a trained model as the next numbered version in a folder, after checking it.

mean-teacher export --run_dir=RUN --export_dir=models/classifier             for TF Serving
mean-teacher export --run_dir=RUN --export_dir=app/model --format=onnx       for onnxruntime
mean-teacher export --run_dir=RUN --export_dir=app/model --format=litert --quantize
"""

from collections.abc import Sequence
from pathlib import Path

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.commands import model_flags, startup
from mean_teacher_tf.commands.parsing import Flag, existing, parse

FORMATS = ("savedmodel", "onnx", "litert")
FLAGS = model_flags.FLAGS | {
    "export_dir": Flag("The folder that holds the numbered versions.", required=True),
    "format": Flag(f"One of {', '.join(FORMATS)}. Default: savedmodel."),
    "quantize": Flag("Store the weights in 8 bits. It is for onnx and litert.", switch=True),
    "images": Flag("Images to check the export on. Default: the run's own."),
}


def main(arguments: Sequence[str]) -> None:
    given = parse(arguments, __doc__, FLAGS)
    kind, quantize = given.get("format", "savedmodel"), given.get("quantize", False)
    if kind not in FORMATS:
        raise UserError(f"--format={kind} must be one of {', '.join(FORMATS)}.")
    if quantize and kind == "savedmodel":
        raise UserError("--quantize needs --format=onnx or --format=litert.")
    images = existing("images", given["images"]) if "images" in given else None
    run = model_flags.chosen_model(given)
    startup.load_tensorflow(gpus=False)  # the other runtimes are timed on the CPU too
    from mean_teacher_tf.workflows import export

    folder = Path(given["export_dir"]).expanduser()
    messages.say("Export", str(export.publish(run, folder, kind, quantize, images)))
