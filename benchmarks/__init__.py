"""Scripts that make the figures in docs/results.md. Run them with `python -m`."""

from mean_teacher_tf.commands import startup

startup.set_environment()  # as the commands do
