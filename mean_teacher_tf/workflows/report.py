"""The sections that the reports of all tasks share. Each is left out of a page if it is empty."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from mean_teacher_tf.base import messages
from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.problems import Problems, count_by_kind
from mean_teacher_tf.evaluation.metrics import Scores
from mean_teacher_tf.reporting import content, html, overlays
from mean_teacher_tf.reporting.content import Gallery, Page, Section, Table, Thumbnail
from mean_teacher_tf.tasks.interface import Reporter, SuspectLabel
from mean_teacher_tf.workflows.explain import Explanation
from mean_teacher_tf.workflows.predict import Classifier, PredictedBatch

MAX_PROBLEMS = 200
MISTAKES_EXPLAINED = 2  # each takes as long as 26 predictions


def suspects(ranked: Sequence[SuspectLabel]) -> Section:
    shown = [
        Thumbnail(each.path, f"Your label: {each.label}. The model's: {each.suggested}")
        for each in ranked
        if each.suggested != each.label
    ]
    hint = (
        "A model that did not train on these labels disagrees with them, the likeliest errors "
        "first. Some are just hard. suspects.csv ranks all that were checked. To correct a label, "
        "change it in your data, or list its path and its right label in a table for "
        "--extra_labels."
    )
    return Section("Doubtful labels", hint, galleries=_one_gallery(shown))


def _one_gallery(thumbnails: Sequence[Thumbnail]) -> list[list[Gallery]]:
    return [[Gallery.first_of("", thumbnails, content.LARGE_GALLERY)]]


def unlabeled(reporter: Reporter, paths: Sequence[str], predictions: np.ndarray) -> Section:
    hint = f"The model's predictions for {len(paths):,} images that have no label."
    if len(reporter.classes) > content.MAX_CLASSES_SHOWN:
        hint += " Only the commonest classes are shown."
    galleries = reporter.unlabeled_galleries(paths, predictions) if paths else ()
    return Section("Unlabelled images", hint, None, galleries, reporter.colour_key)


def unfamiliar(paths: Sequence[str]) -> Section:
    hint = (
        f"Of the images that were checked for this page, {len(paths):,} are far from the "
        "training images. Some may belong to no class."
    )
    return Section("Unfamiliar images", hint, galleries=_one_gallery(list(map(Thumbnail, paths))))


def unlike(paths: Sequence[str]) -> Section:
    hint = "They were left out of training. The first few stand for the rest, so draw those next."
    galleries = _one_gallery(list(map(Thumbnail, paths)))
    return Section("Images unlike those with a mask", hint, galleries=galleries)


def problems(found: Problems) -> Section:
    hint = f"{count_by_kind(found)}."
    if len(found) > MAX_PROBLEMS:
        hint += f" These are the first {MAX_PROBLEMS}; problems.csv has them all."
    rows = [(each.path, each.text) for each in found[:MAX_PROBLEMS]]
    return Section("Problems in the files", hint, Table(["file", "problem"], rows, is_text=True))


def explanations(explained: Iterable[Explanation], more_hint: str = "") -> Section:
    rows = []
    for each in explained:
        path, drawn = str(each.path), overlays.heat(each.pixels, each.heatmap.values)
        own = [Thumbnail(path), Thumbnail(path, each.heatmap.describe(each.label), drawn=drawn)]
        nearest = [Thumbnail(other.path, other.label) for other in each.nearest]
        rows.append(
            [Gallery(f"Why {each.label}?", own, 144), Gallery("Labelled and alike", nearest, 144)]
        )
    hint = (
        "Hiding the coloured parts weakens the answer most. If they are not on the subject, the "
        "model has learnt its surroundings: label images of it in other places, or crop them."
    )
    return Section("Why this answer?", f"{hint} {more_hint}", galleries=rows)


def mistakes_explained(
    reporter: Reporter, scores: Scores, load_classifier: Callable[[], Classifier]
) -> Section:
    typical = reporter.typical_mistakes(scores)  # those of a published set have no file
    wanted = [each for each in typical if os.path.isfile(str(each[0]))][:MISTAKES_EXPLAINED]
    explained = []
    load_classifier = functools.cache(load_classifier)
    for path, label in wanted:
        with contextlib.suppress(UserError):  # a user's own layers may not load, or a file not open
            explained += load_classifier().explain(path, label)
    hint = "These are the commonest kinds of mistake. For others, give predict --explain."
    return explanations(explained, hint)


def write_explanations(
    file: Path, classifier: Classifier, batches: Iterable[PredictedBatch], count: int
) -> None:
    progress, explained = messages.Progress("Explaining", count, "images"), []
    for each in classifier.explanations(batches):
        explained.append(each)
        progress.advance()
    progress.close()
    page = Page("Predictions", (), [explanations(explained)])
    html.write(file, page, classifier.preprocessing.bits)
