"""The command line: the only code that knows absl flags. Commands import TensorFlow late."""

import errno
import importlib
import io
import sys
from collections.abc import Sequence

from mean_teacher_tf import __version__
from mean_teacher_tf.commands import startup
from mean_teacher_tf.errors import Interrupted, UserError

COMMANDS = {
    "train": "train, evaluate and export a teacher",
    "predict": "classify images with a trained teacher",
    "evaluate": "score a trained teacher on labelled images",
    "export": "publish a teacher as the next version for TF Serving",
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
    try:
        if name not in COMMANDS:
            raise UserError(f"{name} is not a command. The commands are {', '.join(COMMANDS)}.")
        with startup.tensorflow_failures_explained():
            importlib.import_module(f"{__name__}.{name}").main(rest)
    except UserError as error:
        return _fail(f"Error: {error}", 1)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = " Free some disk space; the same command then carries on." if full else ""
        where = f"{error.filename}: " if error.filename else ""
        return _fail(f"Error: {where}{error.strerror or error}.{advice}", 1)
    except Interrupted as stop:
        return _fail(str(stop), 128 + stop.signal)
    except KeyboardInterrupt:
        return _fail("Stopped.", 130)
    return 0


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status
