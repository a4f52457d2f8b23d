"""Charts as arrays of pixels, for TensorBoard."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

MAX_NAMED_CLASSES = 30  # classes whose names fit on an axis


def confusion(counts: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    fractions = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes = _axes(xlabel="predicted", ylabel="true")
    axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    if len(classes) <= MAX_NAMED_CLASSES:
        names, ticks = [name[:20] for name in classes], range(len(classes))
        axes.set_xticks(ticks, names, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(ticks, names, parse_math=False)
        for y, x in np.argwhere(counts):
            colour = "white" if fractions[y, x] > 0.5 else "black"
            axes.text(x, y, counts[y, x], ha="center", va="center", color=colour, size=7)
    return _pixels(axes)


def bars(fractions: np.ndarray, classes: Sequence[str], title: str) -> np.ndarray:
    """One bar from 0 to 1 for each class, or for the lowest if there are many."""
    shown = np.sort(np.argsort(fractions, kind="stable")[:MAX_NAMED_CLASSES])
    axes = _axes(xlabel=title, xlim=(0, 1))
    axes.barh(range(len(shown)), np.nan_to_num(fractions[shown]))
    axes.set_yticks(range(len(shown)), [classes[i][:20] for i in shown], parse_math=False)
    axes.invert_yaxis()
    return _pixels(axes)


def _axes(**labels: Any) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(5.5, 5), layout="constrained").subplots(subplot_kw=labels)


def _pixels(axes: Any) -> np.ndarray:
    png = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # about scripts that the font lacks
        axes.figure.savefig(png, format="png")
    return np.asarray(Image.open(png))
