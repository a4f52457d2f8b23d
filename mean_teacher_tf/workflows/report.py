"""The sections that the reports of all tasks share. Each is left out of a page if it is empty."""

import os
from collections.abc import Sequence

import numpy as np

from mean_teacher_tf.data.problems import Problems, count_by_kind
from mean_teacher_tf.reporting import content
from mean_teacher_tf.reporting.content import Gallery, Section, Table, Thumbnail
from mean_teacher_tf.tasks.interface import Reporter, SuspectLabel

MAX_PROBLEMS = 200


def suspects(ranked: Sequence[SuspectLabel]) -> Section:
    disputed = [each for each in ranked if each.suggested != each.label][: content.LARGE_GALLERY]
    shown = [Thumbnail(each.path, f"{each.label}, or {each.suggested}?") for each in disputed]
    hint = (
        "A model that did not train on these labels disagrees with them, the likeliest errors "
        "first. Some are just hard. suspects.csv ranks all that were checked."
    )
    return Section("Doubtful labels", hint, galleries=[[Gallery("", shown)]])


def unlabeled(reporter: Reporter, paths: Sequence[str], predictions: np.ndarray) -> Section:
    hint = f"The model's predictions for {len(paths):,} images that have no label."
    if len(reporter.classes) > content.MAX_CLASSES_SHOWN:
        hint += " Only the commonest classes are shown."
    galleries = reporter.unlabeled_galleries(paths, predictions) if paths else ()
    return Section("Unlabelled images", hint, None, galleries, reporter.colour_key)


def unfamiliar(paths: Sequence[str]) -> Section:
    shown = list(map(Thumbnail, paths[: content.LARGE_GALLERY]))
    hint = (
        f"Of the images that were checked for this page, {len(paths):,} are far from the "
        "training images. Some may belong to no class."
    )
    return Section("Unfamiliar images", hint, galleries=[[Gallery("", shown)]])


def unlike(paths: Sequence[str]) -> Section:
    shown = [Thumbnail(path, os.path.basename(path)) for path in paths[: content.LARGE_GALLERY]]
    hint = (
        f"These are {len(shown):,} of the {len(paths):,} images that were left out of training. "
        "The first few stand for the rest, so draw their masks next."
    )
    return Section("Images unlike those with a mask", hint, galleries=[[Gallery("", shown)]])


def problems(found: Problems) -> Section:
    hint = f"{count_by_kind(found)}."
    if len(found) > MAX_PROBLEMS:
        hint += f" These are the first {MAX_PROBLEMS}; problems.csv has them all."
    rows = [(each.path, each.text) for each in found[:MAX_PROBLEMS]]
    return Section("Problems in the files", hint, Table(["file", "problem"], rows, is_text=True))
