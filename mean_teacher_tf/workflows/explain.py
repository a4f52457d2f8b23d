"""Why a model gave an answer: where it looked, and which labelled images are most alike.

The heatmap is by occlusion (Zeiler and Fergus, 2014), so it asks nothing of the network.
"""

import itertools
import os
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import special
from sklearn.metrics.pairwise import cosine_similarity

from mean_teacher_tf.base.lazy_array import LazyArray, evenly_spaced
from mean_teacher_tf.data import cached_files
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.records import Record
from mean_teacher_tf.data.tables import table_io
from mean_teacher_tf.engine import devices
from mean_teacher_tf.inference.model import InferenceModel, Outputs
from mean_teacher_tf.pipelines import feature_cache, for_config
from mean_teacher_tf.runs.directory import Run

CELLS, WINDOW = 6, 2  # along each side: the heatmap's cells, and those that are hidden together
NEAREST, MAX_LABELED = 3, 1000


class Heatmap(NamedTuple):
    values: np.ndarray  # for each pixel, how much the class's log-odds fall when it is hidden
    probability: float  # of the class
    probability_hidden: float  # with the window hidden that lowers it most

    def describe(self, label: str) -> str:
        shown, hidden = self.probability, self.probability_hidden
        return f"{label}: {shown:.0%}, or {hidden:.0%} with the hottest part hidden"


class Neighbour(NamedTuple):
    path: str
    label: str
    similarity: float  # the cosine between the two images' features


@dataclass(frozen=True, eq=False)
class Explanation:
    path: str | None
    label: str  # the class or the tag that is explained
    pixels: np.ndarray  # the image as the model saw it
    heatmap: Heatmap
    nearest: list[Neighbour]


def heatmap(model: InferenceModel, pixels: np.ndarray, class_id: int) -> Heatmap:
    """Each window in turn is filled with the image's mean colour."""
    places = list(itertools.product(range(CELLS - WINDOW + 1), repeat=2))
    rows, columns = (np.arange(CELLS + 1) * length // CELLS for length in pixels.shape[:2])
    images = np.repeat(pixels[None], 1 + len(places), axis=0)
    covers = np.zeros((len(places), CELLS, CELLS))
    for image, cover, (i, j) in zip(images[1:], covers, places, strict=True):
        image[rows[i] : rows[i + WINDOW], columns[j] : columns[j + WINDOW]] = pixels.mean((0, 1))
        cover[i : i + WINDOW, j : j + WINDOW] = 1
    outputs = _quick_outputs(model, images)
    logits = outputs.logits / (model.output.temperature or 1)
    odds = logits[:, class_id]
    if model.output.activation == "softmax":
        odds = odds - special.logsumexp(np.delete(logits, class_id, 1), 1)
    # Each cell correlates the falls with the windows that cover it. A cell at an edge has fewer.
    falls = (odds[0] - odds[1:])[:, None, None]
    cells = Image.fromarray(np.float32((falls * covers).sum(0) / np.sqrt(covers.sum(0)) / WINDOW))
    values = np.asarray(cells.resize(pixels.shape[1::-1], Image.Resampling.BICUBIC))
    probabilities = outputs.probabilities[:, class_id]
    return Heatmap(values, float(probabilities[0]), float(probabilities[1:].min()))


def _quick_outputs(model: InferenceModel, images: np.ndarray) -> Outputs:
    """A backbone runs in the device's own precision, as it does for training."""
    if not model.backbone:
        return Outputs.concatenate(model.predict_batches(LazyArray.of(images)))
    precision, ids = devices.native_precision(), np.arange(len(images))
    parts = [
        list(feature_cache.encode_all(each, precision, ids, images.__getitem__))
        for each in model.backbone.members()
    ]
    return model.on_features.predict(np.hstack(parts))


@dataclass(frozen=True)
class LabeledImages:
    """Those of a run's labelled files that are still there, with the model's features."""

    label_of: dict[str, str]
    features: np.ndarray

    @classmethod
    def of(cls, run: Run, model: InferenceModel) -> LabeledImages:
        rows = table_io.read_own(run.path / "split.csv")
        found = {
            path: label
            for path, role, label in rows
            if role == "labeled" and os.path.isabs(path) and os.path.isfile(path)
        }
        paths = np.array(list(found), object)[evenly_spaced(len(found), MAX_LABELED)].tolist()
        config, preprocessing = run.config(), run.preprocessing(model.pixel_shape)
        records = list(map(Record, cached_files.readable(paths, preprocessing) if paths else ()))
        if not records:
            return cls({}, np.zeros(0))
        examples = cached_files.read(records, LabelStore(), preprocessing, [], config.caches_pixels)
        features = Outputs.concatenate(for_config(config).predict(model, examples)).features
        return cls({path: found[path] for path in examples.names}, features)

    def nearest(self, features: np.ndarray, own_path: str | None) -> list[Neighbour]:
        if not self.label_of:
            return []
        similarities = cosine_similarity(features[None], self.features)[0].tolist()
        others = map(Neighbour, self.label_of, self.label_of.values(), similarities, strict=True)
        ranked = sorted(others, key=lambda each: -each.similarity)
        return [each for each in ranked if each.path != own_path][:NEAREST]
