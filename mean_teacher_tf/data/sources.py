"""From the data flags to one Data record."""

import dataclasses
from pathlib import Path

import numpy as np

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import bursts, files, listing, published, split
from mean_teacher_tf.data.examples import UNLABELED, Data, Examples
from mean_teacher_tf.data.pictures import Frame
from mean_teacher_tf.recipes.checks import DEFAULT_IMAGE_SIZE
from mean_teacher_tf.recipes.config import Config


def load(config: Config, stored: split.StoredSplit | None = None) -> Data:
    """Read the data, split it and hide labels. Any fault in the listing is found first.

    With `stored`, the classes and the split are those that an earlier run recorded.
    """
    entries = _list(config)
    data = _published(config) or _empty(config, entries, stored)
    for some in entries.values():
        files.label_ids(some, data.classes)
    frame = Frame(data.train.images.shape[1:], config.framing)
    own = {
        name: files.read(some, data.classes, frame, data.problems, config.keeps_pixels)
        for name, some in entries.items()
        if some
    }
    data = dataclasses.replace(
        data,
        train=own.get("train", data.train),
        validation=own.get("validation", data.validation),
        test=own.get("test", data.test),
    )

    # Published sets stay as published. As soon as users' files take part, copies are looked for.
    clean = _without_copies(data) if own else data
    data = _split_as_stored(clean, config, stored) if stored else _split(data.train, clean, config)
    if own:
        data = _without_copies(data)

    # These come after the split, so that a seed labels the same images with or without them.
    if config.extra_images:
        data = dataclasses.replace(data, train=data.train + _extra_images(config, frame))
    if "extra" in own:
        chosen = frozenset(own["extra"].digests[own["extra"].labeled].tolist())
        data = dataclasses.replace(data, train=data.train + own["extra"], chosen=chosen)
    if "unlabeled" in own:
        data = dataclasses.replace(data, train=data.train + own["unlabeled"])
    if "extra" in own or "unlabeled" in own:
        data = _without_copies(data)

    if config.from_files:
        _check_every_class_has_a_label(data)
    return _without_unscored(data)


def _published(config: Config) -> Data | None:
    if config.from_files:
        return None
    if config.dataset == "digits":
        return published.digits(config.image_size)
    return published.tfds_set(
        config.dataset, config.data_dir, config.image_size, config.framing, config.keeps_pixels
    )


def _empty(
    config: Config, entries: dict[str, list[listing.Entry]], stored: split.StoredSplit | None
) -> Data:
    """The classes and the image shape of the user's files, before any is read."""
    classes = listing.class_names(label for _, label in entries["train"] + entries["extra"])
    if len(classes) < 2:
        found = f"only the class {classes[0]!r}" if classes else "no labels"
        raise UserError(f"--dataset={config.dataset} has {found}; two classes are the least.")
    size = config.image_size or DEFAULT_IMAGE_SIZE
    nothing = Examples.from_arrays(np.zeros((0, size, size, 3), np.uint8), np.zeros(0))
    return Data(stored.classes if stored else classes, nothing, nothing, nothing)


def _list(config: Config) -> dict[str, list[listing.Entry]]:
    """The user's files, by what they are for."""
    entries = listing.dataset(Path(config.dataset)) if config.from_files else {}
    if config.validation.isdecimal():
        entries.pop("validation", None)
    for flag, source in (("validation", config.validation), ("test", config.test)):
        if source and not source.isdecimal():
            entries[flag] = listing.with_labels(Path(source), flag)
    extra = (listing.with_labels(Path(source), "extra_labels") for source in config.extra_labels)
    entries["extra"] = [entry for some in extra for entry in some]
    if config.unlabeled:
        entries["unlabeled"] = listing.unlabeled(Path(config.unlabeled), "unlabeled")
    return entries


def _extra_images(config: Config, frame: Frame) -> Examples:
    count, extra = config.extra_images, None
    if not config.from_files and config.dataset != "digits":
        extra = published.tfds_extra(config.dataset, config.data_dir, frame, config.keeps_pixels)
    if extra is None:
        raise UserError(
            f"--extra_images needs a set with an extra split, such as svhn. "
            f"Add files to {config.dataset} with --unlabeled."
        )
    if count > len(extra):
        raise UserError(f"--extra_images={count} is more than the {len(extra):,} that there are.")
    return split.unlabeled_sample(extra, count, config.seed)


def _without_copies(data: Data) -> Data:
    """Keep each picture once, in the first of test, validation and training that has it."""
    problems = data.problems
    test = split.merge_copies(data.test, data.classes, problems)
    validation = split.merge_copies(data.validation, data.classes, problems)
    validation, test = split.separate(validation, test, "test", problems)
    train, test = split.separate(data.train, test, "test", problems)
    train, validation = split.separate(train, validation, "validation", problems)
    train = split.merge_copies(train, data.classes, problems)
    return dataclasses.replace(data, train=train, validation=validation, test=test)


def _split(source: Examples, clean: Data, config: Config) -> Data:
    """Apply --validation=N and --labels to the data set's own training images, `source`.

    `clean` has no copies of held-out pictures. It says which labels can be used, but the random
    order is that of `source`, so that other files do not disturb it.
    """
    if config.labels is None and not config.validation.isdecimal():
        return clean
    if config.from_files:
        source = files.in_order_of_bytes(split.merge_copies(source, clean.classes, []))
    usable = np.isin(source.digests, clean.train.digests[clean.train.labeled])
    validation = clean.validation
    if config.validation.isdecimal():
        has_bursts = config.from_files and source.labeled.any()
        groups = bursts.groups(source) if has_bursts else np.arange(len(source))
        held, removed = split.hold_out(
            source, int(config.validation), config.seed, usable, groups, stratify=config.from_files
        )
        validation = source.take(held)
        source, usable = source.take(~removed), usable[~removed]
    if config.labels is not None:
        source = split.keep_labels(source, config.labels, clean.classes, config.seed, usable)
    return dataclasses.replace(clean, train=source, validation=validation)


def _split_as_stored(data: Data, config: Config, stored: split.StoredSplit) -> Data:
    train, validation = data.train, data.validation
    if config.validation.isdecimal():
        held = split.labels_in(stored.validation, train) != UNLABELED
        validation = train.take(held)
        trained_on = np.concatenate([stored.labeled.digests, stored.unlabeled_digests])
        train = train.take(~held & np.isin(train.digests, trained_on))
    if config.labels is not None:
        train = train.relabeled(split.labels_in(stored.labeled, train))
    return dataclasses.replace(data, train=train, validation=validation)


def _check_every_class_has_a_label(data: Data) -> None:
    emptied = np.setdiff1d(range(len(data.classes)), data.train.labels)
    if len(emptied):
        raise UserError(
            f"The class {data.classes[emptied[0]]!r} has no label left to train on: its images "
            "are unreadable, held out, or labelled otherwise too."
        )


def _without_unscored(data: Data) -> Data:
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
