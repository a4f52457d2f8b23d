"""Published data sets: scikit-learn's digits, and TFDS's image classification sets."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from mean_teacher_tf.base import archives, cache
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.dataset import UNLABELED, Examples, Splits
from mean_teacher_tf.data.dedup import fingerprints
from mean_teacher_tf.data.images import bit_depth, decode
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.published import array_record, tfds_catalog
from mean_teacher_tf.recipes.validate import DEFAULT_IMAGE_SIZE


def _fitted(image: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    if image.shape == preprocessing.shape:
        return image
    picture = Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)
    return np.asarray(decode.fit(picture, preprocessing)).reshape(preprocessing.shape)


def digits(size: int | None) -> Splits:
    """1,797 handwritten digits, enlarged from 8x8. The same 500 are always the test set."""
    from sklearn.datasets import load_digits

    source, preprocessing = load_digits(), Preprocessing((size or 16, size or 16, 1))
    small = np.round(source.images[..., None] * 255 / 16).astype(np.uint8)
    images = np.stack([_fitted(image, preprocessing) for image in small])
    examples = Examples.from_arrays(images, source.target)
    order = np.random.RandomState(0).permutation(len(examples))
    train, test = examples.take(order[500:]), examples.take(order[:500])
    return Splits(tuple("0123456789"), train, examples.take([]), test)


def tfds_set(
    name: str,
    data_dir: str,
    size: int | None,
    framing: str,
    keep_pixels: bool,
    as_format_1: bool = False,
    by_index: bool = False,
) -> Splits:
    """With `by_index`, no image is decoded until it is needed.

    `as_format_1` gives the set as a run of that format was trained on it.
    """
    builder = tfds_catalog.prepared(name, data_dir, array_record.FILE_FORMAT if by_index else None)
    image_key, label_key = tfds_catalog.keys(builder)
    features, splits = builder.info.features, builder.info.splits
    if "train" not in splits:
        raise UserError(f"--dataset={name} has no train split.")
    height, width, channels = features[image_key].shape
    size = size or (
        min(height, DEFAULT_IMAGE_SIZE) if height and height == width else DEFAULT_IMAGE_SIZE
    )
    preprocessing = Preprocessing(
        (size, size, 1 if channels == 1 else 3), framing, None if as_format_1 else bit_depth.FULL
    )

    def read(split: str) -> Examples:
        if by_index:
            return array_record.read_split(builder, split, preprocessing)
        return _read_split(builder, split, preprocessing, keep_pixels)

    train = read("train")
    if by_index and builder.name == "imagenet2012_subset":
        train = _among_all_of_imagenet(train, data_dir, preprocessing)
    for split in ("unlabelled", "unlabeled"):
        if split in splits:
            train += read(split)

    def labeled_part(split: str) -> Examples:
        examples = read(split) if split in splits else train.take([])
        return examples.take(examples.labeled)

    names = ["validation"] if as_format_1 else ["validation", "val", "valid", "dev"]
    validation = labeled_part(next((each for each in names if each in splits), "validation"))
    test = labeled_part("test")
    if not len(test):  # where the test split's labels are secret, validation stands in for it
        validation, test = test, validation
    return Splits(tuple(features[label_key].names), train, validation, test)


def _among_all_of_imagenet(
    subset: Examples, data_dir: str, preprocessing: Preprocessing
) -> Examples:
    """The subset says which images have a label. The others are those that it leaves out."""
    builder = tfds_catalog.prepared("imagenet2012", data_dir, array_record.FILE_FORMAT)
    whole = array_record.read_split(builder, "train", preprocessing)
    is_in_subset = np.isin(whole.digests, subset.digests)
    if is_in_subset.sum() != len(subset):
        raise UserError(f"{builder.data_dir} lacks some of the images of imagenet2012_subset.")
    return whole.relabeled(np.where(is_in_subset, whole.labels, UNLABELED))


def is_at_hand(name: str, data_dir: str) -> bool:
    """Whether the set can be read without a download."""
    return name == "digits" or tfds_catalog.find(name, data_dir).is_prepared()


def tfds_extra(
    name: str, data_dir: str, preprocessing: Preprocessing, keep_pixels: bool
) -> Examples | None:
    """The `extra` split of a set that is prepared, if it has one."""
    builder = tfds_catalog.find(name, data_dir)
    if "extra" not in builder.info.splits:
        return None
    return _read_split(builder, "extra", preprocessing, keep_pixels)


def _read_split(
    builder: Any, split: str, preprocessing: Preprocessing, keep_pixels: bool
) -> Examples:
    """One split in TFDS's own order. Without `keep_pixels`, small images are enlarged on demand."""
    image_key, label_key = tfds_catalog.keys(builder)
    height, width, _ = builder.info.features[image_key].shape
    if keep_pixels or not height or height != width or height >= preprocessing.shape[0]:
        return _cached_split(builder, split, image_key, label_key, preprocessing)
    own_size = Preprocessing((height, width, preprocessing.shape[2]), bits=preprocessing.bits)
    small = _cached_split(builder, split, image_key, label_key, own_size)
    images = small.images.mapped(lambda image: _fitted(image, preprocessing), preprocessing.shape)
    store = cache.Store(f"enlarged-{preprocessing.shape[0]}", fingerprints.ROW_SHAPE, np.int8)
    positions = store.fill(
        small.digests, lambda todo: fingerprints.of(images[i] for i in todo), "Hashing"
    )
    digests, signatures = fingerprints.unpack(store.read(positions)[0])
    return Examples.of(images, small.labels, digests, small.names, signatures)


def _cached_by_index(examples: Examples, store: cache.Store, keys: np.ndarray) -> Examples:
    """TFDS cannot stream its ArrayRecord files."""

    def decode(todo: np.ndarray) -> Iterator[np.ndarray]:
        return itertools.chain.from_iterable(examples.images.take(todo).batches(256))

    images, digests = store.read(store.fill(keys, decode, "Decoding"))
    return Examples.of(
        images, examples.labels, digests, examples.names, originals=examples.originals
    )


def _cached_split(
    builder: Any, split: str, image_key: str, label_key: str, preprocessing: Preprocessing
) -> Examples:
    transposed = (
        builder.name == "emnist" and preprocessing.bits is not None
    )  # as its authors stored it
    name = f"{tfds_catalog.cache_name(builder, split)}-{preprocessing.framing}{'-upright' * transposed}"
    store = cache.Store(name, preprocessing.shape, np.uint8)
    count, labels_file = builder.info.splits[split].num_examples, store.path / "labels.npz"
    keys = np.arange(count, dtype=np.uint64)
    if builder.info.file_format and builder.info.file_format.value == array_record.FILE_FORMAT:
        return _cached_by_index(array_record.read_split(builder, split, preprocessing), store, keys)

    def column(key: str) -> Any:
        import tensorflow_datasets as tfds

        only = tfds.decode.PartialDecoding({key: True})
        config = tfds.ReadConfig(try_autocache=False)
        dataset = builder.as_dataset(split, decoders=only, read_config=config)
        return dataset.map(lambda example: example[key])

    def decode(todo: np.ndarray) -> Iterator[np.ndarray]:
        images = column(image_key).skip(todo[0])
        batches = images.batch(256 if images.element_spec.shape.is_fully_defined() else 1)
        each = (image for batch in batches.as_numpy_iterator() for image in batch)
        wanted = np.isin(np.arange(todo[0], todo[-1] + 1), todo)
        for image in itertools.compress(each, wanted):
            yield _fitted(image.swapaxes(0, 1) if transposed else image, preprocessing)

    images, digests = store.read(store.fill(keys, decode, "Decoding"))
    try:
        labels = archives.load(labels_file)["labels"]
    except archives.Unreadable:
        batches = column(label_key).batch(4096).as_numpy_iterator()
        labels = np.concatenate(list(batches)).astype(np.int32)
        archives.save(labels_file, {"labels": labels})
    return Examples.of(images, labels, digests, np.arange(count))
