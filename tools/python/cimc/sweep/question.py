"""What a sweep is asked: limits, a goal, and the axes of the Pareto front."""

import math
import operator
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from .._core import Error
from .figures import MORE_IS_BETTER, Row

Axes = Sequence[str]
DEFAULT_AXES = ("latency_ms", "energy_uj", "area_mm2")

_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}


@dataclass(frozen=True)
class Limit:
    column: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Limit":
        try:
            column, comparison, bound = re.split(f"({'|'.join(_COMPARISONS)})", text)
            if math.isfinite(float(bound)):
                return cls(column.strip(), comparison, float(bound))
        except ValueError:
            pass
        remedy = "compare a column with a number, in quotes for the shell, as in 'area_mm2<10'"
        raise Error(f"--require {text}: it is not a limit; {remedy}")

    def __str__(self) -> str:
        return f"{self.column}{self.comparison}{self.bound:.10g}"

    def miss(self, row: Row) -> float:
        """0 if the row is within the limit, and otherwise its distance, as a share up to 1."""
        value: float = row[self.column]
        if _COMPARISONS[self.comparison](value, self.bound):
            return 0
        return max(abs(value - self.bound) / (abs(value) + abs(self.bound) or 1), math.ulp(1))


@dataclass(frozen=True)
class Goal:
    column: str
    maximize: bool

    def __str__(self) -> str:
        return f"the {'most' if self.maximize else 'least'} {self.column}"

    def cost(self, row: Row) -> float:
        value: float = row[self.column]
        return -value if self.maximize else value


@dataclass(frozen=True)
class Question:
    limits: Sequence[Limit]
    goal: Goal | None
    axes: Axes

    def check(self, known: Collection[str]) -> None:
        if len(set(self.axes)) < max(len(self.axes), 2) or not set(self.axes) <= set(known):
            cause = f"cannot compare by {', '.join(self.axes)}"
            raise Error(f"axes: {cause}; give two or more of {', '.join(known)}")
        parts: list[Limit | Goal] = [*self.limits, *filter(None, [self.goal])]
        for part in parts:
            if part.column not in known:
                raise Error(f"{part.column}: there is no such figure; use {', '.join(known)}")

    def costs(self, row: Row) -> list[float]:
        """The goal's, and then each axis's. Less is better."""
        goals = [self.goal] if self.goal else []
        return [goal.cost(row) for goal in (*goals, *_goals_of(self.axes))]

    def judge(self, row: Row) -> Row:
        """Adds `miss`, which is 0 within all limits and infinite without figures, and why."""
        if row["status"] != "ok":
            return row | {"miss": math.inf}
        missed = [limit for limit in self.limits if limit.miss(row)]
        reason = ", ".join(f"{row[limit.column]:.5g} misses {limit}" for limit in missed)
        return row | {"miss": sum(limit.miss(row) for limit in missed), "reason": reason or None}


def _goals_of(axes: Axes) -> list[Goal]:
    return [Goal(axis, axis in MORE_IS_BETTER) for axis in axes]


def mark_front(rows: Sequence[Row], axes: Axes) -> None:
    """Sets `pareto` in the rows that are `ok`: true if a row is within the limits, and no other
    such is as good on all axes and better on one."""
    goals = _goals_of(axes)
    measured = [row for row in rows if row["status"] == "ok"]
    front = np.empty((0, len(goals)))
    for row in sorted(measured, key=lambda row: [goal.cost(row) for goal in goals]):
        own = np.array([goal.cost(row) for goal in goals])
        beaten = ((front <= own).all(axis=1) & (front < own).any(axis=1)).any()
        row["pareto"] = row.get("within_limits", True) and not beaten
        if row["pareto"]:
            front = np.vstack([front, own])
