"""What every network is built from."""

from dataclasses import dataclass

from mean_teacher_tf.recipes.schema import ModelConfig


@dataclass(frozen=True)
class NetworkSpec:
    input_shape: tuple[int, ...]  # of one row
    classes: int
    dropout: float = 0.0
    momentum: float = 0.99  # of running statistics
    width: int = 32
    width_scale: float = 1.0  # for a network whose channels are fixed by its paper
    dual_head: bool = False
    per_pixel: bool = False  # whether the logits are a grid over the image
    patch_dropout: float = 0.0  # in a backbone that is trained

    @classmethod
    def from_config(
        cls, model: ModelConfig, shape: tuple[int, ...], classes: int, per_pixel: bool
    ) -> NetworkSpec:
        sizes, dual_head = (model.width, model.width_scale), model.logit_distance is not None
        return cls(shape, classes, model.dropout, model.bn_momentum, *sizes, dual_head, per_pixel)

    @property
    def outputs(self) -> int:
        """The size of the last layer, which must be named "logits"."""
        return 2 * self.classes if self.dual_head else self.classes
