"""What a sweep gives: its rows, their CSV, and the winner's target file."""

import csv
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from .._commands import whole_file
from ..options import PlanOptions, command_line
from ..target import Target
from .figures import Row
from .question import Question
from .study import Design

_WINNER_HEADING = "# Chosen by cimc-sweep"


class Results(list[Row]):
    """A row for each model and point."""

    reused = 0  # How many of the models' results came from the journal.
    points = 0  # In the whole grid, of which a search measures a part.
    best: Row | None = None  # With a goal, the row that wins within the limits, if any does.
    best_target: Target | None = None
    best_options: PlanOptions | None = None  # What to compile with, for that row's figures.
    nearest: Row | None = None  # If every measured point misses a limit, the one that misses least.


def tabulate(designs: Sequence[Design], figures: Iterable[str], best: Design | None) -> Results:
    """Model by model, with the same columns in each row."""
    columns = ("model", *designs[0].point.values, "status", *figures, "limit", "pareto", "reason")
    results = Results()
    for model in designs[0].rows:
        for design in designs:
            own = design.rows[model]
            row = {name: own.get(name) for name in columns} | {"model": model}
            results.append(row | {"within_limits": own["miss"] == 0, "best": design is best})
    verdicts = list(zip(designs, results[-len(designs) :], strict=True))
    closest, row = min(verdicts, key=lambda pair: pair[0].verdict["miss"])
    if closest.verdict["miss"] and row["status"] == "ok":
        results.nearest = row
    if best and isinstance(best.point.target, Target):
        results.best = next(row for _, row in verdicts if row["best"])
        results.best_target, results.best_options = best.point.target, best.point.plan
    return results


def write_csv(rows: Sequence[Row], path: Path) -> None:
    with whole_file(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, rows[0]))
        writer.writerows(map(_cell, row.values()) for row in rows)


def _cell(value: Any) -> Any:
    """Spreadsheets would run text that starts like a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


def write_winner(results: Results, question: Question, path: Path) -> None:
    """Without a winner, it removes that of an earlier sweep, which would pass for this one's."""
    if not (results.best and results.best_target):
        if path.is_file() and path.read_bytes().startswith(_WINNER_HEADING.encode()):
            path.unlink()
        return
    lines = [f"{_WINNER_HEADING} for {question.goal}, on {json.dumps(results.best['model'])}."]
    if question.limits:
        lines.append(f"# Limits: {', '.join(map(str, question.limits))}")
    if options := command_line(results.best_options or {}):
        lines.append(f"# Compile with {' '.join(options)}")
    with whole_file(path) as partial:
        partial.write_text("\n".join([*lines, results.best_target.to_toml()]), encoding="utf-8")
