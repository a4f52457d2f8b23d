"""Published data sets: scikit-learn's digits, and TFDS's image classification sets."""

import contextlib
import io
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import requests
from PIL import Image

from mean_teacher_tf.base import archives, messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.data import cache, depth, pictures, previews
from mean_teacher_tf.data.examples import Data, Examples
from mean_teacher_tf.data.pictures import Frame
from mean_teacher_tf.recipes.checks import DEFAULT_IMAGE_SIZE


def _fitted(image: np.ndarray, frame: Frame) -> np.ndarray:
    if image.shape == frame.shape:
        return image
    picture = Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)
    return np.asarray(pictures.fit(picture, frame)).reshape(frame.shape)


def digits(size: int | None) -> Data:
    """1,797 handwritten digits, enlarged from 8x8. The same 500 are always the test set."""
    from sklearn.datasets import load_digits

    source, frame = load_digits(), Frame((size or 16, size or 16, 1))
    small = np.round(source.images[..., None] * 255 / 16).astype(np.uint8)
    images = np.stack([_fitted(image, frame) for image in small])
    examples = Examples.from_arrays(images, source.target)
    order = np.random.RandomState(0).permutation(len(examples))
    train, test = examples.take(order[500:]), examples.take(order[:500])
    return Data(tuple("0123456789"), train, examples.take([]), test)


def tfds_set(
    name: str,
    data_dir: str,
    size: int | None,
    framing: str,
    keep_pixels: bool,
    as_format_1: bool = False,
) -> Data:
    """`as_format_1` gives the set as a run of that format was trained on it."""
    builder = _builder(name, data_dir)
    image_key, label_key = _keys(builder, name)
    if not builder.is_prepared():
        _download(builder, name)
        builder = _builder(name, data_dir)  # class names and sizes are known only now
    features, splits = builder.info.features, builder.info.splits
    if "train" not in splits:
        raise UserError(f"--dataset={name} has no train split.")
    height, width, channels = features[image_key].shape
    size = size or (
        min(height, DEFAULT_IMAGE_SIZE) if height and height == width else DEFAULT_IMAGE_SIZE
    )
    frame = Frame(
        (size, size, 1 if channels == 1 else 3), framing, None if as_format_1 else depth.FULL
    )

    def read(split: str) -> Examples:
        return _read_split(builder, name, split, frame, keep_pixels)

    train = read("train")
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
    return Data(tuple(features[label_key].names), train, validation, test)


def is_at_hand(name: str, data_dir: str) -> bool:
    """Whether the set can be read without a download."""
    return name == "digits" or _builder(name, data_dir).is_prepared()


def tfds_extra(name: str, data_dir: str, frame: Frame, keep_pixels: bool) -> Examples | None:
    """The `extra` split of a set that is prepared, if it has one."""
    builder = _builder(name, data_dir)
    if "extra" not in builder.info.splits:
        return None
    return _read_split(builder, name, "extra", frame, keep_pixels)


def _builder(name: str, data_dir: str) -> Any:
    os.environ.setdefault("NO_GCE_CHECK", "true")
    import tensorflow_datasets as tfds

    # Look nothing up in Google Cloud Storage, for either stock or community data sets.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
    unknown = f"--dataset={name} is not a folder, a table, or a data set that TFDS knows."
    if not re.fullmatch(r"[^:]+(:[\d.*]+)?", name):  # namespace:name would go online
        raise UserError(unknown)
    try:
        return tfds.builder(name, data_dir=data_dir or os.getenv("TFDS_DATA_DIR"))
    except (tfds.core.registered.DatasetNotFoundError, ValueError, AssertionError) as error:
        raise UserError(unknown) from error


def _keys(builder: Any, name: str) -> tuple[str, str]:
    """The names of the image and the label among the builder's features."""
    import tensorflow_datasets as tfds

    features = builder.info.features
    stated = builder.info.supervised_keys or ("image", "label")
    for image, label in (stated[:2], ("image", "label")):
        if (
            all(isinstance(key, str) and key in features for key in (image, label))
            and isinstance(features[image], tfds.features.Image)
            and features[image].np_dtype == np.uint8
            and isinstance(features[label], tfds.features.ClassLabel)
        ):
            return image, label
    raise UserError(f"--dataset={name} is not an image classification set.")


def _download(builder: Any, name: str) -> None:
    import tensorflow_datasets as tfds

    advice = (
        f"--dataset={name} is not prepared in {builder.data_dir_root}, and {{}}. "
        "Point --data_dir at a prepared copy, or run once with a network."
    )
    manual = Path(builder.data_dir_root, "downloads", "manual")
    missing = [
        url for url in builder.url_infos or () if not (manual / url.rsplit("/")[-1]).exists()
    ]
    if missing and missing[0].startswith("http"):
        try:  # TFDS itself would retry for minutes
            requests.head(missing[0], timeout=5)
        except requests.RequestException:
            host = urlsplit(missing[0]).hostname
            raise UserError(advice.format(f"{host} cannot be reached")) from None
    messages.say("Download", f"{name}, once, into {builder.data_dir_root}")
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # its progress bars use stderr
            builder.download_and_prepare(
                download_config=tfds.download.DownloadConfig(try_download_gcs=False)
            )
    except Exception as error:  # each builder fails in its own way
        reason = " ".join(str(error).split())[:300]
        raise UserError(advice.format(f"TFDS could not prepare it ({reason})")) from error


def _read_split(builder: Any, name: str, split: str, frame: Frame, keep_pixels: bool) -> Examples:
    """One split in TFDS's own order. Without `keep_pixels`, small images are enlarged on demand."""
    image_key, label_key = _keys(builder, name)
    height, width, _ = builder.info.features[image_key].shape
    if keep_pixels or not height or height != width or height >= frame.shape[0]:
        return _cached_split(builder, split, image_key, label_key, frame)
    own_size = Frame((height, width, frame.shape[2]), bits=frame.bits)
    small = _cached_split(builder, split, image_key, label_key, own_size)
    images = small.images.mapped(lambda image: _fitted(image, frame), frame.shape)
    store = cache.Store(f"enlarged-{frame.shape[0]}", previews.ROW_SHAPE, np.int8)
    positions = store.fill(
        small.digests, lambda todo: previews.of(images[i] for i in todo), "Hashing"
    )
    digests, signatures = previews.unpack(store.read(positions)[0])
    return Examples.of(images, small.labels, digests, small.names, signatures)


def _cached_split(
    builder: Any, split: str, image_key: str, label_key: str, frame: Frame
) -> Examples:
    info = Path(builder.data_dir, "dataset_info.json")
    stamp = hex_digest(repr((str(info), info.exists() and info.stat().st_mtime_ns)).encode())
    transposed = builder.name == "emnist" and frame.bits is not None  # as its authors stored it
    name = f"{builder.name}-{split}-{stamp}-{frame.framing}{'-upright' * transposed}"
    store = cache.Store(name, frame.shape, np.uint8)
    count, labels_file = builder.info.splits[split].num_examples, store.path / "labels.npz"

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
            yield _fitted(image.swapaxes(0, 1) if transposed else image, frame)

    images, digests = store.read(store.fill(np.arange(count, dtype=np.uint64), decode, "Decoding"))
    try:
        labels = archives.load(labels_file)["labels"]
    except archives.Unreadable:
        batches = column(label_key).batch(4096).as_numpy_iterator()
        labels = np.concatenate(list(batches)).astype(np.int32)
        archives.save(labels_file, {"labels": labels})
    return Examples.of(images, labels, digests, np.arange(count))
