"""Arrays whose rows are read from disk, or computed, only when they are indexed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class OnDemand:
    """Stands in for an array whose rows are made when they are asked for."""

    shape: tuple[int, ...]
    dtype: np.dtype
    compute: Callable[[np.ndarray], Iterable[Any]]  # the rows at these positions

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: np.ndarray) -> np.ndarray:
        rows = np.array(list(self.compute(index.ravel())), self.dtype)
        return rows.reshape(*index.shape, *self.shape[1:])


@dataclass(frozen=True)
class LazyArray:
    """Chosen rows of some arrays, usually on disk. Nothing is read until it is indexed."""

    parts: tuple[np.ndarray | OnDemand, ...]
    index: np.ndarray  # positions in the parts laid end to end

    @classmethod
    def of(cls, array: np.ndarray | OnDemand) -> LazyArray:
        return cls((array,), np.arange(len(array), dtype=np.int32))

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.index.shape, *self.parts[0].shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.parts[0].dtype

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, ids: np.ndarray | slice | int) -> np.ndarray:
        index = np.asarray(self.index[ids])
        if len(self.parts) == 1:
            return np.asarray(self.parts[0][index])
        rows = np.empty((*index.shape, *self.parts[0].shape[1:]), self.dtype)
        for part in self.parts:
            here = (index >= 0) & (index < len(part))
            rows[here] = part[index[here]]
            index = index - len(part)
        return rows

    def __add__(self, other: LazyArray) -> LazyArray:
        offset = sum(map(len, self.parts))
        index = np.concatenate([self.index, other.index + offset])
        return LazyArray(self.parts + other.parts, index)

    def take(self, ids: np.ndarray) -> LazyArray:
        return LazyArray(self.parts, self.index[ids])

    def mapped(self, function: Callable, shape: tuple[int, ...]) -> LazyArray:
        """These rows as `function` changes them into `shape`, one at a time and on demand."""
        rows = OnDemand((len(self), *shape), self.dtype, lambda ids: map(function, self[ids]))
        return LazyArray.of(rows)

    def batches(self, size: int) -> Iterator[np.ndarray]:
        return (self[start : start + size] for start in range(0, len(self), size))


def evenly_spaced(count: int, max_count: int) -> np.ndarray:
    """Up to `max_count` positions, evenly spaced over `count`."""
    return np.linspace(0, count - 1, min(count, max_count)).astype(int)


def cell_centres(length: int, cells: int) -> np.ndarray:
    """The middle position of each of `cells` equal parts of `range(length)`."""
    return ((np.arange(cells) + 0.5) * length / cells).astype(np.int32)
