"""From the data flags to one Data record."""

import dataclasses
from pathlib import Path

import numpy as np

from mean_teacher_tf.config import Config
from mean_teacher_tf.data import bursts, files, listing, published, split
from mean_teacher_tf.data.examples import Data, Examples
from mean_teacher_tf.errors import UserError


def load(config: Config) -> Data:
    """Read the data, split it and hide labels. Any fault in the listing is found first."""
    entries = _list(config)
    if config.from_files:
        classes = listing.class_names(label for _, label in entries["train"] + entries["extra"])
        if len(classes) < 2:
            found = f"only the class {classes[0]!r}" if classes else "no labels"
            raise UserError(f"--dataset={config.dataset} has {found}; two classes are the least.")
        size = config.image_size or published.DEFAULT_SIZE
        nothing = Examples.from_arrays(np.zeros((0, size, size, 3), np.uint8), np.zeros(0))
        data = Data(classes, nothing, nothing, nothing)
    elif config.dataset == "digits":
        data = published.digits(config.image_size)
    else:
        data = published.tfds_set(config.dataset, config.data_dir, config.image_size)

    for some in entries.values():
        files.label_ids(some, data.classes)
    own = {
        name: files.read(some, data.classes, data.train.images.shape[1:], data.problems)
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
    data = _split(_without_copies(data) if own else data, config)
    if config.extra_images:  # after the split, so that a seed labels the same images either way
        data = dataclasses.replace(data, train=data.train + _extra_images(config, data))
    if added := [own[name] for name in ("extra", "unlabeled") if name in own]:
        chosen = own["extra"].digests[own["extra"].labeled].tolist() if "extra" in own else []
        train = sum(added, data.train)
        data = _without_copies(dataclasses.replace(data, train=train, chosen=frozenset(chosen)))

    if config.from_files:
        emptied = np.setdiff1d(range(len(data.classes)), data.train.labels)
        if len(emptied):
            name = data.classes[emptied[0]]
            raise UserError(
                f"The class {name!r} has no label left to train on: its images are "
                "unreadable, held out, or labelled otherwise too."
            )
    for name, examples in data.held_out.items():
        unscored = examples.names[~examples.labeled]
        data.problems.extend((path, f"not scored: no label in the {name} set") for path in unscored)
    return dataclasses.replace(
        data,
        validation=data.validation.take(data.validation.labeled),
        test=data.test.take(data.test.labeled),
        problems=list(dict.fromkeys(data.problems)),
    )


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


def _extra_images(config: Config, data: Data) -> Examples:
    count, extra = config.extra_images, None
    if not config.from_files and config.dataset != "digits":
        extra = published.tfds_extra(config.dataset, config.data_dir, data.train.images.shape[1:])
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


def _split(data: Data, config: Config) -> Data:
    train, validation = data.train, data.validation
    if config.validation.isdecimal():
        groups = bursts.groups(train) if config.from_files and train.labeled.any() else None
        train, validation = split.hold_out(train, int(config.validation), config.seed, groups)
    if config.labels is not None:
        train = split.keep_labels(train, config.labels, data.classes, config.seed)
    return dataclasses.replace(data, train=train, validation=validation)
