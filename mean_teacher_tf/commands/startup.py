"""Starting TensorFlow, and keeping its own noise away from the user."""

import gc
import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from mean_teacher_tf.base.errors import UserError

DISK_FULL_ADVICE = "Free some disk space; the same command then carries on."


def set_environment() -> None:
    """The variables that TensorFlow and Keras read when they are imported."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("NO_GCE_CHECK", "true")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if platform.machine() == "x86_64":
        # By itself, TensorFlow uses oneDNN only on recent CPUs. It is quicker on older ones too.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def load_tensorflow(gpus: bool = True) -> None:
    """Import it quietly. Setting TF_CPP_MIN_LOG_LEVEL=0 lets its messages through."""
    set_environment()
    quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "0"
    with _no_stderr() if quiet else nullcontext(), _quicker_import():
        import tensorflow as tf

        if tf.config.list_physical_devices("GPU") and not gpus:
            tf.config.set_visible_devices([], "GPU")
    if quiet:
        tf.get_logger().setLevel(logging.ERROR)
        logging.getLogger("absl").setLevel(logging.CRITICAL)


@contextmanager
def _quicker_import() -> Iterator[None]:
    """Saves seconds of every command's start.

    Keras imports some packages if it can, for features that we do not use, so they are hidden
    from it. And garbage collection is paused while TensorFlow creates a million objects.
    """
    if "tensorflow" in sys.modules:
        yield
        return
    hidden = [name for name in ("matplotlib", "sklearn") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.enable()


@contextmanager
def _no_stderr() -> Iterator[None]:
    """TensorFlow's C++ side writes to the descriptor before it reads its log level."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


@contextmanager
def tensorflow_failures_explained() -> Iterator[None]:
    """Turn TensorFlow's errors about memory, disk and lost workers into one line."""
    try:
        yield
    except Exception as error:
        tf = sys.modules.get("tensorflow")
        if tf is None or not isinstance(error, tf.errors.OpError):
            raise
        for cause in ("No space left on device", "File too large", "Disk quota exceeded"):
            if cause in error.message:
                raise UserError(f"{cause}. {DISK_FULL_ADVICE}") from error
        if isinstance(error, tf.errors.ResourceExhaustedError):
            raise UserError("Out of memory. Lower --batch_size or --image_size.") from error
        lost = tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError
        if os.getenv("TF_CONFIG") and isinstance(error, (*lost, tf.errors.DeadlineExceededError)):
            raise UserError("Another worker stopped. Start them all again to carry on.") from error
        raise
