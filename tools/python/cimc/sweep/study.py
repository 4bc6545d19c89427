"""Design points, measured for each model and judged against the question."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from .._core import Error
from .figures import Combination, Row, at_rate, combine
from .grid import Point
from .journal import Journal, key_of
from .question import Question
from .subject import Subject
from .workers import Workers

ALL_MODELS = "all models"


@dataclass
class Design:
    point: Point
    rows: dict[str, Row]  # By model. The last is the verdict: the only model's, or ALL_MODELS'.

    @property
    def verdict(self) -> Row:
        return next(reversed(self.rows.values()))


class Study:
    def __init__(
        self,
        subjects: Mapping[str, Subject],
        question: Question,
        frame_rate: float | None,
        combination: Combination | None,
        journal: Journal,
    ) -> None:
        self._subjects = {name: subject.settled() for name, subject in subjects.items()}
        self._digests = {name: subject.digest() for name, subject in self._subjects.items()}
        self._question, self._frame_rate, self._combination = question, frame_rate, combination
        self._journal, self._known_before = journal, set(journal.results)
        self.designs: list[Design] = []
        self.reused = 0

    def add(self, points: Sequence[Point], workers: Workers, planned: int) -> list[Design]:
        """`planned` is how many points the study will have in all."""
        if not self.designs and all(isinstance(point.target, str) for point in points):
            raise Error(points[0].target)  # As with a misspelt key.
        results = {name: self._measure(name, points, workers, planned) for name in self._subjects}
        added = [
            self._judge(point, {name: own[index] for name, own in results.items()})
            for index, point in enumerate(points)
        ]
        self.designs += added
        return added

    def _measure(
        self, name: str, points: Sequence[Point], workers: Workers, planned: int
    ) -> list[Row]:
        journal = self._journal
        keys = [key_of(self._digests[name], point) for point in points]
        self.reused += sum(key in self._known_before for key in keys)
        todo = {k: p for k, p in zip(keys, points, strict=True) if k not in journal.results}
        results = workers.measure(self._subjects[name], todo) if todo else ()
        for done, (key, result) in enumerate(results, len(self.designs) + len(keys) - len(todo)):
            journal.add(key, result)
            if sys.stderr.isatty():
                print(f"\033[K{name!r}: {done + 1} of {planned} points", end="\r", file=sys.stderr)
        return [journal.results[key] for key in keys]

    def _judge(self, point: Point, results: Mapping[str, Row]) -> Design:
        judge = self._question.judge
        rows = {n: judge(point.values | at_rate(r, self._frame_rate)) for n, r in results.items()}
        if self._combination:
            rows[ALL_MODELS] = point.values | self._together(point, results, rows)
        return Design(point, rows)

    def _together(self, point: Point, results: Mapping[str, Row], rows: Mapping[str, Row]) -> Row:
        assert self._combination
        worst = max(rows, key=lambda name: rows[name]["miss"])
        blame = {"miss": rows[worst]["miss"], "reason": _prefixed(worst, rows[worst]["reason"])}
        if isinstance(point.target, str) or rows[worst]["status"] != "ok":
            return {"status": rows[worst]["status"]} | blame
        if self._combination != "sum":  # Each model must keep the limits for itself.
            return combine([*results.values()], self._combination, self._frame_rate) | blame
        if point.target["array.rewritable"]:
            total = combine([*results.values()], "sum", self._frame_rate)
        else:
            cause = "its arrays are programmed once, so models cannot take turns on them"
            total = {"status": "infeasible", "reason": f"{point.target.name}: {cause}"}
        return self._question.judge(point.values | total)


def _prefixed(model: str, reason: str | None) -> str | None:
    return reason and f"{model}: {reason}"


def best_of(designs: Iterable[Design], question: Question) -> Design | None:
    """Of designs that are equal in the goal, the front's axes pick one."""
    within = [design for design in designs if design.verdict["miss"] == 0]
    return min(within, key=lambda design: question.costs(design.verdict), default=None)
