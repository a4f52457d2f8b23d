"""Draw the test errors that some runs logged to TensorBoard.

python -m benchmarks.curves PICTURE.png "Mean Teacher=RUN" "Labels only=OTHER_RUN"
"""

import sys
from pathlib import Path

import tensorflow as tf
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def curve(run: Path, who: str) -> tuple[list[int], list[float]]:
    """The steps, and the errors in percent."""
    events = EventAccumulator(str(run / "tensorboard" / who), {"tensors": 0}).Reload()
    points = events.Tensors("error/test")
    errors = [100 * float(tf.make_ndarray(point.tensor_proto)) for point in points]
    return [point.step for point in points], errors


def main(picture: str, *named_runs: str) -> None:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "step", "ylabel": "test error, %"})
    for name, _, run in (each.partition("=") for each in named_runs):
        (line,) = axes.plot(*curve(Path(run), "teacher"), label=name)
        faint = {"color": line.get_color(), "alpha": 0.35, "linewidth": 1}
        axes.plot(*curve(Path(run), "student"), **faint, label="its student")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
