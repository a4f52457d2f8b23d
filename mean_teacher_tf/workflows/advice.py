"""What to try next, going by a finished run, with the command for each."""

import shlex
from collections.abc import Iterator, Sequence

import numpy as np

from mean_teacher_tf.base.formatting import listed
from mean_teacher_tf.base.lazy_array import evenly_spaced
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.evaluation.metrics import Scores
from mean_teacher_tf.pipelines import for_config, tiles
from mean_teacher_tf.recipes import presets
from mean_teacher_tf.recipes.config import Config, Values, flags_of
from mean_teacher_tf.recipes.flagfiles import as_arguments
from mean_teacher_tf.recipes.schema import DataConfig
from mean_teacher_tf.reporting.content import Step
from mean_teacher_tf.tasks.interface import SuspectLabel
from mean_teacher_tf.workflows.plan import PlannedRun
from mean_teacher_tf.workflows.unlike import Unlike

LIKELY_WRONG = 0.9  # a doubtful label's score, from which it is worth a look
GOOD_ENOUGH = 0.02  # the gap to a perfect score, below which more labels can gain little
LABELS_PER_ROUND, MASKS_PER_ROUND = 30, 3
MIN_POOL_TO_COMPARE, MIN_POOL_TO_FINETUNE = 50, 1000
LARGER_SIDE, IMAGES_MEASURED = 336, 20
STILL_CHANGING = 0.02  # of the answers, between half of the labels and all


def steps(
    main: PlannedRun, scores: Scores | None, suspects: Sequence[SuspectLabel], unlike: Unlike
) -> Iterator[Step]:
    """The cheapest first."""
    config, pool = main.config, main.splits.counts()["unlabeled"]
    if doubtful := [e for e in suspects if e.score >= LIKELY_WRONG and e.suggested != e.label]:
        yield Step(
            f"Check the first {len(doubtful):,} in suspects.csv, which the model is sure are "
            "wrong. List any corrections in a table with the columns path and label.",
            _train(config, extra_labels=(*config.data.extra_labels, "corrected.csv")),
        )
    has_room = scores is None or scores.gap_to_perfect > GOOD_ENOUGH
    if pool and (has_room or unlike.paths):
        yield _more_labels(main, scores, pool)
    if config.pipeline != "frozen_features":
        return
    pair = presets.read("photos")["backbone"]
    if has_room and config.model.backbone == presets.read("photos_finetune")["backbone"]:
        text = "Add SigLIP 2, which lowered the error on most of our sets, at three times the time."
        yield Step(text, _train(config, backbone=pair))
    if has_room and _can_be_larger(main):
        text = "If small details tell the classes apart, show them larger, for thrice the time."
        yield Step(text, _train(config, image_size=LARGER_SIDE))
    if config.model.backbone == pair and pool >= MIN_POOL_TO_FINETUNE:
        text = "For an export a fifth of the size, fine-tune the small backbone. A CPU takes long."
        yield Step(text, _train(config, only_data=True, finetune=True))


def _can_be_larger(main: PlannedRun) -> bool:
    """Whether the files have more pixels to give, and the backbones are known to take them."""
    config, train = main.config, main.splits.train
    usual = presets.read("photos")["backbone"], presets.read("photos_finetune")["backbone"]
    is_usual = config.model.backbone in usual and config.data.from_files
    if not is_usual or config.data.side >= LARGER_SIDE or train.originals is None:
        return False
    some = train.take(evenly_spaced(len(train), IMAGES_MEASURED))
    return bool(np.median(np.min(tiles.sizes(some), 1)) >= LARGER_SIDE)


def _more_labels(main: PlannedRun, scores: Scores | None, pool: int) -> Step:
    is_masks = main.config.data.task_entry.per_pixel
    count = min(pool, MASKS_PER_ROUND if is_masks else LABELS_PER_ROUND)
    text = f"{'Draw masks for' if is_masks else 'Label'} {count} more images, which this chooses."
    if (changed := changed_by_half_of_the_labels(main.config, main.splits.train)) is not None:
        outlook = "should pay" if changed >= STILL_CHANGING else "are unlikely to gain much"
        text += (
            f" With half of your labels, {changed:.0%} of the unlabelled images get another "
            f"answer, so more {outlook}."
        )
    if scores and (weakest := scores.weakest_classes()):
        text += f" The model is weakest at {listed(main.splits.classes[i] for i in weakest)}."
    flags = {"run_dir": str(main.run.path), "count": count, "output": "next.csv"}
    return Step(text, shlex.join(["mean-teacher", "suggest", *as_arguments(flags)]))


def changed_by_half_of_the_labels(config: Config, train: Examples) -> float | None:
    """The share of the pool whose answer depends on the other half, if that is quick to find.

    It needs no held-out labels, and so is steadier than the difference of two estimated errors.
    """
    is_quick = config.pipeline == "frozen_features" and config.model.features == "mixed"
    if not is_quick or (~train.labeled).sum() < MIN_POOL_TO_COMPARE:
        return None
    halved, strata = train.labels.copy(), train.strata
    for stratum in np.unique(strata[train.labeled]):
        halved[np.flatnonzero(train.labeled & (strata == stratum))[1::2]] = UNLABELED
    if np.array_equal(halved, train.labels):
        return None
    answers = []
    for examples in (train, train.relabeled(halved)):
        targets = for_config(config).prepare(examples).initial_targets
        assert targets is not None
        answers.append(targets.take(~train.labeled)[:].argmax(-1))
    return float((answers[0] != answers[1]).reshape(len(answers[0]), -1).any(1).mean())


def _train(config: Config, only_data: bool = False, **changes: object) -> str:
    """The run's own command with some flags changed, and without its directory."""
    given = config.explicit & {*flags_of(DataConfig), "seed"} if only_data else config.explicit
    flags: Values = {name: value for name, value in config.flags().items() if name in given}
    if "minutes" in flags:  # they have been turned into steps
        flags["steps"] = config.optimization.steps
    flags = {name: value for name, value in flags.items() if name not in ("run_dir", "minutes")}
    return shlex.join(["mean-teacher", "train", *as_arguments(flags | changes)])
