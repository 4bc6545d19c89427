"""Looks for the best points of a space that is too large to measure whole."""

import math
import random
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from .figures import Row
from .grid import Place, Point, Space
from .question import Goal, Question
from .study import Design

# The points of a round are measured side by side. With rounds of a fixed share of the budget, a
# search takes the same course on any number of workers, and so resumes from its journal.
ROUNDS = 25
LEAST_ROUND = 4
_PATIENCE = 500  # Steps of a walk, after which it takes a place that cannot win.
_PENALTY = 4  # Missing a limit by 1% weighs as 2% of the goal, as a miss is half that share.


def search(
    space: Space,
    question: Question,
    budget: int,
    seed: int,
    measure: Callable[[Sequence[Point]], Sequence[Design]],
) -> None:
    """Has `measure` take `budget` different points, which is fewer than the space has."""
    objectives = 1 if question.goal else len(question.axes)
    size = max(budget // ROUNDS, LEAST_ROUND)
    proposer = _Proposer(space, objectives, seed, at_random=max(budget // 8, size))
    screen = _Screen(space, question)
    for taken in range(0, budget, size):
        trials = [proposer.propose(screen.may_win) for _ in range(min(size, budget - taken))]
        designs = measure([space[proposer.place_of(trial)] for trial in trials])
        for trial, design in zip(trials, designs, strict=True):
            row = design.verdict
            proposer.tell(
                trial, _penalized(question, row)[:objectives] if row["status"] == "ok" else None
            )
            screen.note(row)


def _penalized(question: Question, row: Row) -> list[float]:
    """The best design lies at a limit, so one that barely misses it is a good lead too."""
    return [cost + abs(cost) * math.expm1(_PENALTY * row["miss"]) for cost in question.costs(row)]


class _Screen:
    """A chip's area is known without running a model, and often rules it out."""

    def __init__(self, space: Space, question: Question) -> None:
        self._space = space
        self._limits = [limit for limit in question.limits if limit.column == "area_mm2"]
        self._seeks_least = question.goal == Goal("area_mm2", maximize=False)
        self._least = math.inf
        self._areas: dict[Place, float] = {}

    def note(self, row: Row) -> None:
        if self._seeks_least and row["miss"] == 0:
            self._least = min(self._least, row["area_mm2"])

    def may_win(self, place: Place) -> bool:
        if place not in self._areas:
            chip = self._space[place].target
            self._areas[place] = math.inf if isinstance(chip, str) else chip["area_mm2"]
        area = self._areas[place]
        return area < self._least and not any(one.miss({"area_mm2": area}) for one in self._limits)


class _Proposer:
    """Optuna's tree-structured Parzen estimator, kept from proposing a place twice."""

    def __init__(self, space: Space, objectives: int, seed: int, at_random: int) -> None:
        import optuna
        from optuna.distributions import CategoricalDistribution, IntDistribution

        # A number is known to Optuna by its rank, so that neighbours are alike in any list.
        self._ranks: list[list[int]] = []
        self._distributions: dict[str, Any] = {}
        for name, values in space.axes:
            indices, numeric = range(len(values)), name in space.numeric_axes()
            self._ranks.append(sorted(indices, key=values.__getitem__) if numeric else [*indices])
            self._distributions[name] = (
                IntDistribution(0, len(values) - 1) if numeric else CategoricalDistribution(indices)
            )
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            sampler = optuna.samplers.TPESampler(
                seed=seed,
                n_startup_trials=at_random,
                multivariate=True,
                constraints_func=lambda trial: [float(trial.user_attrs["unfit"])],
            )
        self._study = optuna.create_study(directions=["minimize"] * objectives, sampler=sampler)
        self._dropped = optuna.trial.TrialState.FAIL
        self._random = random.Random(seed)
        self._taken: set[tuple[int, ...]] = set()

    def propose(self, may_win: Callable[[Place], bool]) -> Any:
        trial = self._study.ask(self._distributions)
        ranks = self._walk_to_new(self._ranks_of(trial), may_win)
        if ranks != self._ranks_of(trial):
            self._study.tell(trial, state=self._dropped)
            self._study.enqueue_trial(dict(zip(self._distributions, ranks, strict=True)))
            trial = self._study.ask(self._distributions)
        self._taken.add(ranks)
        return trial

    def place_of(self, trial: Any) -> Place:
        return self._place_at(self._ranks_of(trial))

    def tell(self, trial: Any, costs: Sequence[float] | None) -> None:
        """A point that the model does not fit has no costs."""
        trial.set_user_attr("unfit", costs is None)
        self._study.tell(trial, costs or [0] * len(self._study.directions))

    def _ranks_of(self, trial: Any) -> tuple[int, ...]:
        return tuple(trial.params[name] for name in self._distributions)

    def _place_at(self, ranks: Sequence[int]) -> Place:
        return tuple(axis[rank] for axis, rank in zip(self._ranks, ranks, strict=True))

    def _walk_to_new(
        self, start: tuple[int, ...], may_win: Callable[[Place], bool]
    ) -> tuple[int, ...]:
        """A place that is proposed is a likely one, so its neighbours are the next best."""
        ranks, steps = list(start), 0
        while tuple(ranks) in self._taken or not (
            steps > _PATIENCE or may_win(self._place_at(ranks))
        ):
            axis = self._random.randrange(len(ranks))
            step = ranks[axis] + self._random.choice((-1, 1))
            ranks[axis] = min(max(step, 0), len(self._ranks[axis]) - 1)
            steps += 1
        return tuple(ranks)
