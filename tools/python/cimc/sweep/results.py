"""The Pareto front, the CSV and the plot."""

import csv
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._commands import whole_file
from .subject import Row

Axes = tuple[str, str]
_MORE_IS_BETTER = {"samples_per_second", "utilisation", "top1"}
_MAX_LABELS = 10  # As many as there are colours.


def mark_front(rows: Sequence[Row], axes: Axes) -> None:
    """Sets `pareto` in the rows of one model: true unless another is as good on both axes and
    better on one."""

    def costs(row: Row) -> tuple[float, ...]:
        return tuple(-row[axis] if axis in _MORE_IS_BETTER else row[axis] for axis in axes)

    best = math.inf
    feasible = sorted((row for row in rows if row["status"] == "ok"), key=costs)
    for (_, y), equals in itertools.groupby(feasible, costs):
        for row in equals:
            row["pareto"] = y < best
        best = min(best, y)


def write_csv(rows: Sequence[Row], path: Path) -> None:
    with whole_file(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, rows[0]))
        writer.writerows(map(_cell, row.values()) for row in rows)


def _cell(value: Any) -> Any:
    """Spreadsheets would run text that starts like a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


def write_plot(rows: Sequence[Row], varied: Sequence[str], axes: Axes, path: Path) -> None:
    """One panel for each model, with the `varied` values of its front in the legend."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    models = list(dict.fromkeys(row["model"] for row in rows))
    columns = min(len(models), 2)
    lines = math.ceil(len(models) / columns)
    with rc_context({"text.parse_math": False}), whole_file(path) as partial:
        figure = Figure(figsize=(8 * columns, 4.5 * lines), dpi=130, layout="constrained")
        for index, model in enumerate(models):
            panel = figure.add_subplot(lines, columns, index + 1)
            panel.set(title=model, xlabel=axes[0], ylabel=axes[1])
            _draw_panel(panel, [row for row in rows if row["model"] == model], varied, axes)
        figure.savefig(partial)


def _draw_panel(panel: Any, rows: Sequence[Row], varied: Sequence[str], axes: Axes) -> None:
    x, y = axes
    feasible = [row for row in rows if row["status"] == "ok"]
    front = {(row[x], row[y]): row for row in reversed(feasible) if row["pareto"]}
    places = sorted(front)
    panel.scatter([row[x] for row in feasible], [row[y] for row in feasible], 14, "0.7")
    panel.plot([place[0] for place in places], [place[1] for place in places], "k.-", linewidth=1)
    panel.grid(alpha=0.25)
    if places and varied:
        for place in places[:: math.ceil(len(places) / _MAX_LABELS)]:
            panel.plot(*place, "o", label=", ".join(str(front[place][name]) for name in varied))
        title = "\n".join(["Pareto front, by", *varied])
        panel.legend(title=title, loc="upper left", bbox_to_anchor=(1, 1), alignment="left")
