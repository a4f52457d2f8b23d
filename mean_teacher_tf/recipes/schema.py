"""Every training flag, by section: its name, default, valid values and help.

Stored runs record only the values that differ from these defaults, so a default never changes.
"""

import os
from dataclasses import dataclass

from mean_teacher_tf.recipes import fields
from mean_teacher_tf.recipes.fields import (
    BOOLEAN,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    RAMP,
    RATE,
    TEXT,
    flag,
    integer,
    one_of,
    or_none,
    setting,
)
from mean_teacher_tf.recipes.registry import METHODS, NETWORKS, TASKS, MethodEntry, TaskEntry

DEFAULT_IMAGE_SIZE = 32
MAX_STEPS_PER_EXECUTION = 1000
NO_GUIDE = "none"


@dataclass(frozen=True)
class DataConfig:
    """A run's identity includes the content of the data, not its paths."""

    dataset: str = setting(
        "digits",
        TEXT,
        "What to train on: digits, a TFDS name, a folder, a table or an annotation file.",
    )
    task: str = setting(
        "auto",
        one_of(["auto", *TASKS]),
        "What to predict. With auto, it is detected from the data.",
    )
    ignore: str = setting(
        "auto",
        fields.MASK_VALUE,
        "A mask value that is neither trained on nor scored. In masks of class indices, 255 is "
        "ignored too, unless this is none.",
    )
    labels: int | None = flag(
        None,
        or_none("all", integer(1)),
        "How many labels to keep, balanced over the classes. The rest are hidden.",
    )
    extra_labels: tuple[str, ...] = setting(
        (),
        fields.PATHS,
        "A folder or table of further labels. It can be repeated. For a training file that has a "
        "label already, the last one counts, but a mask is never replaced.",
    )
    unlabeled: tuple[str, ...] = setting(
        (), fields.PATHS, "A folder tree or a table of unlabelled images. It can be repeated."
    )
    max_unlabeled: int | None = setting(
        None,
        or_none("all", integer(1)),
        "How many unlabelled images to use at most. Of a larger pool, a random sample is taken.",
    )
    extra_images: int = flag(
        0, integer(0), "How many unlabelled images to add from SVHN's extra split."
    )
    validation: str = setting(
        "", TEXT, "The validation set: a number of images to hold out, a folder or a table."
    )
    test: str = setting("", TEXT, "A folder or table of test images.")
    image_column: str = setting("", TEXT, "The table's column of images, by name or number.")
    label_column: str = setting(
        "", TEXT, "The table's column of labels, or its columns of 0 and 1, with commas between."
    )
    split_column: str = setting(
        "", TEXT, "The table's column that says train, val or test. With none, all rows are used."
    )
    group_column: str = setting(
        "",
        TEXT,
        "The table's column, such as a patient id, whose groups no fold or hold-out divides. "
        "With none, no column, subfolder or scene makes a group.",
    )
    class_level: str = setting(
        "first", one_of(["first", "last"]), "Which of an image's nested folders names its class."
    )
    masks: str = setting(
        "",
        TEXT,
        "The folder or annotation file that holds the masks. It may end in a pattern, such as "
        "gtFine/*_labelIds.png.",
    )
    mask_values: str = setting(
        "auto",
        one_of(["auto", "classes", "instances"]),
        "Whether a mask's values are classes, or numbers of objects that are all one class. With "
        "auto, masks that look blurred or like instance masks are refused.",
    )
    fourth_band: str = setting(
        "auto",
        one_of(["auto", "alpha", "ignore"]),
        "Whether a TIFF's fourth band is transparency. With auto it is if it looks like that.",
    )
    data_dir: str = setting("", TEXT, "Where TFDS keeps its data. The default is TFDS_DATA_DIR.")
    image_size: int | None = flag(
        None,
        or_none("auto", integer(8, 1024)),
        "The side of each image in pixels. With auto it is 32, or a smaller data set's own size.",
    )
    framing: str = flag(
        "crop",
        one_of(["stretch", "crop", "inset", "tiles"]),
        "How an image is made square: by stretching all of it, by a centre crop, by a centre crop "
        "of 7/8 of the shorter side (inset), or for segmentation by cutting it into tiles.",
    )
    tile_size: int | None = flag(
        None,
        or_none("auto", integer(8)),
        "The side of a tile in a picture's own pixels, before it is scaled to --image_size. With "
        "auto, it is as large as the masks' thinnest shapes allow.",
    )
    identify: str = flag(
        "content",
        one_of(["content", "listing"]),
        "Whether images are identified by their pixels, or by their paths and sizes (listing). "
        "With listing, nothing is decoded before training, so no duplicates or damage are found.",
    )

    @property
    def from_files(self) -> bool:
        """Whether `dataset` is the user's folder or table, whose path `resolve` makes absolute."""
        return os.path.isabs(self.dataset)

    @property
    def task_entry(self) -> TaskEntry:
        return TASKS[self.task]

    @property
    def side(self) -> int:
        return self.image_size or DEFAULT_IMAGE_SIZE

    @property
    def by_listing(self) -> bool:
        return self.identify == "listing"


@dataclass(frozen=True)
class ModelConfig:
    network: str = flag("compact", one_of(NETWORKS, or_plugin=True), "Which network to train.")
    width: int = flag(
        32, integer(1, 512), "The channels of the first stage. ConvNet-13 ignores it."
    )
    width_scale: float = flag(
        1.0, POSITIVE, "Multiplies the channels of ConvNet-13. At 0.25 a step costs a sixteenth."
    )
    backbone: str = flag(
        "hf://facebook/dinov2-small",
        TEXT,
        "The pretrained network: a keras-hub preset, hf://NAME, hf://NAME@REVISION or a folder. "
        "Several can be given, with commas between.",
    )
    finetune: bool = flag(False, BOOLEAN, "Train the pretrained backbone too.")
    finetune_share: float = flag(
        1.0, FRACTION, "The fraction of the backbone's blocks to train, counted from its output."
    )
    guide: str = flag(
        NO_GUIDE,
        TEXT,
        "Frozen backbones whose guesses for the unlabelled images are the first targets, named as "
        "in --backbone. They are no part of the trained model. It can be none.",
    )
    features: str = flag(
        "final",
        one_of(["mixed", "final"]),
        "The backbone features that the head takes: those of several layers, with a ridge "
        "regression to initialise the head (mixed), or the class token alone (final).",
    )
    feature_views: int = flag(
        2,
        integer(0, 32),
        "How many random crops of each image a frozen backbone encodes for the student. In "
        "segmentation, only images with a mask get them.",
    )
    standardize: str = flag(
        "channel",
        one_of(["channel", "image", "zca", "pixel_zca"]),
        "How pixels are standardised. Unlike pixel_zca, zca normalises contrast first.",
    )
    bn_momentum: float = flag(0.999, RATE, "The momentum of batch norm's running statistics.")
    dropout: float = flag(
        0.5,
        RATE,
        "The dropout rate: after each pooling in ConvNet-13, and otherwise before the logits.",
    )
    teacher_dropout: float | None = flag(
        None, or_none("same", RATE), "The teacher's dropout rate, if it differs from the student's."
    )
    patch_dropout: float = flag(
        0.0,
        RATE,
        "The fraction of its patches that a fine-tuned transformer's student does not see.",
    )
    logit_distance: float | None = flag(
        None,
        or_none("off", NON_NEGATIVE),
        "Gives the consistency loss a second head. This weighs the squared distance between the "
        "two heads' logits.",
    )
    decoder: str = flag(
        "grid",
        one_of(["grid", "pixels"]),
        "Whether a segmentation decoder classifies every pixel, or a grid of 4x4 cells a patch.",
    )
    l2_penalty: float = flag(
        0.0, NON_NEGATIVE, "The L2 penalty on a segmentation decoder's weights."
    )

    @property
    def pretrained(self) -> bool:
        return NETWORKS[self.network].pretrained

    @property
    def mode(self) -> str:
        return NETWORKS[self.network].mode(self.finetune)


@dataclass(frozen=True)
class OptimizationConfig:
    steps: int = flag(1000, integer(1), "How many optimizer steps to take. Ramps scale with it.")
    minutes: float | None = setting(
        None, or_none("off", POSITIVE), "A time budget for the whole command, in place of --steps."
    )
    baseline_length: float = flag(
        1.0, POSITIVE, "The steps of the verdict's labels-only baseline, as a fraction of --steps."
    )
    batch_size: int = flag(100, integer(2, 65536), "The images in a batch, over all replicas.")
    labeled_per_batch: int = flag(
        0,
        integer(0),
        "The labelled images in a batch. With 0, batches are drawn from all images alike.",
    )
    balance_classes: bool = flag(
        True, BOOLEAN, "Draw labelled images from every class equally often."
    )
    optimizer: str = flag(
        "adam",
        one_of(["adam", "muon", "sgd"]),
        "The optimizer. SGD has Nesterov momentum 0.9. Muon orthogonalises the updates of "
        "convolution kernels, and needs the fewest steps.",
    )
    learning_rate: float = flag(0.003, POSITIVE, "The peak learning rate.")
    backbone_lr_scale: float = flag(
        1.0,
        POSITIVE,
        "The learning rate of a backbone's last block, as a multiple of the head's. Decoupled "
        "weight decay keeps the head's rate.",
    )
    layer_decay: float = flag(
        1.0, FRACTION, "The learning rate of each earlier block, as a multiple of the next one's."
    )
    lr_shape: str = flag(
        "gaussian",
        one_of(["gaussian", "linear", "cosine", "quarter_cosine"]),
        "The shape of the learning rate's ramps. Both cosines have a linear warm-up.",
    )
    lr_start: float = flag(0.0, RATE, "The first learning rate, as a fraction of the peak.")
    lr_rampup: float = flag(0.0, RAMP, "The learning rate's warm-up, as a fraction of the run.")
    lr_rampdown: float = flag(
        0.0,
        RAMP,
        "The learning rate's decay, as a fraction of the run. Above 1, the run ends first.",
    )
    beta1_end: float = flag(0.9, RATE, "Adam's beta1 moves from 0.9 to this during ramp-down.")
    beta2_rampup: float = flag(0.999, RATE, "Adam's beta2 during ramp-up. Afterwards it is 0.999.")
    weight_decay: float = flag(
        0.0, NON_NEGATIVE, "Weight decay on kernels. It is decoupled, but an L2 penalty with sgd."
    )
    decay_all: bool = flag(False, BOOLEAN, "Apply weight decay to biases and gains too.")

    def steps_in(self, fraction: float) -> int:
        return round(fraction * self.steps)


@dataclass(frozen=True)
class AlgorithmConfig:
    """The semi-supervised method, its consistency loss and the teacher."""

    method: str = flag(
        "mean_teacher", one_of(METHODS, or_plugin=True), "The semi-supervised method."
    )
    consistency: str = flag(
        "mse",
        one_of(["mse", "kl", "tau", "confident", "sharpened"]),
        "The loss between the student and its target.",
    )
    tau: float = flag(1.0, FRACTION, "Selects the tau loss, from MSE at 0 to scaled KL at 1.")
    consistency_weight: float = flag(
        1.0, NON_NEGATIVE, "The consistency loss's weight after ramp-up."
    )
    consistency_rows: str = flag(
        "all", one_of(["all", "unlabeled"]), "Which images of a batch the consistency loss covers."
    )
    confidence_threshold: float = flag(
        0.95,
        FRACTION,
        "The probability that a pseudo-label needs to be used. FreeMatch treats it as a cap, and "
        "SoftMatch ignores it.",
    )
    rampup: float = flag(0.0, RAMP, "The consistency weight's ramp-up, as a fraction of the run.")
    teacher_share: float = flag(
        1.0,
        FRACTION,
        "With mixed features, targets blend the ridge regression's predictions with the "
        "teacher's. This is the teacher's weight at the last step.",
    )
    familiar_only: bool = flag(
        False,
        BOOLEAN,
        "In segmentation on a backbone, leave out the unlabelled images that are unlike every "
        "image with a mask. Where that helps with those, centre each tile on its own mean.",
    )
    match_areas: bool = flag(
        False,
        BOOLEAN,
        "In segmentation, shift each class's logit in the end, so that the class has its true "
        "area on the images with a mask.",
    )
    ensemble_decay: float = flag(0.6, RATE, "Temporal Ensembling's decay per epoch.")
    ema_decay_rampup: float = flag(0.99, RATE, "The cap on the EMA decay during ramp-up.")
    ema_decay: float = flag(0.999, RATE, "The cap on the EMA decay after ramp-up.")

    @property
    def entry(self) -> MethodEntry:
        return METHODS[self.method]


@dataclass(frozen=True)
class AugmentConfig:
    random_crop: float = flag(
        0.0, FRACTION, "The smallest area of a random resized crop, as a fraction. 0 turns it off."
    )
    student_crop: float = flag(
        0.0,
        FRACTION,
        "The smallest area of the student's random crop, as a fraction. Unlike --random_crop, it "
        "is cut on the device from the resized image, which is quicker.",
    )
    flip: bool = flag(True, BOOLEAN, "Flip images horizontally at random. It is off for digits.")
    shared_flip: bool = flag(False, BOOLEAN, "Give the student and the teacher the same flip.")
    shift: int = flag(2, integer(0, 256), "The largest random translation, in pixels.")
    rotate: float = flag(0.0, NON_NEGATIVE, "The largest random rotation, in degrees.")
    zoom: float = flag(0.0, RATE, "The largest random change of scale, as a fraction.")
    noise: float = flag(0.0, NON_NEGATIVE, "The standard deviation of Gaussian input noise.")
    jitter: float = flag(0.0, RATE, "The strength of colour jitter for the student alone.")
    recolour: float = flag(0.0, RATE, "The strength of colour jitter for student and teacher.")
    cutmix: float = flag(
        0.0, FRACTION, "In segmentation, the probability of CutMix on an unlabelled image."
    )
    strong_augment: bool = flag(False, BOOLEAN, "Give the student RandAugment and cutout too.")
    weak_labeled: bool = flag(
        False, BOOLEAN, "Give labelled images only the teacher's weak augmentation."
    )


@dataclass(frozen=True)
class RuntimeConfig:
    """How a run is carried out. None of this is part of its identity."""

    precision: str = setting(
        "auto",
        one_of(["auto", "float32", "bfloat16"]),
        "The precision to compute in. With auto it is bfloat16 on devices that support it.",
    )
    replicas: int | None = setting(
        None, or_none("auto", integer(1, 256)), "How many GPUs, or logical CPUs, each machine uses."
    )
    xla: str = setting(
        "auto",
        one_of(["auto", "on", "off"]),
        "Whether XLA compiles the step. With auto it does on GPUs.",
    )
    steps_per_execution: int | None = setting(
        None,
        or_none("auto", integer(1, MAX_STEPS_PER_EXECUTION)),
        "The most steps that share one call to the device. With auto it is 50 on GPUs, and 1 on "
        "CPUs. It changes no result beyond rounding.",
    )
    checkpoint_every: int = setting(500, integer(1), "The steps between checkpoints.")
    log_every: int = setting(50, integer(1), "The steps between TensorBoard points.")
    eval_every: int = setting(500, integer(1), "The steps between evaluations.")
    profile: bool = setting(False, BOOLEAN, "Trace five steps or more for TensorBoard's profiler.")
    verdict: bool = setting(
        True, BOOLEAN, "On your own files, compare the teacher with a labels-only baseline."
    )
    run_dir: str = setting("", TEXT, "The run directory. The default is under runs/.")
