"""The config: every flag's value, in sections that building blocks take one at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.recipes import schema
from mean_teacher_tf.recipes.fields import TEXT, Flag, flag, integer, setting
from mean_teacher_tf.recipes.validate import check_combinations

Values = dict[str, Any]  # some flags, by name


@dataclass(frozen=True, kw_only=True)
class Config:
    """`resolve` makes one from a preset and explicit flags."""

    preset: str = setting("", TEXT, "The recipe to start from, by its name in flags/.")
    seed: int = flag(0, integer(0), "The seed of the label split, weights, batches and noise.")
    data: schema.DataConfig
    model: schema.ModelConfig
    algorithm: schema.AlgorithmConfig
    optimization: schema.OptimizationConfig
    augment: schema.AugmentConfig
    runtime: schema.RuntimeConfig
    explicit: frozenset[str] = field(default=frozenset(), compare=False)  # flags set by the user

    def __post_init__(self) -> None:
        check_values(self.flags())
        check_combinations(self)

    @classmethod
    def from_flags(cls, values: Mapping[str, Any], explicit: frozenset = frozenset()) -> Config:
        def own(section: Any) -> Values:
            return {name: values[name] for name in flags_of(section) if name in values}

        sections = {name: section(**own(section)) for name, section in SECTIONS.items()}
        return cls(**own(cls), **sections, explicit=explicit)

    def flags(self) -> Values:
        sections = self, *(getattr(self, name) for name in SECTIONS)
        return {name: getattr(section, name) for section in sections for name in flags_of(section)}

    def replace(self, **values: Any) -> Config:
        """A copy with other values for these flags. Nothing that depends on them is recomputed."""
        if unknown := values.keys() - FLAGS.keys():
            raise TypeError(f"There is no flag {min(unknown)}.")
        return self.from_flags(self.flags() | values, self.explicit)

    def recipe(self) -> Values:
        """The flags that affect the result, where they differ from their defaults."""
        values = self.flags()
        defaults = RECIPE_DEFAULTS.items()
        return {name: values[name] for name, usual in defaults if values[name] != usual}

    @property
    def pipeline(self) -> str:
        """The name of what feeds the network, in `registry.PIPELINES`."""
        return self.data.task_entry.pipelines[self.model.mode]

    @property
    def caches_pixels(self) -> bool:
        """Whether training reads the same resized images so often that they are cached."""
        is_enlarged = self.model.pretrained and not self.data.from_files  # CIFAR would take 9 GB
        return not (self.model.mode == "frozen" or self.augment.random_crop or is_enlarged)


def check_values(values: Values) -> None:
    for name, value in values.items():
        if not FLAGS[name].type.allows(value):
            raise UserError(f"--{name}={value} must be {FLAGS[name].type.description}.")


def flags_of(section: Any) -> dict[str, Flag]:
    return {each.name: each.metadata["flag"] for each in fields(section) if each.metadata}


SECTIONS: dict[str, Any] = {f.name: f.type for f in fields(Config) if is_dataclass(f.type)}
FLAGS = {name: f for each in (Config, *SECTIONS.values()) for name, f in flags_of(each).items()}
RECIPE_DEFAULTS = {name: each.default for name, each in FLAGS.items() if each.in_recipe}
