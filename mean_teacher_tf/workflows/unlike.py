"""Telling the user which images a segmentation run left out, and which of them to draw next."""

from typing import NamedTuple

import numpy as np

from mean_teacher_tf.data.dataset import Examples
from mean_teacher_tf.runs.directory import Run
from mean_teacher_tf.workflows import active_learning

TO_DRAW = 3


class Unlike(NamedTuple):
    paths: list[str]  # those to draw come first
    pool: int  # how many unlabelled images there are

    @classmethod
    def of(cls, run: Run, train: Examples) -> Unlike:
        pool = int((~train.labeled).sum())
        if not (stored := run.unlike()):
            return cls([], pool)
        name_of = dict(zip(train.digests.tolist(), train.names, strict=True))
        vectors, count = stored["vectors"], len(stored["digests"])
        first = active_learning.select(vectors, np.ones(count), vectors[:0], min(TO_DRAW, count))
        order = np.concatenate([first, np.setdiff1d(np.arange(count), first)])
        return cls([name_of[each] for each in stored["digests"][order].tolist()], pool)

    def sentences(self) -> list[str]:
        if not self.paths:
            return []
        return [
            f"{len(self.paths):,} of {self.pool:,} unlabelled images are unlike every image with a "
            "mask, so they were left out. The model may be poor on them.",
            f"Draw masks for these next: {', '.join(self.paths[:TO_DRAW])}",
        ]
