"""What every network is built from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NetworkSpec:
    input_shape: tuple[int, ...]  # of one row
    classes: int
    dropout: float = 0.0
    momentum: float = 0.99  # of running statistics
    width: int = 32
    width_scale: float = 1.0  # for a network whose channels are fixed by its paper
    backbone: str = ""
    dual_head: bool = False
    mixed_features: bool = False  # whether a backbone gives several parts, or its summary alone
    finetune_share: float = 1.0
    per_pixel: bool = False  # whether the logits are a grid over the image
    l2_penalty: float = 0.0

    @property
    def outputs(self) -> int:
        """The size of the last layer, which must be named "logits"."""
        return 2 * self.classes if self.dual_head else self.classes
