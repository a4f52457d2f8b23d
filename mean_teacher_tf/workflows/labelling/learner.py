"""The photos recipe, trained in memory on the labels so far, and what it suggests."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from PIL import Image

from mean_teacher_tf.backbones.interface import BackboneSpec
from mean_teacher_tf.backbones.loading import load_backbone
from mean_teacher_tf.data import cached_files, folds, leakage
from mean_teacher_tf.data.dataset import Examples, Splits
from mean_teacher_tf.data.images.preprocessing import Preprocessing
from mean_teacher_tf.data.labels.store import LabelStore
from mean_teacher_tf.data.records import RANDOM, SUGGESTED, Record
from mean_teacher_tf.evaluation.metrics import Scores
from mean_teacher_tf.inference import out_of_distribution
from mean_teacher_tf.inference.model import InferenceModel
from mean_teacher_tf.pipelines.frozen import FrozenFeatures
from mean_teacher_tf.recipes.config import Config
from mean_teacher_tf.recipes.paths import backbone_names
from mean_teacher_tf.reporting import overlays
from mean_teacher_tf.training import refit
from mean_teacher_tf.training.build import TrainingState, build
from mean_teacher_tf.training.predictions import ScoredSet
from mean_teacher_tf.workflows import active_learning, explain
from mean_teacher_tf.workflows.estimate import Estimate
from mean_teacher_tf.workflows.labelling.annotations import BLANK, FORMATS, Annotations
from mean_teacher_tf.workflows.labelling.suggestions import Suggestions
from mean_teacher_tf.workflows.train import with_devices

QUEUE_LENGTH = 60  # several batches, so that labelling goes on while the model is retrained
MAX_TO_REVIEW = 48


class Learner:
    def __init__(self, config: Config, sample: Sequence[str]) -> None:
        """`sample` has some of the images' paths, from which their bit depth is found."""
        self.config, self.devices = with_devices(config)
        self.pipeline = FrozenFeatures(self.config)
        shape, bits = (config.data.side, config.data.side, 3), cached_files.bits_in_use(sample)
        self.preprocessing = Preprocessing(shape, config.data.framing, bits)
        self.state: TrainingState | None = None
        self.sample = sample

    def quicker(self) -> Learner | None:
        """If it has several backbones: a learner on the first alone."""
        first, *others = backbone_names(self.config.model.backbone)
        return Learner(self.config.replace(backbone=first), self.sample) if others else None

    def download(self) -> None:
        """Fetch any backbone that is not at hand yet. It is safe to call from another thread."""
        for name in backbone_names(self.config.model.backbone)[1:]:
            load_backbone(BackboneSpec(name, self.config.data.side))

    def encode(self, paths: Sequence[str]) -> list[str]:
        """Put these files' features in the cache, and return the paths that are readable."""
        if readable := cached_files.readable(paths, self.preprocessing):
            self.pipeline.precompute(self.read(list(map(Record, readable)), LabelStore()))
        return readable

    def read(self, records: Sequence[Record], store: LabelStore) -> Examples:
        return cached_files.read(records, store, self.preprocessing, [], cache_pixels=False)

    def suggest(
        self, paths: Sequence[str], annotations: Annotations, estimates: bool = True
    ) -> Suggestions:
        """Train on these images. Without `estimates`, cross-validation is left out."""
        splits, copies = self._splits(paths, annotations)
        train, uncertainty = splits.train, np.ones(len(splits.train))
        suggestions = Suggestions(unfamiliar=self._unfamiliar(train))
        if len(splits.classes) > 1 and len(np.unique(train.labels[train.labeled])) > 1:
            uncertainty, suggestions = self._train(splits, suggestions, estimates)
        is_skipped = [annotations.get(name, BLANK).skipped for name in train.names]
        taken, groups = train.labeled | is_skipped, train.group_ids
        is_first = np.isin(np.arange(len(train)), np.unique(groups, return_index=True)[1])
        is_open = is_first & ~np.isin(groups, groups[taken])
        vectors, pool = self.pipeline.similarity_vectors(train), np.flatnonzero(is_open)
        count = min(QUEUE_LENGTH, len(pool))
        best = active_learning.select(vectors[pool], uncertainty[pool], vectors[taken], count)
        copies |= set(train.names[~is_open & ~taken])
        queue = list(train.names[pool[best]])
        seen: Any = {"paths": list(train.names), "vectors": vectors}
        return dataclasses.replace(suggestions, queue=queue, duplicates=copies, **seen)

    def _splits(self, paths: Sequence[str], annotations: Annotations) -> tuple[Splits, set[str]]:
        """The data as `train` would have it, and the paths that are exact duplicates of others."""
        data = self.config.data
        own = {path: annotations.get(path, BLANK) for path in paths}
        label_format = FORMATS[data.task]
        classes = list(label_format.counts(own))
        records = [label_format.record(path, own[path], classes) for path in paths]
        store = data.task_entry.label_store.load().from_records(records, [], data)
        found = self.read(records, store)
        picked = np.array([annotations.get(name, BLANK).picked for name in found.names])
        # Of several duplicates the first is kept, which should be the one that has a label.
        train = leakage.merge_duplicates(found.take(np.argsort(~found.labeled, stable=True)), [])
        train, empty = leakage.group_near_duplicates({"train": train})["train"], train.take([])
        picks = [found.digests[found.labeled & (picked == how)] for how in (SUGGESTED, RANDOM)]
        splits = Splits(train, empty, empty, self.preprocessing, picks[0], picks[1])
        return splits, set(found.names) - set(train.names)

    def _train(
        self, splits: Splits, suggestions: Suggestions, estimates: bool
    ) -> tuple[np.ndarray, Suggestions]:
        """Each image's uncertainty, and `suggestions` with all that the model adds to them."""
        state, train = self.state, splits.train
        is_too_small = state and len(train) > len(state.inputs.train)
        if not state or is_too_small or len(splits.classes) != len(state.task.classes):
            state = self.state = build(self.config, train, self.devices.strategy)
        parts = folds.make(splits, self.config.seed) if estimates else []
        out_of_fold = ScoredSet.of_folds(train, parts, refit.cross_validate(state, parts))
        refit.fit_again(state, train)
        probabilities = state.predict(train)
        task = out_of_fold.task.calibrated_on([out_of_fold.scores])
        estimate = Estimate.from_folds("cross-validation", splits, out_of_fold)
        if scores := estimate.scores:
            notes = [scores.interpretation(estimate.is_random)]
            notes += scores.class_warnings(splits.classes)
            suggestions = dataclasses.replace(suggestions, metrics=_metrics(scores), notes=notes)
        guesses = zip(train.names, map(task.labels, task.calibrated(probabilities)), strict=True)
        disputed = [each[:3] for each in out_of_fold.suspects() if each.suggested != each.label]
        return task.uncertainty(probabilities), dataclasses.replace(
            suggestions,
            labels=int(train.labeled.sum()),
            guesses={path: (task.text(names), confidence) for path, (names, confidence) in guesses},
            labels_needed=estimate.labels_needed,
            weakest_class=_weakest_class(train, out_of_fold),
            doubtful=disputed,
            draw_heatmap=functools.partial(self._heatmap, _snapshot(state.inference)),
        )

    def _heatmap(self, model: InferenceModel, path: str) -> Image.Image:
        features = self.pipeline.features(examples := self.read([Record(path)], LabelStore()))
        class_id = int(model.on_features.predict(features[:]).logits.argmax())
        pixels = examples.images[:][0]
        return overlays.heat(pixels, explain.heatmap(model, pixels, class_id).values)

    def _unfamiliar(self, train: Examples) -> list[str]:
        size = self.pipeline.frozen_backbone(self.preprocessing.shape[0]).part_sizes[0]
        embeddings = self.pipeline.features(train)[:][:, :size]
        familiarity = out_of_distribution.leave_group_out_familiarity(embeddings, train.group_ids)
        return list(train.names[out_of_distribution.least_familiar(familiarity)[:MAX_TO_REVIEW]])


def _snapshot(model: InferenceModel) -> InferenceModel:
    """A copy for other threads, whose head stays as it is while the next one trains."""
    live = model.on_features.to_keras()
    copy = keras.models.clone_model(live)
    copy.set_weights(live.get_weights())
    return InferenceModel.from_layers(model.pixel_shape, [model.backbone, *copy.layers])


def _metrics(scores: Scores) -> dict[str, Any]:
    """The main metric, and under "others" the rest."""
    first, *others = (
        {"title": title, "value": value, "low": interval.low, "high": interval.high}
        for _, title, value, interval in scores.metrics()
    )
    return first | {"others": others, "images": len(scores)}


def _weakest_class(train: Examples, out_of_fold: ScoredSet) -> str:
    """The class with the lowest out-of-fold recall, which is smoothed towards 0 for few labels."""
    store, task = train.label_store, out_of_fold.task
    found = np.zeros(len(store.classes))
    presence = store.presence(out_of_fold.examples.labels)
    for row, has in zip(out_of_fold.predictions, presence, strict=True):
        found += has & np.isin(range(len(found)), task.predicted_classes(row[None]))
    sizes = store.counts(train.labels)
    return store.classes[np.lexsort((sizes, found / (sizes + 1)))[0]]
