"""Warnings that a run is going wrong although its loss is finite. Each is given once."""

import numpy as np

from mean_teacher_tf.base import messages


class Health:
    """Early on all of these are normal, so each check waits for a fraction of the run to pass."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.said: set[str] = set()

    def _warn(self, kind: str, step: int, after: float, text: str) -> None:
        if step >= max(after * self.steps, 50) and kind not in self.said:
            self.said.add(kind)
            messages.warn(f"At step {step}, {text}")

    def check_first_target(self, step: int) -> None:
        if step >= self.steps:
            messages.warn(
                f"This method has no targets until its first epoch ends at step {step:,}, so "
                "unlabelled images teach nothing. Raise --steps or --batch_size."
            )

    def check_predictions(self, step: int, predicted: np.ndarray) -> None:
        fraction = np.bincount(predicted).max() / len(predicted) if len(predicted) >= 20 else 0
        if fraction >= 0.95:
            text = (
                f"the teacher puts {fraction:.0%} of the unlabelled images in one class. Unless "
                "that is right, lower --consistency_weight or raise --labeled_per_batch."
            )
            self._warn("collapse", step, 0.25, text)

    def check_consistency(self, step: int, loss: float) -> None:
        if abs(loss) < 1e-10:
            text = (
                "the consistency loss is zero, so unlabelled images teach nothing. Add noise "
                "(--shift, --noise, --dropout) or lower --confidence_threshold."
            )
            self._warn("consistency", step, 0.25, text)

    def check_errors(self, step: int, teacher: float, student: float) -> None:
        if teacher > student + 0.15:
            text = (
                f"the teacher is {100 * (teacher - student):.0f} points behind its student. "
                "Lower --ema_decay or --bn_momentum, or train for more --steps."
            )
            self._warn("behind", step, 0.5, text)
