"""Which images the view of all images shows, for each of its filters."""

from collections.abc import Iterator

import numpy as np

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.labels import class_names
from mean_teacher_tf.workflows.labelling.annotation_store import AnnotationStore
from mean_teacher_tf.workflows.labelling.images import Images
from mean_teacher_tf.workflows.labelling.suggestions import Suggestions


def matching(kind: str, value: str, store: AnnotationStore, images: Images) -> list[str]:
    """In the order of their paths. `value` names the class, for that kind of filter."""
    wanted, key = class_names.key(value), store.label_format.key
    tests = {
        "all": lambda path: True,
        "unlabeled": lambda path: not store.get(path).label,
        "skipped": lambda path: store.get(path).skipped and not store.get(path).label,
        "unreadable": lambda path: not images.opens(path),
        "class": lambda path: wanted in (key(store.get(path).label) or ()),
    }
    if kind not in tests:
        raise UserError(f"There is no filter {kind}.")
    return sorted(filter(tests[kind], list(images.path_of.values())))


def alike(path: str, suggestions: Suggestions) -> Iterator[str]:
    """The other images that the model has seen, the most similar first."""
    if path not in suggestions.paths:
        raise UserError("The model has not seen this image yet. Give it a label, and try again.")
    own = suggestions.paths.index(path)
    order = np.argsort(-(suggestions.vectors @ suggestions.vectors[own]), stable=True)
    return (suggestions.paths[i] for i in order[order != own])
