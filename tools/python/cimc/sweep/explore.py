"""The sweep itself."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import get_args

from .._commands import check_outputs
from .._core import Error
from ..data import FilePath
from ..model import Model
from ..target import Target, TargetLike
from .figures import MEASURED, Combination
from .grid import Grid, Space
from .journal import Journal
from .plot import write_plot
from .question import DEFAULT_AXES, Axes, Goal, Limit, Question, mark_front
from .results import Results, tabulate, write_csv, write_winner
from .search import search as search_space
from .study import ALL_MODELS, Study, best_of
from .subject import Subject
from .workers import Cluster, Threads, Workers

Models = Model | Subject | Sequence[Model | Subject] | Mapping[str, Model | Subject]


def sweep(
    models: Models,
    grid: Grid,
    *,
    targets: Sequence[TargetLike] = ("sram-edge",),
    require: str | Sequence[str] = (),
    minimize: str | None = None,
    maximize: str | None = None,
    frame_rate: float | None = None,
    combine: Combination | None = None,
    axes: Axes = DEFAULT_AXES,
    search: int | None = None,
    seed: int = 0,
    output: FilePath | None = None,
    plot: FilePath | None = None,
    winner: FilePath | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Measures each model on each target at each point of `grid`, and gives a row for each.

    `models` is one model or Subject, a list of them, or a dict of them by name. A key of `grid` is
    a target's key ("sram.kib"), an option of `compile` ("schedule"), or several that move together
    ("array.rows+array.block_rows").

    `require` has limits such as "area_mm2<10". Among the points within them, the Pareto front is
    over the columns in `axes`, and the best is by the column to `minimize` or `maximize`. With a
    `frame_rate`, a point must reach it, and its power is that at this rate. `combine` judges each
    point by all models together. `search` measures only so many points, which Optuna picks.

    `output` names a CSV file; a journal beside it lets a later call skip finished points. `plot`
    names a picture of the front, and `winner` a target file for the best point. Points run on
    `jobs` local threads, or on the Dask cluster at the address `scheduler`.
    """
    subjects = _named(models)
    space = Space([Target(target) for target in targets], grid)
    question = Question(_limits(require, frame_rate), _goal(minimize, maximize, winner), axes)
    figures = [*MEASURED, *(["busy_power_mw"] if frame_rate else [])]
    scored = [subject.inputs is not None for subject in subjects.values()]
    question.check([*figures, *(["top1"] if all(scored) else []), *space.numeric_axes()])
    if search is not None and search < 1:
        raise Error(f"search: it cannot take {search} points; give 1 or more")
    journal = Path(f"{output}.journal") if output else None
    if winner and Path(winner).suffix != ".toml":
        raise Error(f"{winner}: a target file is TOML; end it in .toml")
    _check_files(plot, [output, journal, winner], [*targets, *_files(subjects)])

    combination = _combination(combine, subjects, bool(question.goal or question.limits or search))
    study = Study(subjects, question, frame_rate, combination, Journal(journal))
    workers: Workers = Cluster(scheduler) if scheduler else Threads(jobs)
    with closing(workers):
        if search and search < space.size:
            measure = partial(study.add, workers=workers, planned=search)
            search_space(space, question, search, seed, measure)
        else:
            study.add([space[place] for place in space.places()], workers, space.size)

    best = best_of(study.designs, question) if question.goal else None
    results = tabulate(study.designs, [*figures, *(["top1"] if any(scored) else [])], best)
    results.reused, results.points = study.reused, space.size
    for model in study.designs[0].rows:
        mark_front([row for row in results if row["model"] == model], axes)
    if output:
        write_csv(results, Path(output))
    if winner:
        write_winner(results, question, Path(winner))
    if plot:
        varied = [name for name, values in space.axes if len(set(values)) > 1]
        write_plot(results, varied, axes, Path(plot))
    return results


def _limits(require: str | Sequence[str], frame_rate: float | None) -> list[Limit]:
    limits = [Limit.parse(text) for text in ([require] if isinstance(require, str) else require)]
    if frame_rate is None:
        return limits
    if not 0 < frame_rate < math.inf:
        raise Error(f"frame rate: it cannot be {frame_rate}; give a number above 0")
    return list(dict.fromkeys([Limit("samples_per_second", ">=", frame_rate), *limits]))


def _goal(minimize: str | None, maximize: str | None, winner: FilePath | None) -> Goal | None:
    if minimize and maximize:
        raise Error("goal: there are two; minimize or maximize one figure, and limit the other")
    column = minimize or maximize
    if winner and not column:
        raise Error(f"{winner}: a winner needs a goal; name a figure to minimize or maximize")
    return Goal(column, bool(maximize)) if column else None


def _combination(
    chosen: Combination | None, subjects: Mapping[str, Subject], needed: bool
) -> Combination | None:
    """Limits, a goal and a search all need one verdict on each point."""
    if chosen not in (None, *get_args(Combination)):
        raise Error(f"combine: there is no {chosen!r}; use {', '.join(get_args(Combination))}")
    if len(subjects) == 1:
        return None
    if ALL_MODELS in subjects:
        raise Error(f"{ALL_MODELS}: that name is kept for the combined rows; choose another")
    return chosen or ("worst" if needed else None)


def _named(models: Models) -> dict[str, Subject]:
    def subject(model: Model | Subject) -> Subject:
        return model if isinstance(model, Subject) else Subject(model)

    if isinstance(models, Mapping):
        named = {name: subject(model) for name, model in models.items()}
    else:
        many = isinstance(models, Sequence) and not isinstance(models, str | bytes)
        subjects = [subject(model) for model in (models if many else [models])]  # type: ignore
        named = {
            str(s.model) if isinstance(s.model, str | os.PathLike) else f"model {index}": s
            for index, s in enumerate(subjects, 1)
        }
        if len(named) < len(subjects):
            raise Error("models: one is listed twice; remove it, or give each a name in a dict")
    if not named:
        raise Error("models: there are none; give at least one")
    return named


def _files(subjects: Mapping[str, Subject]) -> Iterator[FilePath]:
    for subject in subjects.values():
        for path in subject.files():
            if not os.path.exists(path):
                raise Error(f"{path}: there is no such file; check the path")
            yield path


def _check_files(
    plot: FilePath | None, others: Sequence[FilePath | None], inputs: Sequence[object]
) -> None:
    if plot and Path(plot).suffix not in (".png", ".svg", ".pdf"):
        raise Error(f"{plot}: the picture's format is unknown; end it in .png, .svg or .pdf")
    check_outputs([Path(path) for path in (*others, plot) if path], inputs)
