"""Every training flag: its name, default, help and valid values."""

from dataclasses import dataclass

from mean_teacher_tf.recipes.fields import (
    AMOUNT,
    FRACTION,
    MASK_VALUE,
    PATHS,
    POSITIVE,
    RAMP,
    RATE,
    SWITCH,
    TEXT,
    flag,
    one_of,
    one_of_or_own,
    or_none,
    setting,
    whole,
)
from mean_teacher_tf.recipes.registry import METHODS, NETWORKS, TASKS

MAX_STEPS_PER_EXECUTION = 1000


@dataclass(frozen=True)
class Flags:
    """Stored runs name only the values that differ from these, so a default never changes."""

    # Data. Its content, not its location, goes into a run's identity.
    dataset: str = setting(
        "digits", TEXT, "What to train on: digits, a TFDS name, a folder or a label table."
    )
    task: str = setting(
        "auto",
        one_of(["auto", *TASKS]),
        "What is predicted. With auto, the layout of the folder or the table tells.",
    )
    ignore: str = setting(
        "auto",
        MASK_VALUE,
        "A value in masks that is neither trained on nor scored. So is 255 beside class indices, "
        "unless this is none.",
    )
    labels: int | None = flag(
        None,
        or_none("all", whole(1)),
        "How many labels to keep, spread over the classes. The rest are hidden.",
    )
    extra_labels: tuple[str, ...] = setting(
        (), PATHS, "A folder or table of further labels. It can be repeated."
    )
    unlabeled: str = setting("", TEXT, "A folder tree or a table of unlabelled images.")
    extra_images: int = flag(
        0, whole(0), "How many unlabelled images to draw from SVHN's extra split."
    )
    validation: str = setting(
        "", TEXT, "The images to tune on: a number to hold out, a folder or a table."
    )
    test: str = setting("", TEXT, "A folder or table of test images.")
    data_dir: str = setting("", TEXT, "Where TFDS keeps its data. The default is TFDS_DATA_DIR.")
    image_size: int | None = flag(
        None,
        or_none("auto", whole(8, 1024)),
        "The side of each image in pixels. With auto it is 32, or a smaller set's own.",
    )
    framing: str = flag(
        "crop",
        one_of(["stretch", "crop", "inset"]),
        "How a picture is made square. All of it is kept by stretch, its central square by crop, "
        "and the middle 7/8 of that square's side by inset.",
    )
    identify: str = flag(
        "content",
        one_of(["content", "listing"]),
        "How images are told apart. With listing, none is decoded before training, so copies and "
        "damaged files are not looked for.",
    )

    # Method and network
    preset: str = setting("", TEXT, "The recipe to start from, by its name in flags/.")
    method: str = flag(
        "mean_teacher", one_of_or_own(METHODS), "Where the student's targets come from."
    )
    network: str = flag("compact", one_of_or_own(NETWORKS), "Which network to train.")
    width: int = flag(32, whole(1, 512), "The first stage's channels. ConvNet-13 ignores it.")
    width_scale: float = flag(
        1.0, POSITIVE, "Multiplies the channels of ConvNet-13. At 0.25 a step costs a sixteenth."
    )
    backbone: str = flag(
        "hf://facebook/dinov2-small",
        TEXT,
        "The pretrained network: a keras-hub preset, hf://NAME, hf://NAME@REVISION or a folder.",
    )
    finetune: bool = flag(False, SWITCH, "Train the pretrained backbone too.")
    finetune_share: float = flag(
        1.0, FRACTION, "How much of the backbone's depth is trained, counted from its end."
    )
    features: str = flag(
        "final",
        one_of(["mixed", "final"]),
        "What the head gets from a backbone. With mixed, it gets several layers, and a "
        "closed-form fit starts it. With final, it gets the class token.",
    )
    feature_views: int = flag(
        2,
        whole(0, 32),
        "How many crops of each image a frozen backbone encodes for the student. In "
        "segmentation, only images with a mask get them.",
    )
    standardize: str = flag(
        "channel",
        one_of(["channel", "image", "zca", "pixel_zca"]),
        "How pixels are standardised. Unlike pixel_zca, zca normalises contrast first.",
    )
    bn_momentum: float = flag(0.999, RATE, "The momentum of batch norm's running statistics.")

    # Optimisation
    steps: int = flag(1000, whole(1), "How many optimizer steps to take. Ramps scale with it.")
    minutes: float | None = setting(
        None,
        or_none("off", POSITIVE),
        "A time for the whole command, in place of --steps. The recipe is timed once to fit it.",
    )
    batch_size: int = flag(100, whole(2, 65536), "How many rows a step takes, over all replicas.")
    labeled_per_batch: int = flag(
        0,
        whole(0),
        "How many rows of a batch are labelled. With 0, all images form one mixed stream.",
    )
    balance_classes: bool = flag(True, SWITCH, "Draw labelled rows from every class equally often.")
    optimizer: str = flag(
        "adam",
        one_of(["adam", "muon", "sgd"]),
        "The optimizer. SGD has Nesterov momentum 0.9. Muon orthogonalises the updates of "
        "convolution kernels, and needs the fewest steps.",
    )
    learning_rate: float = flag(0.003, POSITIVE, "The learning rate at its peak.")
    lr_shape: str = flag(
        "gaussian",
        one_of(["gaussian", "linear", "cosine", "quarter_cosine"]),
        "The shape of the learning rate's ramps. Both cosines rise linearly.",
    )
    lr_start: float = flag(0.0, RATE, "The share of its peak that the learning rate rises from.")
    lr_rampup: float = flag(0.0, RAMP, "The share of the run over which the learning rate rises.")
    lr_rampdown: float = flag(
        0.0,
        RAMP,
        "The share of the run over which the learning rate falls. Above 1, the run ends before "
        "the fall does.",
    )
    beta1_end: float = flag(0.9, RATE, "Adam's beta1 moves from 0.9 to this during ramp-down.")
    beta2_rampup: float = flag(0.999, RATE, "Adam's beta2 during ramp-up. Afterwards it is 0.999.")
    weight_decay: float = flag(
        0.0,
        AMOUNT,
        "The decay of kernels. It is decoupled, except with sgd, where it is an L2 penalty.",
    )
    l2_penalty: float = flag(0.0, AMOUNT, "The cost of the squared weights in a mask decoder.")
    decay_all: bool = flag(False, SWITCH, "Apply weight decay to biases and gains too.")
    seed: int = flag(0, whole(0), "The seed of the label split, weights, batches and noise.")

    # Consistency and the teacher
    consistency: str = flag(
        "mse",
        one_of(["mse", "kl", "tau", "confident", "sharpened"]),
        "The loss between the student and its target.",
    )
    tau: float = flag(1.0, FRACTION, "Selects the tau loss, from MSE at 0 to scaled KL at 1.")
    consistency_weight: float = flag(1.0, AMOUNT, "The consistency loss's weight after ramp-up.")
    consistency_rows: str = flag(
        "all", one_of(["all", "unlabeled"]), "Which rows the consistency loss covers."
    )
    confidence_threshold: float = flag(
        0.95,
        FRACTION,
        "How sure a confident target must be, or at most in FreeMatch. Not for SoftMatch.",
    )
    rampup: float = flag(0.0, RAMP, "The share of the run over which the consistency weight rises.")
    logit_distance: float | None = flag(
        None,
        or_none("off", AMOUNT),
        "Gives the consistency loss a second head, tied to the first by this cost.",
    )
    teacher_share: float = flag(
        1.0,
        FRACTION,
        "With mixed features, targets move from the closed-form fit's to the teacher's. "
        "This is the teacher's share of them at the last step.",
    )
    ensemble_decay: float = flag(0.6, RATE, "Temporal Ensembling's decay per epoch.")
    ema_decay_rampup: float = flag(0.99, RATE, "The cap on the teacher's decay during ramp-up.")
    ema_decay: float = flag(0.999, RATE, "The cap on the teacher's decay after ramp-up.")

    # Noise
    random_crop: float = flag(
        0.0,
        FRACTION,
        "Above 0, each view is a crop of the original, with at least this share of it.",
    )
    flip: bool = flag(True, SWITCH, "Mirror images at random. It is off for sets of digits.")
    shared_flip: bool = flag(False, SWITCH, "Mirror an image in both of its views, or in neither.")
    shift: int = flag(2, whole(0, 256), "The largest random shift, in pixels.")
    rotate: float = flag(0.0, AMOUNT, "The largest random rotation, in degrees.")
    zoom: float = flag(0.0, RATE, "The largest random change of scale, as a share.")
    noise: float = flag(0.0, AMOUNT, "The deviation of Gaussian noise on standardised inputs.")
    jitter: float = flag(0.0, RATE, "The largest random change of the student's colours.")
    recolour: float = flag(0.0, RATE, "The largest random change of both views' colours.")
    cutmix: float = flag(
        0.0, FRACTION, "In segmentation, the share of unlabelled rows that get a box from another."
    )
    strong_augment: bool = flag(False, SWITCH, "Give the student RandAugment and cutout too.")
    weak_labeled: bool = flag(
        False, SWITCH, "Show the student labelled rows in the teacher's view."
    )
    dropout: float = flag(
        0.5,
        RATE,
        "The dropout rate: after each pooling in ConvNet-13, and elsewhere before the logits.",
    )
    teacher_dropout: float | None = flag(
        None, or_none("same", RATE), "The teacher's dropout rate, if it differs from the student's."
    )

    # How the run is carried out
    precision: str = setting(
        "auto",
        one_of(["auto", "float32", "bfloat16"]),
        "The precision to compute in. With auto it is bfloat16 where the hardware has it.",
    )
    replicas: int | None = setting(
        None, or_none("auto", whole(1, 256)), "How many GPUs, or logical CPUs, each machine uses."
    )
    xla: str = setting(
        "auto",
        one_of(["auto", "on", "off"]),
        "Whether XLA compiles the step. With auto it does on GPUs.",
    )
    steps_per_execution: int | None = setting(
        None,
        or_none("auto", whole(1, MAX_STEPS_PER_EXECUTION)),
        "The most steps that share one call to the device. With auto it is 50 on GPUs, and 1 on "
        "CPUs. It changes no result beyond rounding.",
    )
    checkpoint_every: int = setting(500, whole(1), "How many steps lie between checkpoints.")
    log_every: int = setting(50, whole(1), "How many steps lie between TensorBoard points.")
    eval_every: int = setting(500, whole(1), "How many steps lie between evaluations.")
    profile: bool = setting(False, SWITCH, "Trace five steps or more for TensorBoard's profiler.")
    verdict: bool = setting(
        True, SWITCH, "On your own files, compare the teacher with a labels-only twin."
    )
    run_dir: str = setting("", TEXT, "Where the run is kept. The default is under runs/.")
