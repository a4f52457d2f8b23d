"""Ramps, as pure functions of t, the number of completed optimizer steps."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import keras
import tensorflow as tf

Schedule = Callable[[tf.Tensor], tf.Tensor]


def _progress(t: tf.Tensor, start: int, length: int) -> tf.Tensor:
    return tf.clip_by_value((tf.cast(t, tf.float32) - start) / length, 0.0, 1.0)


def up(t: tf.Tensor, length: int, shape: str = "gaussian") -> tf.Tensor:
    """exp(-5 (1 - t/length)^2), or (t + 1)/length for any other shape; 1 from `length` on."""
    if length == 0:
        return tf.constant(1.0)
    if shape != "gaussian":
        return _progress(t, -1, length)
    return tf.exp(-5.0 * tf.square(1.0 - _progress(t, 0, length)))


_DECAYS: dict[str, Schedule] = {
    "gaussian": lambda x: tf.exp(-12.5 * tf.square(x)),
    "linear": lambda x: 1.0 - x,
    "cosine": lambda x: (1.0 + tf.cos(math.pi * x)) / 2,
    "quarter_cosine": lambda x: tf.cos(math.pi / 2 * x),
}


def down(t: tf.Tensor, length: int, total: int, shape: str = "gaussian") -> tf.Tensor:
    """A decay from 1 over the last `length` steps. One longer than the run is cut off."""
    if length == 0:
        return tf.constant(1.0)
    return _DECAYS[shape](_progress(t, max(total - length, 0), length))


def ramp_up(value: float, steps: int) -> Schedule:
    """A consistency weight: exactly 0 at the first step, then value * up(t)."""
    return lambda t: tf.where(tf.equal(t, 0), 0.0, float(value) * up(t, steps))


def ema_decay(k: tf.Tensor, rampup_steps: int, during: float, after: float) -> tf.Tensor:
    """The teacher's decay after step k = 1, 2, ...: min(1 - 1/k, cap).

    Below the cap, the teacher is the plain mean of the k students so far.
    """
    cap = tf.where(k <= rampup_steps, float(during), float(after))
    return tf.minimum(1.0 - 1.0 / tf.cast(k, tf.float32), cap)


@dataclass(frozen=True)
class Rates(keras.optimizers.schedules.LearningRateSchedule):
    """The learning rate and Adam's betas as functions of t. Lengths are in steps."""

    peak: float
    steps: int
    lr_rampup: int = 0
    lr_rampdown: int = 0
    shape: str = "gaussian"
    beta1_end: float = 0.9
    beta2_rampup: float = 0.999
    rampup: int = 0
    lr_start: float = 0.0  # the first learning rate, as a fraction of the peak

    def __call__(self, t: tf.Tensor) -> tf.Tensor:
        risen = self.lr_start + (1 - self.lr_start) * up(t, self.lr_rampup, self.shape)
        return self.peak * risen * self._down(t)

    def betas(self, t: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        beta1 = self.beta1_end + (0.9 - self.beta1_end) * self._down(t)
        return beta1, tf.where(t < self.rampup, self.beta2_rampup, 0.999)

    def _down(self, t: tf.Tensor) -> tf.Tensor:
        return down(t, self.lr_rampdown, self.steps, self.shape)
