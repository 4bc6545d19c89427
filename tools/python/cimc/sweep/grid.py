"""The design points of a sweep."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from .._core import Error
from ..options import PlanOptions, native_plan
from ..target import Setting, Target

Grid = Mapping[str, Iterable[Setting]]
MAX_POINTS = 1_000_000


@dataclass(frozen=True)
class Point:
    values: dict[str, Setting]  # The base target's name, and one value from each axis.
    target: Target | str  # Or why the settings describe no chip.
    plan: PlanOptions


def expand(targets: Sequence[Target], grid: Grid) -> list[Point]:
    """Every combination, with the last axis changing fastest."""
    axes = {name: _axis(name, values) for name, values in grid.items()}
    count = len(targets) * math.prod(map(len, axes.values()))
    if not 0 < count <= MAX_POINTS:
        raise Error(f"grid: it has {count:,} points; give from 1 to {MAX_POINTS:,}")
    points = [
        _point(target, dict(zip(axes, values, strict=True)))
        for target in targets
        for values in itertools.product(*axes.values())
    ]
    if all(isinstance(point.target, str) for point in points):  # As with a misspelt key.
        raise Error(points[0].target)
    return points


def _axis(name: str, values: Iterable[Setting]) -> list[Setting]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise Error(f"{name}: {values!r} is not a list; write [{values!r}]")
    # NumPy's scalars become Python's, which JSON can hold.
    return list(dict.fromkeys(v.item() if hasattr(v, "item") else v for v in values))


def _point(base: Target, values: dict[str, Setting]) -> Point:
    settings = {key: value for axis, value in values.items() for key in axis.split("+")}
    names = [key for key in PlanOptions.__annotations__ if key in settings]
    plan = cast(PlanOptions, {name: settings.pop(name) for name in names})
    native_plan(plan)
    target: Target | str
    try:
        target = Target(base, settings)
    except Error as error:
        target = str(error)
    return Point({"target": base.name, **values}, target, plan)
