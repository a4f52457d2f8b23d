"""Optimizers, with the paper's schedules for the learning rate and both betas."""

from typing import Any, Protocol

import keras
import tensorflow as tf

from mean_teacher_tf.engine.private_api import index_of, momentum_of


class Schedule(Protocol):
    """A Keras learning-rate schedule that gives Adam's betas too, such as `schedules.Rates`."""

    def __call__(self, t: tf.Tensor) -> tf.Tensor: ...

    def betas(self, t: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]: ...


class _ScaledRates(keras.optimizers.Optimizer):
    """A subclass gives `move` in place of `update_step`, and each weight can have its own rate."""

    rate_scales: tuple[float, ...] = ()  # a factor for each trainable weight, if not all are 1

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        if self.rate_scales:
            learning_rate *= self.rate_scales[index_of(self, variable)]
        self.move(gradient, variable, learning_rate)


class ScheduledAdam(_ScaledRates, keras.optimizers.Adam):
    """Keras's Adam takes its betas as numbers, fixed when traced; here they follow the step."""

    beta_1: Any
    beta_2: Any
    move = keras.optimizers.Adam.update_step

    def __init__(
        self, schedule: Schedule, weight_decay: float = 0.0, decay_all: bool = False
    ) -> None:
        super().__init__(schedule, epsilon=1e-8, weight_decay=weight_decay or None, name="adam")
        self.schedule = schedule
        if not decay_all:
            self.exclude_from_weight_decay(var_names=["bias", "gain", "beta", "gamma"])

    def apply(self, grads: list[tf.Tensor], trainable_variables: Any = None) -> None:
        fixed = self.beta_1, self.beta_2
        self.beta_1, self.beta_2 = self.schedule.betas(tf.convert_to_tensor(self.iterations))
        try:
            super().apply(grads, trainable_variables)
        finally:
            self.beta_1, self.beta_2 = fixed


def orthogonalize(matrix: tf.Tensor) -> tf.Tensor:
    """`matrix` with its singular values brought near 1, by five Newton-Schulz steps."""
    x = matrix / (tf.norm(matrix) + 1e-12)
    for _ in range(5):
        gram = tf.matmul(x, x, transpose_a=True)
        x = 3.4445 * x + tf.matmul(x, -4.775 * gram + 2.0315 * tf.matmul(gram, gram))
    return x


class Muon(ScheduledAdam):
    """Convolution kernels move along their orthogonalised momentum; the rest as in Adam.

    It needs far fewer steps than Adam. Updates are scaled to Adam's usual size, a root mean
    square of 0.2, so that one learning rate serves both.
    """

    def move(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        if len(variable.shape) != 4:
            return super().move(gradient, variable, learning_rate)
        momentum = momentum_of(self, variable)
        self.assign_add(momentum, (1 - self.beta_1) * (gradient - momentum))
        nesterov = self.beta_1 * momentum + (1 - self.beta_1) * gradient
        matrix = tf.reshape(nesterov, [-1, variable.shape[-1]])
        update = 0.2 * max(matrix.shape) ** 0.5 * orthogonalize(matrix)
        self.assign_sub(variable, learning_rate * tf.reshape(update, variable.shape))


class Nesterov(_ScaledRates, keras.optimizers.SGD):
    """SGD with Nesterov momentum 0.9, as PyTorch defines it.

    Unlike in Keras, weight decay joins the gradient, and the learning rate stays outside the
    momentum.
    """

    def __init__(
        self, schedule: Schedule, weight_decay: float = 0.0, decay_all: bool = False
    ) -> None:
        super().__init__(schedule, momentum=0.9, nesterov=True, name="sgd")
        self.schedule, self.l2, self.decay_all = schedule, weight_decay, decay_all

    def move(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        if self.decay_all or len(variable.shape) > 1:
            gradient += self.l2 * variable
        momentum = momentum_of(self, variable)
        self.assign(momentum, self.momentum * momentum + gradient)
        self.assign_sub(variable, learning_rate * (gradient + self.momentum * momentum))


OPTIMIZERS = {"adam": ScheduledAdam, "muon": Muon, "sgd": Nesterov}
