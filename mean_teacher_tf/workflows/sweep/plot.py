"""A plot of a sweep's results: the mean and standard deviation over seeds, and each seed."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from mean_teacher_tf.base import atomic
from mean_teacher_tf.workflows.sweep.table import Row

_BARS: dict[str, Any] = {"linestyle": "none", "marker": "o", "capsize": 3}
_SEEDS: dict[str, Any] = {"linestyle": "none", "marker": ".", "alpha": 0.35}


def write(path: Path, rows: Sequence[Row], title: str) -> None:
    """Curves if the first flag of each setting is a number, and otherwise a row per setting."""
    rows = [row for row in rows if row.errors]
    extra = [row for row in rows if not (row.setting.levels and row.setting.levels[0].axis)]
    panels = _grouped((r for r in rows if r not in extra), lambda r: r.setting.levels[0].axis)
    label = f"{title}, %"
    with (
        matplotlib.rc_context({"text.parse_math": False}),
        warnings.catch_warnings(action="ignore"),  # about scripts that the font lacks
        atomic.writing(path) as partial,
    ):
        if panels and all(map(_is_curve, panels.values())):
            figure = Figure((1 + 4.5 * len(panels), 3.6), layout="constrained")
            columns = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
            for axes, (axis, some) in zip(columns, panels.items(), strict=True):
                _curves(axes, some, extra)
                axes.set_xlabel(axis.replace(":", " and "))
            columns[0].set_ylabel(label)
            _scale(columns[0], "y", rows)
        else:
            longest = max(len(str(row.setting)) for row in rows)
            figure = Figure((4.5 + 0.08 * longest, 0.9 + 0.35 * len(rows)), layout="constrained")
            axes = figure.subplots(subplot_kw={"xlabel": label})
            _list(axes, rows)
            _scale(axes, "x", rows)
        figure.savefig(partial, dpi=110)


def _grouped(rows: Iterable[Row], key: Callable[[Row], str]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def _is_curve(rows: Sequence[Row]) -> bool:
    levels = {row.setting.levels[0].text: row.setting.levels[0].flags for row in rows}
    kinds = {type(value) for flags in levels.values() for value in flags.values()}
    return len(levels) > 2 and kinds <= {int, float, type(None)}


def _percent(row: Row) -> tuple[float, float, list[float]]:
    return 100 * (row.mean or 0), 100 * (row.sd or 0), [100 * error for error in row.errors]


def _curves(axes: Axes, rows: Sequence[Row], extra: Sequence[Row]) -> None:
    """Values are evenly spaced, in the order given: sweeps mix 0 with powers of ten."""
    ticks = list(_grouped(rows, lambda row: row.setting.levels[0].text))
    curves = _grouped(rows, lambda row: " ".join(map(str, row.setting.levels[1:])))
    for number, (name, curve) in enumerate(curves.items()):
        positions = [ticks.index(row.setting.levels[0].text) for row in curve]
        means, sds, seeds = zip(*map(_percent, curve), strict=True)
        axes.errorbar(positions, means, sds, color=f"C{number}", label=name or None, **_BARS)
        joined = [None not in row.setting.levels[0].flags.values() for row in curve]  # not "off"
        axes.plot([*compress(positions, joined)], [*compress(means, joined)], color=f"C{number}")
        for position, errors in zip(positions, seeds, strict=True):
            axes.plot([position] * len(errors), errors, color=f"C{number}", **_SEEDS)
    for number, row in enumerate(extra, len(curves)):
        axes.axhline(_percent(row)[0], color=f"C{number}", linestyle="--", label=str(row.setting))
    axes.set_xticks(range(len(ticks)), ticks)
    axes.grid(axis="y", alpha=0.3)
    if extra or any(curves):
        axes.legend(fontsize="small")


def _list(axes: Axes, rows: Sequence[Row]) -> None:
    for position, (mean, sd, errors) in enumerate(map(_percent, rows)):
        axes.errorbar(mean, position, xerr=sd, color="C0", **_BARS)
        axes.plot(errors, [position] * len(errors), color="C0", **_SEEDS)
    axes.set_yticks(range(len(rows)), [str(row.setting) for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.3)


def _scale(axes: Axes, which: str, rows: Sequence[Row]) -> None:
    """Go logarithmic where a collapsed run would flatten all the others."""
    errors = [100 * error for row in rows for error in row.errors]
    if 0 < 15 * min(errors) < max(errors):
        axes.set(**{f"{which}scale": "log", f"{which}lim": (0.8 * min(errors), 1.2 * max(errors))})
        axis = getattr(axes, f"{which}axis")
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
