"""The command line: the only code that knows absl flags. Commands import TensorFlow late."""

import importlib
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout

from mean_teacher_tf import __version__
from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import DISK_FULL, Interrupted, UserError
from mean_teacher_tf.base.messages.events import AS_JSON, Event
from mean_teacher_tf.commands import startup

COMMANDS = {
    "train": "train, evaluate and export a teacher",
    "label": "label images in your browser, helped by a model",
    "predict": "classify images with a trained model",
    "evaluate": "score a trained model on labelled images",
    "export": "publish a model for TF Serving, ONNX or LiteRT",
    "suggest": "choose which images to label next, or first",
    "sweep": "vary flags and seeds; write a table and a plot",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `mean-teacher COMMAND FLAGS`, and return its exit status."""
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help", "help"):
        print("Usage: mean-teacher COMMAND [--help] [FLAGS]\n")
        print("\n".join(f"  {command:<10}{job}" for command, job in COMMANDS.items()))
        return 0
    if name == "--version":
        print(__version__)
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):  # names may be in a script that it lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    with _events_as_json() if os.getenv(AS_JSON) else nullcontext():
        return _run(name, rest)


@contextmanager
def _events_as_json() -> Iterator[None]:
    """Standard output carries events and nothing else."""
    output = sys.stdout
    with (
        messages.listening(lambda event: print(event.to_json(), file=output, flush=True)),
        redirect_stdout(sys.stderr),
    ):
        yield


def _run(name: str, arguments: Sequence[str]) -> int:
    try:
        if name not in (*COMMANDS, "sweep_worker"):
            raise UserError(f"{name} is not a command. The commands are {', '.join(COMMANDS)}.")
        with startup.tensorflow_failures_explained():
            importlib.import_module(f"{__name__}.{name}").main(arguments)
    except UserError as error:
        return _fail(str(error))
    except OSError as error:
        advice = f" {startup.DISK_FULL_ADVICE}" if error.errno in DISK_FULL else ""
        where = f"{error.filename}: " if error.filename else ""
        return _fail(f"{where}{error.strerror or error}.{advice}")
    except MemoryError:
        return _fail("Out of memory. Close other programs, or use fewer or smaller images.")
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.signal
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130
    return 0


def _fail(message: str) -> int:
    messages.send(Event("error", text=message))
    return 1
