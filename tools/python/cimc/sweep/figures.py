"""The figures of a design point: for one model, at a frame rate, and for several models as one."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, Literal

from ..program import Statistics

Row = dict[str, Any]
Combination = Literal["worst", "geomean", "sum"]

MEASURED = (
    "cycles",
    "latency_ms",
    "samples_per_second",
    "energy_uj",
    "feature_bytes",
    "weight_bytes",
    "activations",
    "code_bytes",
    "utilisation",
    "host_ops",
    "host_ms",
    "area_mm2",
    "power_mw",
    "leakage_mw",
    "sample_energy_uj",
    "edp",
)
MORE_IS_BETTER = {"samples_per_second", "utilisation", "top1"}
_OF_THE_CHIP = {"area_mm2", "leakage_mw"}


def figures_of(run: Statistics) -> Row:
    latency = run["latency_ms"]
    figures: Row = {
        **run,
        "feature_bytes": run["dram_bytes"]["features"],
        "weight_bytes": run["dram_bytes"]["weights"],
        "host_ops": len(run["host_ops"]),
        "leakage_mw": run["energy_breakdown_uj"]["leakage"] / latency if latency else 0.0,
        "sample_energy_uj": run["energy_uj"] / run["batch"],
        "edp": run["energy_uj"] / run["batch"] * latency,
    }
    return {name: figures[name] for name in (*MEASURED, "limit")}


def at_rate(result: Row, frame_rate: float | None) -> Row:
    """Between frames the chip only leaks."""
    if frame_rate is None or result["status"] != "ok":
        return result
    busy = frame_rate / max(result["samples_per_second"], frame_rate)
    power, leakage = result["power_mw"], result["leakage_mw"]
    return result | {"power_mw": leakage + busy * (power - leakage), "busy_power_mw": power}


def combine(results: Sequence[Row], how: Combination, frame_rate: float | None) -> Row:
    """One result from those that several models have on a chip, each of which is `ok`."""
    if how == "sum":
        return at_rate(_in_turn(results), frame_rate)
    merge = _worst if how == "worst" else _geometric_mean
    columns = _columns([at_rate(result, frame_rate) for result in results])
    return {"status": "ok"} | {name: merge(name, values) for name, values in columns.items()}


def _columns(results: Sequence[Row]) -> dict[str, list[float]]:
    shared = [n for n in results[0] if all(isinstance(r.get(n), int | float) for r in results)]
    return {name: [result[name] for result in results] for name in shared}


def _worst(name: str, values: Sequence[float]) -> float:
    return min(values) if name in MORE_IS_BETTER else max(values)


def _geometric_mean(_: str, values: Sequence[float]) -> float:
    if len(set(values)) == 1:
        return values[0]
    return statistics.geometric_mean(values) if all(values) else 0.0


def _in_turn(results: Sequence[Row]) -> Row:
    """Each frame goes through one model after another."""
    columns = _columns(results)
    total = {
        name: _worst(name, values) if name in _OF_THE_CHIP | MORE_IS_BETTER else sum(values)
        for name, values in columns.items()
    }
    seconds = [1 / rate if rate else math.ulp(0) for rate in columns["samples_per_second"]]
    total["samples_per_second"] = 1 / sum(seconds)
    for name in ("power_mw", "utilisation"):
        total[name] = statistics.fmean(columns[name], seconds)
    total["edp"] = total["sample_energy_uj"] * total["latency_ms"]
    return {"status": "ok"} | total
