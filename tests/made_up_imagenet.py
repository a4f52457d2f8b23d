"""A few made-up JPEGs, prepared by TFDS's own ImageNet builders."""

import io
from unittest import mock

import numpy as np
from PIL import Image

from mean_teacher_tf.data.published import tfds_catalog

CLASSES, TRAIN, VALIDATION = 10, 60, 20
SUBSET = range(0, TRAIN, 3)


def examples(numbers, secret=False):
    """An image's red tells its class. The last ten repeat the first, under other names."""
    for number in numbers:
        random = np.random.default_rng(number % (TRAIN - 10) if number < TRAIN else number)
        pixels = random.integers(0, 256, (3, 4, 3), np.uint8)
        pixels[..., 0] = 25 * (number % CLASSES)
        file = io.BytesIO()
        size = tuple(random.integers(30, 60, 2))
        Image.fromarray(pixels).resize(size).save(file, "JPEG", quality=95)
        file.seek(0)
        label = -1 if secret else number % CLASSES
        yield number, {"image": file, "label": label, "file_name": f"{number}.JPEG"}


def prepare(folder, file_format="array_record"):
    for name, train in (("imagenet2012", range(TRAIN)), ("imagenet2012_subset/10pct", SUBSET)):
        splits = {"train": examples(train), "validation": examples(range(100, 100 + VALIDATION))}
        if name == "imagenet2012":
            splits["test"] = examples(range(200, 203), secret=True)
        builder = type(tfds_catalog.find(name, str(folder)))
        with (
            mock.patch.object(builder, "_split_generators", lambda *_, splits=splits: splits),
            mock.patch.object(builder, "url_infos", {}),
        ):
            tfds_catalog.prepared(name, str(folder), file_format)
    return folder
