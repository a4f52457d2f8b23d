"""Segmentation networks take tiles. This makes examples of the tiles of a set's pictures."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from mean_teacher_tf.base import cache
from mean_teacher_tf.base.hashing import digest
from mean_teacher_tf.base.lazy_array import LazyArray, OnDemand, evenly_spaced
from mean_teacher_tf.data import split
from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.data.images.preprocessing import Box
from mean_teacher_tf.data.labels.class_names import UNLABELED
from mean_teacher_tf.data.labels.masks import MaskStore
from mean_teacher_tf.inference.model import Outputs
from mean_teacher_tf.inference.pictures import stitched
from mean_teacher_tf.tasks.tiling import Tiling

WHOLE = 0.0, 0.0, 1.0, 1.0
MAX_LABELED = 1000  # tiles to train on, or one for each mask if there are more masks


def tiling_of(pictures: Examples) -> Tiling | None:
    store = pictures.label_store
    return Tiling(store.tile_size) if isinstance(store, MaskStore) else None


def sizes(pictures: Examples) -> list[tuple[int, int]]:
    assert pictures.originals is not None
    return [original.size() for original in pictures.originals[:]]


def counts(pictures: Examples) -> np.ndarray:
    """How many tiles each has. Outside segmentation, an image is one tile."""
    tiling = tiling_of(pictures)
    if tiling is None:
        return np.ones(len(pictures), int)
    return np.array([len(tiling.boxes(*size)) for size in sizes(pictures)], int)


def within(pictures: Examples, max_tiles: float, at_least: int = 0) -> Examples:
    """As many of the first pictures as have no more than `max_tiles` together."""
    fitting = int(np.searchsorted(counts(pictures).cumsum(), max_tiles, "right"))
    return pictures.take(np.arange(len(pictures))[: max(fitting, at_least)])


@dataclass(frozen=True)
class Tiles:
    """Some tiles of `pictures`, in the order of those."""

    pictures: Examples
    owners: np.ndarray  # each tile's position in `pictures`
    boxes: Sequence[Box]

    @classmethod
    def of(cls, pictures: Examples, max_count: int | None = None) -> Tiles:
        """All of their tiles, or an evenly spaced sample."""
        tiling = tiling_of(pictures)
        assert tiling is not None
        by_picture = [tiling.boxes(*size) for size in sizes(pictures)]
        owners = np.repeat(np.arange(len(pictures)), np.array(list(map(len, by_picture)), int))
        boxes = [box for own in by_picture for box in own]
        kept = evenly_spaced(len(boxes), max_count or len(boxes))
        return cls(pictures, owners[kept], [boxes[i] for i in kept])

    def examples(self) -> Examples:
        """Unlabelled, and grouped by picture. Reading them in order decodes each picture once."""
        pictures = self.pictures

        @functools.lru_cache(maxsize=1)
        def of_picture(owner: int) -> np.ndarray:
            boxes, one = self._boxes_of(owner), slice(owner, owner + 1)
            if boxes == [WHOLE] or pictures.originals is None:
                return pictures.images[one]
            return pictures.originals[one].item().read(lambda width, height: boxes)

        def read(ids: np.ndarray) -> Iterator[np.ndarray]:
            places = ids - np.searchsorted(self.owners, self.owners[ids])
            return map(
                lambda owner, i: of_picture(owner)[i].copy(), self.owners[ids], places, strict=True
            )

        shape = len(self.owners), *pictures.images.shape[1:]
        repeated = pictures.take(self.owners)
        digests = list(map(_tile_digest, repeated.digests, self.boxes, strict=True))
        return dataclasses.replace(
            repeated.relabeled(np.full(len(repeated), UNLABELED)),
            images=LazyArray.of(OnDemand(shape, np.dtype(np.uint8), read)),
            digests=np.array(digests, np.uint64),
            groups=np.unique(pictures.group_ids, return_inverse=True)[1][self.owners],
            originals=None,
        )

    def with_masks(self) -> Examples:
        """For pictures that all have one."""
        tiles, store = self.examples(), self.pictures.label_store
        assert isinstance(store, MaskStore)
        side, masks = tiles.images.shape[1], []
        for owner, label_id in enumerate(self.pictures.labels):
            whole = store.files[label_id].read()
            regions = (tuple(np.multiply(box, whole.size * 2)) for box in self._boxes_of(owner))
            masks += [whole.resize((side, side), Image.Resampling.NEAREST, box) for box in regions]
        store = dataclasses.replace(store, masks=LazyArray.of(np.stack(masks)))
        return dataclasses.replace(tiles.relabeled(np.arange(len(tiles))), label_store=store)

    def _boxes_of(self, owner: int) -> list[Box]:
        first, end = np.searchsorted(self.owners, [owner, owner + 1])
        return list(self.boxes[first:end])


def _tile_digest(of_picture: np.uint64, box: Box) -> int:
    return int(of_picture) if box == WHOLE else digest(of_picture.tobytes(), repr(box).encode())


def as_inputs(examples: Examples, max_tiles: int | None = None) -> Examples:
    """What the network takes of these examples: their tiles, or outside segmentation themselves."""
    return Tiles.of(examples, max_tiles).examples() if tiling_of(examples) else examples


def joined(outputs: Iterator[Outputs], examples: Examples) -> Iterator[Outputs]:
    """The outputs for `examples`, from those for `as_inputs(examples)`."""
    tiling = tiling_of(examples)
    return stitched(tiling, outputs, sizes(examples)) if tiling else outputs


def labeled(train: Examples) -> Examples:
    pictures = train.take(train.labeled)
    return Tiles.of(pictures, max(MAX_LABELED, len(pictures))).with_masks()


def unlabeled(train: Examples, max_count: int, seed: int) -> Tiles:
    pool = split.shuffled_unlabeled(train.labels, seed)[:max_count]
    return Tiles.of(train.take(pool), max_count)


def on_disk(tiles: Examples) -> Examples:
    """The same tiles from the cache, where they can be read in any order."""
    store = cache.Store("tiles", tiles.images.shape[1:], np.uint8)
    positions = store.fill(tiles.digests, lambda todo: (tiles.images[i] for i in todo), "Tiles")
    return dataclasses.replace(tiles, images=store.read(positions)[0])
