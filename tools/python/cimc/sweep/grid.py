"""The design points of a sweep."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from .._core import Error
from ..options import PlanOptions, native_plan
from ..target import Setting, Target

Grid = Mapping[str, Iterable[Setting]]
Place = tuple[int, ...]  # An index along each axis of a space.
MAX_POINTS = 1_000_000


@dataclass(frozen=True)
class Point:
    values: dict[str, Setting]  # The base target's name, and one value from each axis.
    target: Target | str  # Or why the settings describe no chip.
    plan: PlanOptions


class Space:
    """The base targets, as the first axis, by the axes of a grid. It holds no list of points."""

    def __init__(self, targets: Sequence[Target], grid: Grid) -> None:
        self._targets = targets
        self._names = _told_apart([target.name for target in targets])
        self._grid = {name: _axis(name, values) for name, values in grid.items()}
        self.axes: list[tuple[str, Sequence[Setting]]] = [
            ("target", self._names),
            *self._grid.items(),
        ]
        self.size = math.prod(len(values) for _, values in self.axes)
        if self.size == 0:
            raise Error("grid: it has 0 points; give each axis a value")
        for name, values in self._grid.items():  # A search may come to a bad option late, or never.
            for value in values:
                native_plan(_split({name: value})[1])

    def numeric_axes(self) -> list[str]:
        return [n for n, values in self.axes if not any(isinstance(v, str) for v in values)]

    def places(self) -> Iterator[Place]:
        """Every combination, with the last axis changing fastest."""
        if self.size > MAX_POINTS:
            remedy = f"give at most {MAX_POINTS:,}, or look at some of them with --search"
            raise Error(f"grid: it has {self.size:,} points; {remedy}")
        return itertools.product(*(range(len(values)) for _, values in self.axes))

    def __getitem__(self, place: Place) -> Point:
        base = self._targets[place[0]]
        values = {n: axis[i] for (n, axis), i in zip(self._grid.items(), place[1:], strict=True)}
        settings, plan = _split(values)
        target: Target | str
        try:
            target = Target(base, settings)
        except Error as error:
            target = str(error)
        return Point({"target": self._names[place[0]], **values}, target, plan)


def _told_apart(names: Sequence[str]) -> list[str]:
    """A file that began as a built-in target often keeps its name."""
    return [n if names.count(n) == 1 else f"{n} ({i})" for i, n in enumerate(names, 1)]


def _axis(name: str, values: Iterable[Setting]) -> list[Setting]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise Error(f"{name}: {values!r} is not a list; write [{values!r}]")
    # NumPy's scalars become Python's, which JSON can hold.
    return list(dict.fromkeys(v.item() if hasattr(v, "item") else v for v in values))


def _split(values: dict[str, Setting]) -> tuple[dict[str, Setting], PlanOptions]:
    settings = {key: value for axis, value in values.items() for key in axis.split("+")}
    names = [key for key in PlanOptions.__annotations__ if key in settings]
    return settings, cast(PlanOptions, {name: settings.pop(name) for name in names})
