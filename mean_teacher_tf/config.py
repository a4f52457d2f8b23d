"""Every training flag: its name, default, help and valid values. Imports no TensorFlow."""

import dataclasses
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from mean_teacher_tf.errors import UserError


@dataclass(frozen=True)
class Kind:
    """The values that a flag takes: in words, and how to read and check one."""

    words: str
    read: Callable[[str], Any]
    allows: Callable[[Any], bool] = lambda _: True


def _whole(low: int, high: int = 2**31 - 1) -> Kind:
    words = f"a whole number from {low} to {high}"
    return Kind(words, int, lambda value: isinstance(value, int) and low <= value <= high)


def _real(words: str, allows: Callable[[float], bool]) -> Kind:
    return Kind(words, lambda text: float(Fraction(text)), allows)


def _one_of(*names: str) -> Kind:
    return Kind(f"one of {', '.join(names)}", str, names.__contains__)


def _or_none(word: str, kind: Kind) -> Kind:
    return Kind(
        f"{kind.words}, or {word}",
        lambda text: None if text in (word, "") else kind.read(text),
        lambda value: value is None or kind.allows(value),
    )


_TRUTH = {"true": True, "1": True, "false": False, "0": False}
SWITCH = Kind("true or false", lambda text: _TRUTH[text.lower()])
PATHS = Kind("a folder or a table", str)
_TEXT = Kind("one line of text", str, lambda value: "\n" not in value)
_AMOUNT = _real("a number, 0 or more", lambda value: 0 <= value < math.inf)
_POSITIVE = _real("a number above 0", lambda value: 0 < value < math.inf)
_RAMP = _real("a share of the run, from 0 to 10", lambda value: 0 <= value <= 10)
_SHARE = _real("a number from 0 to 1", lambda value: 0 <= value <= 1)
_RATE = _real("a number from 0 to below 1", lambda value: 0 <= value < 1)


def _flag(default: Any, kind: Kind, help: str, *, recipe: bool = True) -> Any:
    """A field. Those with `recipe=False` are no part of a run's identity."""
    return dataclasses.field(
        default=default, metadata={"kind": kind, "help": help, "recipe": recipe}
    )


@dataclass(frozen=True)
class Config:
    """A resolved recipe. `recipes.resolve` makes one from a preset and explicit flags.

    Stored runs name only the values that differ from the defaults here, so a default never
    changes: presets do.
    """

    # Data. Its content, not its location, goes into a run's identity.
    dataset: str = _flag(
        "digits", _TEXT, "A TFDS name, digits, a folder or a label table.", recipe=False
    )
    labels: int | None = _flag(
        None, _or_none("all", _whole(1)), "Keep this many labels, class-balanced; hide the rest."
    )
    extra_labels: tuple[str, ...] = _flag(
        (), PATHS, "More labels, as a folder or table. Repeatable.", recipe=False
    )
    unlabeled: str = _flag("", _TEXT, "A tree of unlabelled images.", recipe=False)
    extra_images: int = _flag(0, _whole(0), "Unlabelled images to draw from SVHN's extra split.")
    validation: str = _flag(
        "", _TEXT, "Images to tune on: a count to hold out, a folder or a table.", recipe=False
    )
    test: str = _flag("", _TEXT, "A folder or table of test images.", recipe=False)
    data_dir: str = _flag("", _TEXT, "TFDS's folder. Honours TFDS_DATA_DIR.", recipe=False)
    image_size: int | None = _flag(
        None, _or_none("auto", _whole(8, 1024)), "Side in pixels. auto: 32, or a smaller set's own."
    )

    # Method and network
    preset: str = _flag("", _TEXT, "The recipe to start from: a name in flags/.", recipe=False)
    method: str = _flag(
        "mean_teacher",
        _one_of("mean_teacher", "supervised", "pi", "temporal_ensembling", "pseudo_label"),
        "Where the student's targets come from.",
    )
    network: str = _flag(
        "compact",
        _one_of("convnet13", "shake_shake", "wrn28", "compact", "speednet", "pretrained"),
        "What to train.",
    )
    width: int = _flag(32, _whole(1, 512), "First-stage channels, except in convnet13.")
    backbone: str = _flag(
        "hf://facebook/dinov2-small", _TEXT, "For pretrained: a keras-hub preset or its folder."
    )
    finetune: bool = _flag(False, SWITCH, "Train the pretrained backbone too.")
    feature_views: int = _flag(2, _whole(0, 32), "Cropped views cached for a frozen backbone.")
    standardize: str = _flag(
        "channel", _one_of("channel", "image", "zca", "pixel_zca"), "How pixels are standardised."
    )
    bn_momentum: float = _flag(0.999, _RATE, "Momentum of the running statistics.")

    # Optimisation
    steps: int = _flag(1000, _whole(1), "Optimizer steps. Ramps scale with it.")
    batch_size: int = _flag(100, _whole(2, 65536), "Rows per step, over all replicas.")
    labeled_per_batch: int = _flag(
        0, _whole(0), "Rows reserved for labelled images. 0: one mixed stream."
    )
    balance_classes: bool = _flag(True, SWITCH, "Draw those rows from every class equally often.")
    optimizer: str = _flag(
        "adam",
        _one_of("adam", "muon", "sgd"),
        "sgd has Nesterov momentum; muon needs fewest steps.",
    )
    learning_rate: float = _flag(0.003, _POSITIVE, "Peak learning rate.")
    lr_shape: str = _flag(
        "gaussian", _one_of("gaussian", "linear", "cosine", "quarter_cosine"), "Shape of its ramps."
    )
    lr_rampup: float = _flag(0.0, _RAMP, "Share of the run over which it rises.")
    lr_rampdown: float = _flag(0.0, _RAMP, "Share of the run over which it falls.")
    beta1_end: float = _flag(0.9, _RATE, "Adam's beta1 moves from 0.9 to this in ramp-down.")
    beta2_rampup: float = _flag(0.999, _RATE, "Adam's beta2 during ramp-up; 0.999 after.")
    weight_decay: float = _flag(0.0, _AMOUNT, "On kernels: decoupled, or with sgd an L2 penalty.")
    decay_all: bool = _flag(False, SWITCH, "Decay biases and gains too.")
    seed: int = _flag(0, _whole(0), "Decides the label split, weights, batches and noise.")

    # Consistency and the teacher
    consistency: str = _flag(
        "mse", _one_of("mse", "kl", "tau", "confident"), "The loss between student and target."
    )
    tau: float = _flag(1.0, _SHARE, "Selects the tau loss, from MSE at 0 to scaled KL at 1.")
    consistency_weight: float = _flag(1.0, _AMOUNT, "Its weight after ramp-up.")
    consistency_rows: str = _flag("all", _one_of("all", "unlabeled"), "Rows that it covers.")
    confidence_threshold: float = _flag(0.95, _SHARE, "How sure a confident target must be.")
    rampup: float = _flag(0.0, _RAMP, "Share of the run over which the weight rises.")
    logit_distance: float | None = _flag(
        None, _or_none("off", _AMOUNT), "Give consistency a second head, tied by this cost."
    )
    ensemble_decay: float = _flag(0.6, _RATE, "Decay per epoch of temporal_ensembling's average.")
    ema_decay_rampup: float = _flag(0.99, _RATE, "Cap on the teacher's decay during ramp-up.")
    ema_decay: float = _flag(0.999, _RATE, "Cap on the teacher's decay after it.")

    # Noise
    flip: bool = _flag(True, SWITCH, "Mirror images at random. Off for sets of digits.")
    shared_flip: bool = _flag(False, SWITCH, "Mirror an image in both of its views, or neither.")
    shift: int = _flag(2, _whole(0, 256), "Largest shift, in pixels.")
    rotate: float = _flag(0.0, _AMOUNT, "Largest rotation, in degrees.")
    zoom: float = _flag(0.0, _RATE, "Largest change of scale, as a share.")
    noise: float = _flag(0.0, _AMOUNT, "Deviation of Gaussian noise on standardised inputs.")
    strong_augment: bool = _flag(False, SWITCH, "Give the student RandAugment and cutout too.")
    weak_labeled: bool = _flag(False, SWITCH, "Give it labelled rows in the teacher's weak view.")
    dropout: float = _flag(0.5, _RATE, "Dropout rate.")
    teacher_dropout: float | None = _flag(
        None, _or_none("same", _RATE), "The teacher's dropout rate, if it differs."
    )

    # How the run is carried out
    precision: str = _flag(
        "auto", _one_of("auto", "float32", "bfloat16"), "auto: bfloat16 if native.", recipe=False
    )
    replicas: int | None = _flag(
        None, _or_none("auto", _whole(1, 256)), "GPUs or logical CPUs per machine.", recipe=False
    )
    xla: str = _flag(
        "auto", _one_of("auto", "on", "off"), "Compile the step. auto: on GPUs.", recipe=False
    )
    checkpoint_every: int = _flag(500, _whole(1), "Steps between checkpoints.", recipe=False)
    log_every: int = _flag(50, _whole(1), "Steps between TensorBoard points.", recipe=False)
    eval_every: int = _flag(500, _whole(1), "Steps between evaluations.", recipe=False)
    profile: bool = _flag(False, SWITCH, "Trace five steps for TensorBoard.", recipe=False)
    verdict: bool = _flag(
        True, SWITCH, "On your own files, compare with labels only.", recipe=False
    )
    run_dir: str = _flag("", _TEXT, "Where the run is kept. Default: under runs/.", recipe=False)

    def __post_init__(self) -> None:
        for name, field in FIELDS.items():
            value, kind = getattr(self, name), field.metadata["kind"]
            if not kind.allows(value):
                raise UserError(f"--{name}={value} must be {kind.words}.")
        if self.labeled_per_batch > self.batch_size:
            raise UserError(
                f"--labeled_per_batch={self.labeled_per_batch} "
                f"exceeds --batch_size={self.batch_size}."
            )
        if self.labeled_per_batch == self.batch_size and self.method != "supervised":
            raise UserError(
                f"--labeled_per_batch={self.labeled_per_batch} leaves no rows for unlabelled "
                "images. Lower it, or use --method=supervised."
            )
        if self.method == "pi" and self.consistency == "confident":
            raise UserError(
                "--consistency=confident passes no gradient to its target, which --method=pi "
                "needs. Use --method=pseudo_label."
            )
        if self.method == "pseudo_label" and self.consistency != "confident":
            raise UserError("--method=pseudo_label needs --consistency=confident.")
        if self.tau != 1 and self.consistency != "tau":
            raise UserError(f"--tau={self.tau} needs --consistency=tau.")
        if self.finetune and self.network != "pretrained":
            raise UserError("--finetune needs --network=pretrained.")
        if self.frozen and self.strong_augment:
            raise UserError("--strong_augment changes pixels, so a backbone needs --finetune.")
        if self.frozen and self.shared_flip:
            raise UserError("--shared_flip changes pixels, so a backbone needs --finetune.")
        if self.network == "convnet13" and (self.image_size or 32) < 12:
            raise UserError("--network=convnet13 needs an --image_size of at least 12.")
        if self.standardize.endswith("zca") and (self.image_size or 32) > 32:
            raise UserError(
                f"--standardize={self.standardize} needs an --image_size of at most 32."
            )
        if "://" in self.run_dir:
            raise UserError(f"--run_dir={self.run_dir} must be a local or mounted folder.")

    @property
    def from_files(self) -> bool:
        """Whether `dataset` is the user's folder or table, which `resolve` makes absolute."""
        return os.path.isabs(self.dataset)

    @property
    def frozen(self) -> bool:
        return self.network == "pretrained" and not self.finetune

    def steps_in(self, share: float) -> int:
        return round(share * self.steps)

    def recipe(self) -> dict[str, Any]:
        """The values that decide the result, where they differ from the defaults."""
        return {
            name: getattr(self, name)
            for name, field in FIELDS.items()
            if field.metadata["recipe"] and getattr(self, name) != field.default
        }

    def to_flagfile(self) -> str:
        """Every flag but `run_dir`, so that the text stays true when the run is moved."""
        lines = []
        for name, value in dataclasses.asdict(self).items():
            for each in value if isinstance(value, tuple) else [value]:
                if name != "run_dir":
                    text = str(each).lower() if isinstance(each, bool) else each
                    lines.append(f"--{name}={'' if each is None else text}\n")
        return "".join(lines)


FIELDS = {field.name: field for field in dataclasses.fields(Config)}
EXECUTION = list(FIELDS)[list(FIELDS).index("precision") :]  # how a run is carried out
Values = dict[str, Any]  # some flags, by name


def read_value(name: str, text: str) -> Any:
    """The value of a flag, from the way it is written."""
    kind = FIELDS[name].metadata["kind"]
    try:
        return kind.read(text)
    except (ValueError, KeyError, ArithmeticError):
        raise UserError(f"--{name}={text} must be {kind.words}.") from None


def read_flagfile(text: str) -> dict[str, Any]:
    """The values in a preset or a run's config.flags: one `--name=value` to a line."""
    values: dict[str, Any] = {}
    for line in text.split("\n"):
        if line.startswith("--"):
            name, _, written = line[2:].partition("=")
            if name not in FIELDS:
                raise UserError(f"--{name} is unknown to this version; upgrade mean-teacher-tf.")
            value = read_value(name, written)
            repeated = FIELDS[name].metadata["kind"] is PATHS
            values[name] = (*values.get(name, ()), value) if repeated else value
    return values
