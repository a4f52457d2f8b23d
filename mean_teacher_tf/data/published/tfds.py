"""An image classification set of TensorFlow Datasets, decoded once into the disk cache."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from mean_teacher_tf.base import archives, cache
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.data.dedup import perceptual_hash
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.published import array_record, tfds_catalog
from mean_teacher_tf.recipes.schema import DEFAULT_IMAGE_SIZE, DataConfig


def read(config: DataConfig, preprocessing: Preprocessing, cache_pixels: bool) -> Splits:
    """The shape in `preprocessing` is replaced by one that suits the data set."""
    file_format = array_record.FILE_FORMAT if config.by_listing else None
    builder = tfds_catalog.prepared(config.dataset, config.data_dir, file_format)
    splits = builder.info.splits
    if "train" not in splits:
        raise UserError(f"--dataset={config.dataset} has no train split.")
    height, width, channels = builder.info.features[tfds_catalog.keys(builder)[0]].shape
    own_size = height if height and height == width else DEFAULT_IMAGE_SIZE
    size = config.image_size or min(own_size, DEFAULT_IMAGE_SIZE)
    shape = size, size, 1 if channels == 1 else 3
    preprocessing = dataclasses.replace(preprocessing, shape=shape)

    def examples_of(split: str) -> Examples:
        if config.by_listing:
            return array_record.read_split(builder, split, preprocessing)
        return read_split(builder, split, preprocessing, cache_pixels)

    train = examples_of("train")
    if config.by_listing and builder.name == "imagenet2012_subset":
        train = _with_rest_of_imagenet(train, config.data_dir, preprocessing)
    train = sum((examples_of(n) for n in ("unlabelled", "unlabeled") if n in splits), train)

    def labeled_part(*names: str) -> Examples:
        examples = next((examples_of(name) for name in names if name in splits), train.take([]))
        return examples.take(examples.labeled)

    validation, test = labeled_part("validation", "val", "valid", "dev"), labeled_part("test")
    if not len(test):  # where the test labels are secret, the validation split stands in for them
        validation, test = test, validation
    return Splits(train, validation, test, preprocessing)


def _with_rest_of_imagenet(
    subset: Examples, data_dir: str, preprocessing: Preprocessing
) -> Examples:
    """All of ImageNet, with labels only for the images in `subset`."""
    builder = tfds_catalog.prepared("imagenet2012", data_dir, array_record.FILE_FORMAT)
    whole = array_record.read_split(builder, "train", preprocessing)
    is_in_subset = np.isin(whole.digests, subset.digests)
    if is_in_subset.sum() != len(subset):
        raise UserError(f"{builder.data_dir} lacks some of the images of imagenet2012_subset.")
    return whole.relabeled(np.where(is_in_subset, whole.labels, UNLABELED))


def read_split(
    builder: Any, split: str, preprocessing: Preprocessing, cache_pixels: bool
) -> Examples:
    """In TFDS's own order. Without `cache_pixels`, small images are enlarged on demand."""
    height, width, _ = builder.info.features[tfds_catalog.keys(builder)[0]].shape
    side, _, channels = preprocessing.shape
    if cache_pixels or not height or height != width or height >= side:
        return _cached_split(builder, split, preprocessing)
    own_size = dataclasses.replace(preprocessing, shape=(height, width, channels), framing="crop")
    small = _cached_split(builder, split, own_size)
    images = small.images.mapped(preprocessing.resize_array, preprocessing.shape)
    store = cache.Store(f"enlarged-{side}", (perceptual_hash.SIZE_WITH_DIGEST,), np.int8)
    positions = store.fill(
        small.digests,
        lambda todo: (perceptual_hash.with_digest(images[i]) for i in todo),
        "Hashing",
    )
    digests, hashes = perceptual_hash.split_digests(store.read(positions)[0][:])
    return Examples.of(images, small.labels, digests, small.names, small.label_store, hashes)


def _cached_split(builder: Any, split: str, preprocessing: Preprocessing) -> Examples:
    name = f"{tfds_catalog.cache_name(builder, split)}-{preprocessing.cache_key}"
    store = cache.Store(name, preprocessing.shape, np.uint8)
    names = np.arange(builder.info.splits[split].num_examples)
    if builder.info.file_format and builder.info.file_format.value == array_record.FILE_FORMAT:
        lazy = array_record.read_split(builder, split, preprocessing)  # TFDS cannot stream these

        def by_index(todo: np.ndarray) -> Iterator[np.ndarray]:
            return itertools.chain.from_iterable(lazy.images.take(todo).batches(256))

        images, digests = store.read(store.fill(names.astype(np.uint64), by_index, "Decoding"))
        return Examples.of(
            images, lazy.labels, digests, names, lazy.label_store, originals=lazy.originals
        )
    image_key, label_key = tfds_catalog.keys(builder)

    def streamed(todo: np.ndarray) -> Iterator[np.ndarray]:
        images = _column(builder, split, image_key).skip(todo[0])
        batches = images.batch(256 if images.element_spec.shape.is_fully_defined() else 1)
        each = itertools.chain.from_iterable(batches.as_numpy_iterator())
        for image in itertools.compress(each, np.isin(np.arange(todo[0], todo[-1] + 1), todo)):
            yield preprocessing.resize_array(image, is_transposed=builder.name == "emnist")

    images, digests = store.read(store.fill(names.astype(np.uint64), streamed, "Decoding"))
    try:
        labels = archives.load(store.path / "labels.npz")["labels"]
    except archives.Unreadable:
        batches = _column(builder, split, label_key).batch(4096).as_numpy_iterator()
        labels = np.concatenate(list(batches)).astype(np.int32)
        archives.save(store.path / "labels.npz", {"labels": labels})
    return Examples.of(images, labels, digests, names, tfds_catalog.label_store(builder))


def _column(builder: Any, split: str, key: str) -> Any:
    """A tf.data.Dataset of one feature, for which the others are not decoded."""
    import tensorflow_datasets as tfds

    only, config = tfds.decode.PartialDecoding({key: True}), tfds.ReadConfig(try_autocache=False)
    return builder.as_dataset(split, decoders=only, read_config=config).map(lambda each: each[key])
