"""The sweep itself."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .._commands import check_outputs
from .._core import Error
from ..data import FilePath
from ..model import Model
from ..target import Target, TargetLike
from .grid import Grid, Point, expand
from .journal import Journal, key_of
from .results import Axes, mark_front, write_csv, write_plot
from .subject import METRICS, Row, Subject
from .workers import on_cluster, on_threads

Models = Model | Subject | Sequence[Model | Subject] | Mapping[str, Model | Subject]


def sweep(
    models: Models,
    grid: Grid,
    *,
    targets: Sequence[TargetLike] = ("sram-edge",),
    output: FilePath | None = None,
    plot: FilePath | None = None,
    axes: Axes = ("latency_ms", "energy_uj"),
    jobs: int | None = None,
    scheduler: str | None = None,
) -> list[Row]:
    """Measures each model on each target at each point of `grid`, and gives a row for each.

    `models` is one model or Subject, a list of them, or a dict of them by name. A key of `grid` is
    a target's key ("sram.kib"), an option of `compile` ("schedule"), or several that move together
    ("array.rows+array.block_rows"). `output` names a CSV file; a journal beside it lets a later
    call skip finished points. `plot` names a picture of the Pareto front over the two columns in
    `axes`. Points run on `jobs` local threads, or on the Dask cluster at the address `scheduler`.
    """
    subjects = _named(models)
    points = expand([Target(target) for target in targets], grid)
    with_top1 = [subject.inputs is not None for subject in subjects.values()]
    metrics = (*METRICS, "top1") if any(with_top1) else METRICS
    _check_axes(axes, points, metrics if all(with_top1) else METRICS)
    journal_path = Path(f"{output}.journal") if output else None
    _check_files(output, journal_path, plot, [*targets, *_files(subjects)])

    journal = Journal(journal_path)
    blank = dict.fromkeys(("status", *metrics, "limit", "pareto", "reason"))
    rows: list[Row] = []
    for name, subject in subjects.items():
        results = _measure(name, subject.settled(), points, journal, jobs, scheduler)
        own = [{"model": name} | p.values | blank | r for p, r in zip(points, results, strict=True)]
        mark_front(own, axes)
        rows += own
    if output:
        write_csv(rows, Path(output))
    if plot:
        varied = [name for name in points[0].values if len({p.values[name] for p in points}) > 1]
        write_plot(rows, varied, axes, Path(plot))
    return rows


def _measure(
    name: str,
    subject: Subject,
    points: Sequence[Point],
    journal: Journal,
    jobs: int | None,
    scheduler: str | None,
) -> list[Row]:
    digest = subject.digest()
    keys = [key_of(digest, point) for point in points]
    todo = {k: p for k, p in zip(keys, points, strict=True) if k not in journal.results}
    if todo:
        if scheduler:
            results = on_cluster(subject, todo, scheduler)
        else:
            results = on_threads(subject, todo, jobs or len(os.sched_getaffinity(0)))
        for done, (key, result) in enumerate(results, 1):
            journal.add(key, result)
            if sys.stderr.isatty():
                end = "\n" if done == len(todo) else ""
                print(f"\r{name}: {done} of {len(todo)} points", end=end, file=sys.stderr)
    return [journal.results[key] for key in keys]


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


def _check_axes(axes: Axes, points: Sequence[Point], metrics: Sequence[str]) -> None:
    swept = [n for n in points[0].values if not any(isinstance(p.values[n], str) for p in points)]
    known = [*metrics, *swept]
    if len(axes) != 2 or not set(axes) <= set(known):
        raise Error(f"axes: cannot compare by {', '.join(axes)}; give two of {', '.join(known)}")


def _check_files(
    output: FilePath | None, journal: Path | None, plot: FilePath | None, inputs: Sequence[object]
) -> None:
    if plot and Path(plot).suffix not in (".png", ".svg", ".pdf"):
        raise Error(f"{plot}: the picture's format is unknown; end it in .png, .svg or .pdf")
    check_outputs([Path(path) for path in (output, journal, plot) if path], inputs)
