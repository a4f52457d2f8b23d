"""A whole recipe: every flag's value, and what follows from them."""

import dataclasses
import os
from dataclasses import dataclass
from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.recipes.registry import NETWORKS, TASKS
from mean_teacher_tf.recipes.schema import Flags
from mean_teacher_tf.recipes.validate import check_combinations


@dataclass(frozen=True)
class Config(Flags):
    """A resolved recipe. `resolve` makes one from a preset and explicit flags."""

    def __post_init__(self) -> None:
        for name, field in FIELDS.items():
            value, kind = getattr(self, name), field.metadata["kind"]
            if not kind.allows(value):
                raise UserError(f"--{name}={value} must be {kind.words}.")
        check_combinations(self)

    @property
    def from_files(self) -> bool:
        """Whether `dataset` is the user's folder or table, which `resolve` makes absolute."""
        return os.path.isabs(self.dataset)

    @property
    def pretrained(self) -> bool:
        return NETWORKS[self.network].pretrained

    @property
    def frozen(self) -> bool:
        return self.pretrained and not self.finetune

    @property
    def per_pixel(self) -> bool:
        """Whether the task is segmentation, which `resolve` never leaves at auto."""
        return self.task != "auto" and TASKS[self.task].per_pixel

    @property
    def pipeline(self) -> str:
        """The name of what feeds the network, in `registry.PIPELINES`."""
        if not self.pretrained:
            return "pixels"
        if self.per_pixel:
            return "patch_fine_tuning" if self.finetune else "frozen_patches"
        return "fine_tuning" if self.finetune else "frozen_features"

    @property
    def keeps_pixels(self) -> bool:
        """Whether training reads the same framed pictures so often that they must be cached."""
        return not (self.frozen or self.random_crop)

    @property
    def by_listing(self) -> bool:
        return self.identify == "listing"

    def steps_in(self, share: float) -> int:
        return round(share * self.steps)

    def recipe(self) -> dict[str, Any]:
        """The values that decide the result, where they differ from the defaults."""
        values = {name: getattr(self, name) for name in RECIPE_DEFAULTS}
        return {name: value for name, value in values.items() if value != RECIPE_DEFAULTS[name]}


Values = dict[str, Any]  # some flags, by name
FIELDS = {field.name: field for field in dataclasses.fields(Config)}
RECIPE_DEFAULTS = {
    name: field.default for name, field in FIELDS.items() if field.metadata["recipe"]
}
DATA_FLAGS = list(FIELDS)[: list(FIELDS).index("preset")]
EXECUTION = list(FIELDS)[list(FIELDS).index("precision") :]  # how a run is carried out
