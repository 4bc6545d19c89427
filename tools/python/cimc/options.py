"""The choices that `cimc compile` and `cimc run` take as options."""

import math
from collections.abc import Collection, Iterable
from enum import Enum
from typing import Literal, TypedDict

from . import _core
from .target import Settings, spell


class PlanOptions(TypedDict, total=False):
    schedule: Literal["auto", "threshold", "layerwise"]
    size_threshold: int
    weight_threshold: int
    mapping: Literal["auto", "im2col", "sdk", "block"]
    objective: Literal["latency", "energy", "traffic", "activations", "edp"]
    batch: int
    steady: bool


class RunOptions(TypedDict, total=False):
    """These matter only on an analog target."""

    ideal: bool  # Turns the analog effects off.
    seed: int  # Picks the chip.
    age_seconds: float  # Since it was programmed.
    settings: Settings  # Changes to keys such as "analog.adc_bits".


def _check_names(options: Iterable[str], known: Collection[str]) -> None:
    for name in options:
        if name not in known:
            raise _core.Error(f"{name}: there is no such option; use one of {', '.join(known)}")


def native_run_options(options: RunOptions) -> _core.RunOptions:
    _check_names(options, RunOptions.__annotations__)
    run = _core.RunOptions()
    run.simulator.ideal = options.get("ideal", False)
    run.simulator.seed = options.get("seed", 0)
    run.simulator.age_seconds = options.get("age_seconds", 0)
    run.settings = spell(options.get("settings"))
    if not 0 <= run.simulator.age_seconds < math.inf:
        raise _core.Error("age_seconds: it is negative or not finite; give a time of 0 or more")
    return run


def native_plan(options: PlanOptions) -> _core.PlanOptions:
    _check_names(options, PlanOptions.__annotations__)
    plan = _core.PlanOptions()
    for name, value in options.items():
        default = getattr(plan, name)
        if isinstance(default, Enum):
            choices = type(default).__members__
            if value not in choices:
                remedy = f"use one of {', '.join(choices)}"
                raise _core.Error(f"{name}: there is no choice {value!r}; {remedy}")
            setattr(plan, name, choices[str(value)])
        elif isinstance(default, bool):
            if value not in (False, True):
                raise _core.Error(f"{name}: it cannot be {value!r}; give true or false")
            setattr(plan, name, bool(value))
        else:
            least = 1 if name == "batch" else 0
            if not (str(value).isdecimal() and least <= int(str(value)) < 2**63):
                remedy = f"give a whole number of at least {least}"
                raise _core.Error(f"{name}: it cannot be {value!r}; {remedy}")
            setattr(plan, name, int(str(value)))
    return plan


def command_line(options: PlanOptions) -> list[str]:
    """The same options for `cimc compile`."""
    words = []
    for name, value in options.items():
        option = f"--{name.replace('_', '-')}"
        if PlanOptions.__annotations__[name] is not bool:
            words += [option, str(value)]
        elif value:
            words.append(option)
    return words
