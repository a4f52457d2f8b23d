"""Both kinds of mistake in finding near-duplicates, and how the search's time grows.

    python -m benchmarks.duplicates ROOT [SCENES.csv]

ROOT holds the sets of `benchmarks.field`, and 400 digits are added. Sixty images of each set are
saved again in three ways, and should be found. A table of path,label that says which scene each
file of one set shows measures real bursts.
"""

import io
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance
from sklearn.datasets import load_digits

from mean_teacher_tf import listening
from mean_teacher_tf.data.dedup import near_duplicates, perceptual_hash
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.readers.loader import RecordLoader

PREPROCESSING, CHANGED = Preprocessing((224, 224, 3), "stretch"), 60
RANDOM = np.random.default_rng(1)


def smaller(image: Image.Image) -> Image.Image:
    jpeg = io.BytesIO()
    image.resize((image.width // 3, image.height // 3)).save(jpeg, "JPEG", quality=75)
    return Image.open(jpeg)


def shaken(share: float) -> Callable[[Image.Image], Image.Image]:
    def change(image: Image.Image) -> Image.Image:
        left, top = RANDOM.uniform(0, share, 2)
        box = np.array([left, top, left + 1 - share, top + 1 - share]) * np.tile(image.size, 2)
        moved = image.resize(image.size, box=tuple(box))
        return ImageEnhance.Brightness(moved).enhance(RANDOM.uniform(0.85, 1.15))

    return change


def hashes_of(images: list[Image.Image]) -> np.ndarray:
    return np.vstack(
        [perceptual_hash.of(np.asarray(PREPROCESSING.resize(each))[None]) for each in images]
    )


def groups_of(vectors: np.ndarray) -> np.ndarray:
    with listening(lambda event: None):
        return near_duplicates.groups(vectors, np.arange(len(vectors)), np.full(len(vectors), -1))


def report(name: str, images: list[Image.Image]) -> None:
    originals = hashes_of(images)
    groups = groups_of(originals)
    sizes = np.bincount(groups)[groups]
    ids, found = RANDOM.choice(len(images), CHANGED, replace=False), []
    for change in (smaller, shaken(0.02), shaken(0.05)):
        both = groups_of(np.vstack([originals, hashes_of([change(images[i]) for i in ids])]))
        found.append(f"{np.mean(both[ids] == both[len(images) :]):.0%}")
    print(
        f"| {name} | {' | '.join(found)} | {np.mean(sizes > 1):.1%} | {sizes.max()} |", flush=True
    )


def opened(paths: list[str]) -> list[Image.Image]:
    return [Image.open(path).convert("RGB") for path in paths]


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print("| Set | A third of the size | Moved 2% | Moved 5% | Grouped as they are | Largest |")
    for table in sorted(Path(sys.argv[1]).glob("*/labels-4-0.csv")):
        report(table.parent.name, opened([each.path for each in RecordLoader().read(table, "")]))
    digits = [Image.fromarray((15 * each).astype(np.uint8)) for each in load_digits().images[:400]]
    report("digits", [each.resize((96, 96), Image.Resampling.BILINEAR) for each in digits])

    for table in map(Path, sys.argv[2:]):
        paths, scenes, *_ = zip(*RecordLoader().read(table, ""), strict=True)
        pairs = np.triu_indices(len(paths), 1)
        found, true = (
            np.equal.outer(each, each)[pairs]
            for each in (groups_of(hashes_of(opened(list(paths)))), np.array(scenes))
        )
        print(f"\nOf pairs of one scene, {found[true].mean():.0%} are found.", end=" ")
        print(f"Of the pairs found, {true[found].mean():.0%} are of one scene.")

    for count in (20_000, 200_000):
        vectors = RANDOM.integers(-100, 100, (count // 2, perceptual_hash.SIZE), np.int8)
        started = time.perf_counter()
        groups = groups_of(
            np.vstack([vectors, vectors + RANDOM.integers(-15, 15, vectors.shape, np.int8)])
        )
        share = np.equal(*np.split(groups, 2)).mean()
        print(f"{count:,} images: {time.perf_counter() - started:.1f} s, {share:.2%} of copies")


if __name__ == "__main__":
    main()
