"""Ramps, as pure functions of t, the number of completed optimizer steps."""

from collections.abc import Callable

import tensorflow as tf

Schedule = Callable[[tf.Tensor], tf.Tensor]


def _progress(t: tf.Tensor, start: int, length: int) -> tf.Tensor:
    return tf.clip_by_value((tf.cast(t, tf.float32) - start) / length, 0.0, 1.0)


def up(t: tf.Tensor, length: int, shape: str = "gaussian") -> tf.Tensor:
    """exp(-5 (1 - t/length)^2), or (t + 1)/length if linear; 1 from `length` on."""
    if length == 0:
        return tf.constant(1.0)
    if shape == "linear":
        return _progress(t, -1, length)
    return tf.exp(-5.0 * tf.square(1.0 - _progress(t, 0, length)))


def down(t: tf.Tensor, length: int, total: int, shape: str = "gaussian") -> tf.Tensor:
    """exp(-12.5 x^2), or 1 - x if linear, as x goes from 0 to 1 over the last `length` steps."""
    if length == 0:
        return tf.constant(1.0)
    x = _progress(t, total - length, length)
    return 1.0 - x if shape == "linear" else tf.exp(-12.5 * tf.square(x))


def ramp_up(value: float, steps: int) -> Schedule:
    """A consistency weight: exactly 0 at the first step, then value * up(t)."""
    return lambda t: tf.where(tf.equal(t, 0), 0.0, value * up(t, steps))


def ema_decay(k: tf.Tensor, rampup_steps: int, during: float, after: float) -> tf.Tensor:
    """The teacher's decay after step k = 1, 2, ...: min(1 - 1/k, cap).

    Below the cap, the teacher is the plain mean of the k students so far.
    """
    cap = tf.where(k <= rampup_steps, float(during), float(after))
    return tf.minimum(1.0 - 1.0 / tf.cast(k, tf.float32), cap)
