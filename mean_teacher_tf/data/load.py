"""`load_data`, the one way in: read records, decode the images, remove leaks and split."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mean_teacher_tf.base import formatting, messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import cached_files, leakage, roles, split, uncached_files
from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.data.images import bit_depth
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.problems import Problem, Problems
from mean_teacher_tf.data.published import digits, tfds, tfds_catalog
from mean_teacher_tf.data.records import RANDOM, SUGGESTED
from mean_teacher_tf.data.roles import ADDED_ROLES, SIDES, RecordsByRole
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.schema import DataConfig


@dataclass(frozen=True)
class Unsplit:
    """The decoded data, before any image is held out, dropped or has its label hidden."""

    sources: leakage.Sources  # by role
    records: RecordsByRole  # empty if none of the user's files take part
    extra_images: Examples
    preprocessing: Preprocessing
    problems: Problems
    passed_over: int = 0  # unlabelled files beyond --max_unlabeled, which were not even decoded

    def splits(self) -> Splits:
        train, validation, test = (self.sources[role] for role in ("train", "validation", "test"))
        return Splits(train, validation, test, self.preprocessing, problems=self.problems)

    def without_leaks(self, splits: Splits) -> Splits:
        """A published data set stays as published, unless the user's files take part."""
        return leakage.remove_leaks(splits) if self.records else splits

    def with_other_sources(self, splits: Splits) -> Splits:
        """Add other sources last, so that a seed labels the same images with or without them."""
        splits = self.without_leaks(splits)
        splits = dataclasses.replace(splits, train=splits.train + self.extra_images)
        if added := [self.sources[role] for role in ADDED_ROLES if role in self.sources]:
            splits = self.without_leaks(dataclasses.replace(splits, train=sum(added, splits.train)))
        problems = list(splits.problems)
        for role, examples in splits.held_out.items():
            unscored, reason = examples.names[~examples.labeled], f"no label in the {role} set"
            problems += [Problem(path, "not scored", reason) for path in unscored]
        validation, test = (each.take(each.labeled) for each in (splits.validation, splits.test))
        problems = list(dict.fromkeys(problems))
        return dataclasses.replace(splits, validation=validation, test=test, problems=problems)


class RecordedSplit(Protocol):
    """How a stored run read and split its data, if today's rules would do it otherwise."""

    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def preprocessing(self) -> Preprocessing: ...

    def restore(self, data: Unsplit, config: DataConfig) -> Splits: ...


def load_data(config: Config, recorded: RecordedSplit | None = None) -> Splits:
    """It depends only on `config.data`, `config.seed` and `config.caches_pixels`."""
    if recorded:
        data = _read(config, recorded.classes, recorded.preprocessing)
        return recorded.restore(data, config.data)
    data = _with_groups(_with_test_set(_read(config), config.data), config.data)
    random = _picked(data, RANDOM)
    suggested = np.setdiff1d(_picked(data, SUGGESTED), random)
    given = dataclasses.replace(data.splits(), suggested=suggested, random=random)
    drawn = split.draw(given.train, data.without_leaks(given), config.data, config.seed)
    splits = data.with_other_sources(drawn)
    splits = _with_limited_pool(splits, config, data.passed_over)
    if config.data.from_files:
        _check_classes(splits, config.data)
    known = splits.train.labels[splits.train.labeled]
    return splits.with_label_store(splits.label_store.fitted_to(known, config.data))


def needs_download(config: DataConfig) -> bool:
    is_local = config.from_files or config.dataset == "digits"
    return not (is_local or tfds_catalog.find(config.dataset, config.data_dir).is_prepared())


def _read(
    config: Config, classes: Sequence[str] = (), preprocessing: Preprocessing | None = None
) -> Unsplit:
    """Every record is checked before any image is decoded."""
    options, problems = config.data, Problems()
    records = roles.read(options, classes, problems)
    passed_over = roles.thin_pool(records, options.max_unlabeled, config.seed)
    store = _label_store(options, records, classes) if options.from_files else None
    if preprocessing is None:
        bits = _bits(options, records)
        preprocessing = Preprocessing((), options.framing, bits, options.fourth_band)
    if store:
        preprocessing = dataclasses.replace(preprocessing, shape=(options.side, options.side, 3))
        no_images = np.zeros((0, *preprocessing.shape), np.uint8)
        empty = Examples.from_arrays(no_images, np.zeros(0), store)
        base = Splits(empty, empty, empty, preprocessing)
    elif options.dataset == "digits":
        base = digits.read(options.image_size, preprocessing)
    else:
        base = tfds.read(options, preprocessing, config.caches_pixels)
    store, preprocessing = base.label_store, base.preprocessing
    store.ids([record for some in records.values() for record in some])  # refuses unknown classes

    sources = {"train": base.train, "validation": base.validation, "test": base.test}
    if records and options.by_listing:
        sources |= uncached_files.read(records, store, preprocessing)
    else:
        reading = store, preprocessing, problems, config.caches_pixels
        sources |= {role: cached_files.read(some, *reading) for role, some in records.items()}
    extra = _extra_images(config, preprocessing) if options.extra_images else base.train.take([])
    return Unsplit(sources, records, extra, preprocessing, problems, passed_over)


def _with_limited_pool(splits: Splits, config: Config, passed_over: int) -> Splits:
    train, limit = splits.train, config.data.max_unlabeled
    pool = int((~train.labeled).sum())
    if not limit or (pool <= limit and not passed_over):
        return splits
    used = f"{min(pool, limit):,} of {pool + passed_over:,} unlabelled images are used"
    messages.say("Pool", f"{used}; --max_unlabeled changes that")
    kept = split.within_limit(train.labeled, train.digests, limit, config.seed)
    return dataclasses.replace(splits, train=train.take(kept))


def _label_store(config: DataConfig, records: RecordsByRole, classes: Sequence[str]) -> LabelStore:
    train = records.get("train", []) + records.get("extra", [])
    held_out = records.get("validation", []) + records.get("test", [])
    store = LabelStore(tuple(classes))
    if not classes and any(record.label for record in train):
        store = config.task_entry.label_store.load().from_records(train, held_out, config)
    if len(store.classes) < 2:
        found = f"only the class {store.classes[0]!r}" if store.classes else "no labels"
        advice = "" if store.classes else " Give a table as --dataset, or masks as --masks."
        raise UserError(
            f"--dataset={config.dataset} has {found}. Training needs two classes.{advice}"
        )
    return store


def _bits(config: DataConfig, records: RecordsByRole) -> int:
    """The bit depth of the 16-bit files to train on, or else of those to score."""
    chosen = [role for role in ("train", *ADDED_ROLES) if records.get(role)] or records
    paths = [record.path for role in chosen for record in records[role]]
    bits = cached_files.bits_in_use(paths) if paths and not config.by_listing else bit_depth.FULL
    if bits != bit_depth.FULL:
        messages.say("Depth", f"the 16-bit files use {bits} bits, so {2**bits - 1:,} is white")
    return bits


def _extra_images(config: Config, preprocessing: Preprocessing) -> Examples:
    name, count = config.data.dataset, config.data.extra_images
    is_tfds = not config.data.from_files and name != "digits"
    builder = tfds_catalog.find(name, config.data.data_dir) if is_tfds else None
    if builder is None or "extra" not in builder.info.splits:
        raise UserError(
            "--extra_images needs a set with an extra split, such as svhn. "
            f"Add files to {name} with --unlabeled."
        )
    extra = tfds.read_split(builder, "extra", preprocessing, config.caches_pixels)
    if count > len(extra):
        raise UserError(f"--extra_images={count} is more than the {len(extra):,} that there are.")
    return split.unlabeled_sample(extra, count, config.seed)


def _with_test_set(data: Unsplit, config: DataConfig) -> Unsplit:
    if config.from_files or len(data.sources["test"]):
        return data
    train, test = split.test_set(data.sources["train"])
    messages.say("Test set", f"it has none, so the same {len(test):,} images are always held out")
    return dataclasses.replace(data, sources=data.sources | {"train": train, "test": test})


def _with_groups(data: Unsplit, config: DataConfig) -> Unsplit:
    """A split that the data gives is kept, and any group that it divides is reported."""
    sources = data.sources
    if data.records and not config.by_listing:
        sources = leakage.group_near_duplicates(sources)
    if any(record.group for some in data.records.values() for record in some):
        keys, sides = [], []
        for role, examples in sources.items():
            side = SIDES.get(role, 0)
            named = {r.path: f"{side} {r.group}" for r in data.records.get(role, ()) if r.group}
            keys += [named.get(name, f"{side}:{name}") for name in examples.names]
            sides += [side] * len(examples)
        sources = leakage.join_groups(sources, keys, np.array(sides))
        roles.report_shared_groups(data.records, data.problems)
    return dataclasses.replace(data, sources=sources)


def _picked(data: Unsplit, how: str) -> np.ndarray:
    """The digests of the labelled images that were picked at RANDOM, or SUGGESTED.

    Extra labels count as SUGGESTED by default, since people add them where a model goes wrong.
    """
    found = [np.zeros(0, np.uint64)]
    for role, records in data.records.items():
        default, examples = SUGGESTED if role == "extra" else "", data.sources[role]
        paths = {each.path for each in records if each.label and (each.picked or default) == how}
        found.append(examples.digests[[path in paths for path in examples.names]])
    return np.concatenate(found)


def _check_classes(splits: Splits, config: DataConfig) -> None:
    """A rare tag, or a class in masks, may lack a label. It is then never predicted."""
    counts, task = splits.label_store.counts(splits.train.labels), config.task_entry
    missing = [name for name, count in zip(splits.classes, counts, strict=True) if not count]
    if task.per_pixel and (counts > 0).sum() < 2:
        raise UserError("The masks that are left to train on show fewer than two classes.")
    if missing and counts.any() and not task.single_label:
        names = formatting.listed(missing)
        messages.warn(f"No label to train on has {names}, so the model cannot learn that.")
    elif missing:
        raise UserError(
            f"The class {missing[0]!r} has no label left to train on: its images are unreadable, "
            "have conflicting labels, are held out, or share a group with held-out ones."
        )
