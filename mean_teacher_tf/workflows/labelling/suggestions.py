"""The output of the model in the background. It is plain data, and needs no TensorFlow."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Suggestions:
    labels: int = 0  # how many it was trained on; 0 before there are two classes
    queue: Sequence[str] = ()  # the images to label next, the best first
    duplicates: Set[str] = frozenset()  # near-duplicates of a labelled image, or of another one
    guesses: Mapping[str, tuple[str, float]] = field(default_factory=dict)  # label and confidence
    metrics: Mapping[str, Any] | None = None  # see `learner._metrics`
    notes: Sequence[str] = ()  # what the metrics mean, or why there are none
    labels_needed: int = 0
    weakest_class: str = ""  # the class that most needs labels
    doubtful: Sequence[tuple[str, str, str]] = ()  # path, label, and the model's own class
    unfamiliar: Sequence[str] = ()
    paths: Sequence[str] = ()  # all that it has seen
    vectors: Any = None  # a row for each of those, whose products say how alike they are
    draw_heatmap: Callable[[str], Any] | None = None  # a PIL image for a path's likeliest class
