"""From the data flags to one Data record: gather every source, group near-duplicates, split."""

import dataclasses

import numpy as np

from mean_teacher_tf.base import formatting, messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import gathering, published, split
from mean_teacher_tf.data.dataset import Examples, Problems, Splits
from mean_teacher_tf.data.dedup import leakage
from mean_teacher_tf.data.gathering import Entries
from mean_teacher_tf.data.images import cached, uncached
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.store import CLASSES
from mean_teacher_tf.data.records import RANDOM, SUGGESTED
from mean_teacher_tf.recipes.config import DATA_FLAGS, Config
from mean_teacher_tf.runs.migrations.splits import StoredSplit

# All that `load` looks at in a recipe.
DECIDED_BY = (*DATA_FLAGS, "seed", "keeps_pixels")
TEST_FRACTION, MAX_TEST_IMAGES = 0.2, 10_000  # of a published set that has no test set of its own


def load_data(config: Config, stored: StoredSplit | None = None) -> Splits:
    """Read the data, split it and hide labels. Any fault in the listing is found first.

    With `stored`, the classes and the split are those that an earlier run recorded.
    """
    problems: Problems = []
    task = CLASSES.task if stored else gathering.task_of(config)
    entries = gathering.entries_of(config, task, problems, stored)
    data = _published(config, stored) or gathering.empty_data(config, task, entries, stored)
    for some in entries.values():
        data.label_store.numbers(some, data.classes)
    bits = None if stored else gathering.bits_of(config, entries)
    data = dataclasses.replace(data, bits=bits, problems=problems)
    preprocessing = Preprocessing(data.train.images.shape[1:], config.framing, data.bits)

    parts = {"train": data.train, "validation": data.validation, "test": data.test}
    if config.by_listing:
        parts |= uncached.read(entries, data.classes, preprocessing, data.label_store)
    elif entries:  # published sets stay as published until users' files take part
        for name, some in entries.items():
            parts[name] = cached.read(
                some, data.classes, preprocessing, problems, config.keeps_pixels, data.label_store
            )
        parts = leakage.grouped(parts)
    data = dataclasses.replace(
        _with_picks(data, entries, parts),
        train=parts["train"],
        validation=parts["validation"],
        test=parts["test"],
    )

    def separated(data: Splits) -> Splits:
        return leakage.without_copies(data, near=not stored) if entries else data

    if stored:
        data = stored.divide(separated(data), config.validation.isdecimal(), bool(config.labels))
    else:
        data = _split(data.train, separated(data), config)
    data = separated(data)

    # These come after the split, so that a seed labels the same images with or without them.
    if config.extra_images:
        data = dataclasses.replace(data, train=data.train + _extra_images(config, preprocessing))
    if added := [parts[name] for name in ("extra", "unlabeled") if name in parts]:
        data = separated(dataclasses.replace(data, train=sum(added, data.train)))

    data = _without_unscored(data)
    if stored:
        return stored.restrict(data)
    if config.from_files:
        _check_every_class_has_a_label(data)
    return data


def _published(config: Config, stored: StoredSplit | None) -> Splits | None:
    if config.from_files:
        return None
    if config.dataset == "digits":
        return published.digits(config.image_size)
    data = published.tfds_set(
        config.dataset,
        config.data_dir,
        config.image_size,
        config.framing,
        config.keeps_pixels,
        as_format_1=bool(stored),
        by_index=config.by_listing,
    )
    if len(data.test) or config.test or stored:
        return data
    count = min(round(TEST_FRACTION * data.train.labeled.sum()), MAX_TEST_IMAGES)
    held = split.hold_out(data.train, count, 0, data.train.labeled, stratify=True)
    messages.say("Test set", f"it has none, so {count:,} images are held out, whatever the seed")
    return dataclasses.replace(data, train=data.train.take(~held), test=data.train.take(held))


def _with_picks(data: Splits, entries: Entries, parts: dict[str, Examples]) -> Splits:
    """Note which labels are a random sample, and which are not.

    Extra labels are not unless they say so, since people add them where a model goes wrong.
    """

    def digests(picked: str) -> np.ndarray:
        found = [np.zeros(0, np.uint64)]
        for name, some in entries.items():
            unmarked = SUGGESTED if name == "extra" else ""
            paths = {
                each.path for each in some if each.label and (each.picked or unmarked) == picked
            }
            found.append(parts[name].digests[[path in paths for path in parts[name].names]])
        return np.concatenate(found)

    random = digests(RANDOM)
    chosen = np.setdiff1d(digests(SUGGESTED), random)
    return dataclasses.replace(data, chosen=chosen, random=random)


def _extra_images(config: Config, preprocessing: Preprocessing) -> Examples:
    count, extra = config.extra_images, None
    if not config.from_files and config.dataset != "digits":
        extra = published.tfds_extra(
            config.dataset, config.data_dir, preprocessing, config.keeps_pixels
        )
    if extra is None:
        raise UserError(
            f"--extra_images needs a set with an extra split, such as svhn. "
            f"Add files to {config.dataset} with --unlabeled."
        )
    if count > len(extra):
        raise UserError(f"--extra_images={count} is more than the {len(extra):,} that there are.")
    return split.unlabeled_sample(extra, count, config.seed)


def _split(source: Examples, clean: Splits, config: Config) -> Splits:
    """Apply --validation=N and --labels to the data set's own training images, `source`.

    `clean` has no copies of held-out pictures. It says which labels can be used, but the random
    order is that of `source`, so that other files do not disturb it.
    """
    if config.labels is None and not config.validation.isdecimal():
        return clean
    if config.from_files:
        source = leakage.merge_copies(source, clean.classes, [])
        source = source if config.by_listing else cached.in_order_of_bytes(source)
    usable = np.isin(source.digests, clean.train.digests[clean.train.labeled])
    validation = clean.validation
    if config.validation.isdecimal():
        scorable = usable & ~np.isin(source.digests, clean.chosen)
        held = split.hold_out(
            source, int(config.validation), config.seed, scorable, stratify=config.from_files
        )
        usable &= ~np.isin(source.group_ids, source.group_ids[held])
        validation, source, usable = source.take(held), source.take(~held), usable[~held]
    if config.labels is not None:
        source = split.keep_labels(source, config.labels, clean.classes, config.seed, usable)
    return dataclasses.replace(clean, train=source, validation=validation)


def _check_every_class_has_a_label(data: Splits) -> None:
    """A rare tag, or a class in masks, may be missing. It is then never predicted."""
    counts = data.label_store.counts(data.train.labels, len(data.classes))
    emptied = np.flatnonzero(counts == 0).tolist()
    if data.label_store.task == "segmentation" and (counts > 0).sum() < 2:
        raise UserError("The masks that are left to train on show fewer than two classes.")
    if emptied and not data.label_store.is_one_class and counts.any():
        missing = formatting.listed([data.classes[label] for label in emptied])
        messages.warn(f"No label to train on has {missing}, so the model cannot learn that.")
    elif emptied:
        raise UserError(
            f"The class {data.classes[emptied[0]]!r} has no label left to train on: its images "
            "are unreadable, labelled otherwise too, held out, or nearly the same as held-out ones."
        )


def _without_unscored(data: Splits) -> Splits:
    """Drop held-out images that have no label, and list each problem once."""
    for name, examples in data.held_out.items():
        unscored = examples.names[~examples.labeled]
        data.problems.extend((path, f"not scored: no label in the {name} set") for path in unscored)
    return dataclasses.replace(
        data,
        validation=data.validation.take(data.validation.labeled),
        test=data.test.take(data.test.labeled),
        problems=list(dict.fromkeys(data.problems)),
    )
