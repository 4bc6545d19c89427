"""The recorded results, and what counts as a regression."""

import json
from collections.abc import Iterable
from pathlib import Path

from .._commands import whole_file
from .._core import Error
from .check import Figures, Outcome
from .manifest import Manifest, check_format

FORMAT = 2
COSTS = (
    "cycles",
    "latency_ms",
    "energy_uj",
    "area_mm2",
    "feature_bytes",
    "weight_bytes",
    "code_bytes",
    "host_ops",
)
FIGURES = (*COSTS, "power_mw", "snr_db")  # Power is no cost: a faster program draws more.
_NOT_IN_FORMAT_1 = {"latency_ms", "area_mm2", "power_mw"}
# Calibration runs in float, and its rounding differs between processors.
SNR_TOLERANCE_DB = 6

Records = dict[str, dict[str, Figures | None]]  # By model and target; None where it does not fit.


def read_records(path: Path) -> Records:
    if not path.exists():
        return {}
    try:
        content = json.loads(path.read_text("utf-8-sig"))
        check_format(path, content.get("format"), FORMAT)
        return {
            model: {
                target: figures and _read_figures(figures) for target, figures in targets.items()
            }
            for model, targets in content["results"].items()
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        remedy = "restore it, or delete it and run with --update"
        raise Error(f"{path}: it does not hold zoo results ({error}); {remedy}") from error


def _read_figures(figures: Figures) -> Figures:
    """A record from format 1 stays as it is until its model runs with --update."""
    return {n: +figures[n] for n in FIGURES if n in figures or n not in _NOT_IN_FORMAT_1}


def update_records(path: Path, manifest: Manifest, outcomes: Iterable[Outcome]) -> None:
    """Models that were not run keep their records, unless the manifest has dropped them."""
    old = read_records(path)
    for outcome in outcomes:
        old.setdefault(outcome.model, {})[outcome.target] = outcome.figures
    results = {
        entry.name: {t.name: record[t.name] for t in entry.targets if t.name in record}
        for entry in manifest.entries
        if (record := old.get(entry.name))
    }
    with whole_file(path) as partial:
        partial.write_text(json.dumps({"format": FORMAT, "results": results}, indent=2) + "\n")


def compare(outcome: Outcome, records: Records, tolerance: float, judge_noise: bool) -> None:
    """Fills in the outcome's changes and regressions."""
    if outcome.target not in records.get(outcome.model, {}):
        outcome.regressions.append("no result is recorded; run with --update")
        return
    old, new = records[outcome.model][outcome.target], outcome.figures
    if old and outcome.refusal:
        outcome.regressions.append(f"it no longer fits: {outcome.refusal}")
    if new and not old:
        outcome.changes["cycles"] = "new"
    if not (old and new):
        return
    for name in (*COSTS, "power_mw"):
        if name not in old:
            outcome.changes[name] = "new"
            continue
        if new[name] != old[name]:
            outcome.changes[name] = f"{new[name] / old[name] - 1:+.1%}" if old[name] else "from 0"
        if name in COSTS and new[name] > old[name] * (1 if name == "host_ops" else 1 + tolerance):
            outcome.regressions.append(f"{name} rose from {old[name]:,} to {new[name]:,}")
    gain = new["snr_db"] - old["snr_db"]
    if judge_noise and abs(gain) >= 1:
        outcome.changes["snr_db"] = f"{gain:+.1f}"
    if judge_noise and gain < -SNR_TOLERANCE_DB:
        outcome.regressions.append(f"snr_db fell from {old['snr_db']} to {new['snr_db']}")
