"""Scripts that make the figures in docs/results.md and docs/speed.md. Run with `python -m`."""

from mean_teacher_tf.commands import startup

startup.set_environment()  # as the commands do
