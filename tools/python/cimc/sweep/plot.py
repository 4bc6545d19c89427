"""The picture of a sweep's Pareto fronts."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._commands import whole_file
from .figures import Row
from .question import Axes

_MAX_LABELS = 8
_LOG_SCALE_FROM = 20  # The ratio of an axis's ends.


def write_plot(rows: Sequence[Row], varied: Sequence[str], axes: Axes, path: Path) -> None:
    """One panel for each model. A third axis colours the front, and some of its points are numbered
    for a legend of their `varied` values."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    models = list(dict.fromkeys(row["model"] for row in rows))
    columns = min(len(models), 2)
    lines = math.ceil(len(models) / columns)
    with rc_context({"text.parse_math": False}), whole_file(path) as partial:
        figure = Figure(figsize=(9 * columns, 4.5 * lines), dpi=130, layout="constrained")
        for index, model in enumerate(models):
            panel = figure.add_subplot(lines, columns, index + 1)
            panel.set(title=model, xlabel=axes[0], ylabel=axes[1])
            own = [row for row in rows if row["model"] == model and row["status"] == "ok"]
            if own:
                _draw_points(panel, own, axes)
                _add_legend(panel, own, varied, axes)
        figure.savefig(partial)


def _draw_points(panel: Any, rows: Sequence[Row], axes: Axes) -> None:
    def places(chosen: Sequence[Row]) -> list[list[float]]:
        return [[row[axis] for row in chosen] for axis in axes]

    for axis, values in zip("xy", places(rows), strict=False):
        _choose_scale(panel, axis, values)
    panel.grid(alpha=0.25)
    panel.scatter(*places([row for row in rows if row["within_limits"]])[:2], 14, "0.7")
    if outside := [row for row in rows if not row["within_limits"]]:
        panel.scatter(*places(outside)[:2], 14, "0.8", "x", label="outside the limits")
    x, y, *more = places(_front(rows, axes))
    if more and x:
        dots = panel.scatter(x, y, 36, more[0], edgecolors="k", linewidths=0.5)
        panel.figure.colorbar(dots, label=f"{axes[2]} on the front", location="bottom", aspect=50)
    else:
        panel.plot(x, y, "k.-", linewidth=1)


def _choose_scale(panel: Any, axis: str, values: Sequence[float]) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    if 0 < _LOG_SCALE_FROM * min(values) < max(values):
        panel.set(**{f"{axis}scale": "log"})
        ticks = getattr(panel, f"{axis}axis")
        ticks.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ticks.set_major_formatter("{x:g}")  # The default's is in TeX, which is off for users' text.
        ticks.set_minor_formatter(NullFormatter())


def _front(rows: Sequence[Row], axes: Axes) -> list[Row]:
    distinct = {tuple(row[axis] for axis in axes): row for row in reversed(rows) if row["pareto"]}
    return [distinct[place] for place in sorted(distinct)]


def _add_legend(panel: Any, rows: Sequence[Row], varied: Sequence[str], axes: Axes) -> None:
    def label(row: Row) -> str:
        return ", ".join(str(row[name]) for name in varied)

    if not varied:
        return
    front = _front(rows, axes)
    for number, row in enumerate(front[:: math.ceil(len(front) / _MAX_LABELS) or 1], 1):
        place = row[axes[0]], row[axes[1]]
        panel.annotate(number, place, (5, 4), textcoords="offset points")
        panel.plot([], [], " ", label=f"{number}: {label(row)}")
    for row in rows:
        if row["best"]:
            star = {"marker": "*", "facecolors": "none", "edgecolors": "red"}
            panel.scatter(row[axes[0]], row[axes[1]], 300, **star, label=f"best: {label(row)}")
    title = "\n".join(["Pareto front, by", *varied])
    panel.legend(title=title, loc="upper left", bbox_to_anchor=(1, 1), alignment="left")
