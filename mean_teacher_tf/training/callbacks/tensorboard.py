"""Writing to TensorBoard, always against the global step."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorboard.plugins.histogram.metadata import create_summary_metadata
from tensorboard.plugins.hparams import api as hparams
from tensorboard.plugins.scalar.summary_v2 import scalar_pb

from mean_teacher_tf.base import atomic


class TensorBoardWriter:
    """Three TensorBoard runs: train/, and teacher/ and student/, which share their charts.

    Only the chief worker's writer is `active`. The others write nothing.
    """

    def __init__(self, folder: Path, active: bool = True) -> None:
        def open_writer(who: str) -> Any:
            if not active:
                return tf.summary.create_noop_writer()
            path = str(folder / who)
            return tf.summary.create_file_writer(path, max_queue=100, flush_millis=10_000)

        self.writers = {who: open_writer(who) for who in ("train", "teacher", "student")}

    def scalars(
        self, step: int, values: Mapping[str, Any], who: str = "train", note: str | None = None
    ) -> None:
        """They go out in one operation, since a GPU idles meanwhile."""
        points = (scalar_pb(tag, float(value), note) for tag, value in values.items())
        each = (point.SerializeToString() for point in points)
        with self.writers[who].as_default():
            tf.summary.experimental.write_raw_pb(b"".join(each), step)

    def hyperparameters(self, values: Mapping[str, Any]) -> None:
        plain = {
            name: value if isinstance(value, str | int | float) else str(value or None)
            for name, value in values.items()
        }
        with self.writers["train"].as_default():
            hparams.hparams(plain, trial_id="")  # TensorBoard then names the row by its folder

    def class_shares(self, step: int, counts: np.ndarray) -> None:
        """A histogram with the same bin for each class at every step."""
        centres, tag = np.arange(len(counts)), "predicted_class/unlabeled"
        bins = np.stack([centres - 0.5, centres + 0.5, counts / max(counts.sum(), 1)], axis=1)
        metadata = create_summary_metadata(None, "Each class's share of the images, or pixels.")
        with self.writers["train"].as_default():
            tf.summary.write(tag, bins, step, metadata)

    def views(self, step: int, *views: np.ndarray) -> None:
        """A grid with one row per view of the same images, each stretched to the full range."""
        tiles = np.stack([np.asarray(view, np.float32) for view in views])
        tiles -= tiles.min((2, 3, 4), keepdims=True)
        tiles /= np.maximum(tiles.max((2, 3, 4), keepdims=True), 1e-6)
        tiles = np.pad(tiles, [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)], constant_values=1)
        grid = np.vstack([np.hstack(list(row)) for row in tiles])
        zoom = max(1, 96 // tiles.shape[2])
        self._image(step, "views/image_student_teacher", grid.repeat(zoom, 0).repeat(zoom, 1))

    def charts(self, step: int, set_name: str, charts: Mapping[str, np.ndarray]) -> None:
        for kind, chart in charts.items():
            self._image(step, f"{kind}/{set_name}", chart)

    def _image(self, step: int, tag: str, image: np.ndarray) -> None:
        with self.writers["train"].as_default(step):
            tf.summary.image(tag, image[None])

    def flush(self) -> None:
        for writer in self.writers.values():
            writer.flush()

    def close(self) -> None:
        for writer in self.writers.values():
            writer.close()


def forget_after(step: int, folder: Path) -> None:
    """Drop what an earlier start logged after its last checkpoint, so that no curve overlaps."""
    for file in list(folder.rglob("events.out.tfevents.*")):
        records = tf.data.TFRecordDataset(str(file)).ignore_errors()  # a kill can cut the last one
        with atomic.writing(file) as partial, tf.io.TFRecordWriter(str(partial)) as writer:
            for record in records.as_numpy_iterator():
                if tf.compat.v1.Event.FromString(record).step <= step:
                    writer.write(record)
