"""Fits the array's constants to fabricated macros, and prints the tables of docs/cost-errors.md.

    ./dev exec python tests/benchmarks/silicon.py MACROS.csv

That page describes the file. The formulas are the compiler's own, so nothing here repeats them.
"""

import csv
import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from command import print_row
from numpy.typing import NDArray

import cimc
from cimc import _core

Array = NDArray[np.float64]
Row = dict[str, str]
Errors = dict[str, list[float]]  # by chip, as logarithms

COLUMNS = ("energy_pj_per_pass", "area_mm2", "pass_ns")

# Where each constant starts, from circuit estimates, and the deviation of its logarithm. These hold
# it in place where the macros say little.
PRIORS = {
    "energy_exponent": (1, 0.3),
    "product_pj": (0.003, 1),
    "charge_cell_pj": (0.001, 1),
    "resistive_cell_pj": (0.01, 1),
    "area_exponent": (1.4, 0.2),
    "sram_cell_um2": (0.4, 0.7),
    "resistive_cell_um2": (0.2, 1),
    "product_um2": (1.5, 0.7),
    "analog_cell_um2": (0.3, 1),
    "dac_bit_um2": (10, 1),
    "sequencer_um2": (2000, 1),
    "delay_exponent": (1, 0.4),
    "adder_ns": (0.15, 1),
    "settling_ns": (0.008, 1),
    "adc_bit_ns": (0.7, 1),
    "resistive_slowdown": (2, 1),
    "sequencer_ns": (1, 1),
}
START, DEVIATION = np.log([p[0] for p in PRIORS.values()]), np.array([*PRIORS.values()])[:, 1]
USUAL_ERROR, SMALL_ERROR = 0.7, 0.3  # logarithms; the loss is quadratic below the small one

# The converters' shares of the energy and the area, as CiMLoop records them.
MEASURED_SHARES = {"jia2020.1": ("9%", "13%"), "wang2022_c2c.4": ("56%", "43%")}


def macro_target(row: Row) -> _core.Target:
    """A chip whose one activation is one pass of the macro."""
    size = {key: math.ceil(float(row[key] or 0)) for key in ("rows", "columns", "adc_bits")}
    rows, cols = int(row["rows_active"]), int(row["outputs_per_pass"])
    bits, pass_bits = math.ceil(float(row["weight_bits"])), int(row["input_bits_per_pass"])
    settings: dict[str, int | float | str] = {
        "array.rows": max(rows, size["rows"] * size["columns"] // (cols * bits)),
        "array.cols": cols,
        "array.block_rows": rows,
        "array.block_cols": cols,
        "array.weight_bits": bits,
        "array.input_bits": pass_bits,
        "technology.node_nm": float(row["node_nm"]),
        "technology.cell": row["kind"].partition("_")[0],
    }
    if row["supply_v"]:
        settings["technology.supply_v"] = float(row["supply_v"])
    if row["kind"] != "sram_digital":
        settings |= {"analog.device": "generic", "analog.cell_bits": 8}
        settings |= {"analog.input_bits": pass_bits, "analog.adc_bits": size["adc_bits"]}
    chip = cimc.Target("sram-edge").to_toml().partition("[measured_array]")[0]
    chip = chip.replace("supply_v", "# supply_v")
    return _core.parse_target(chip, row["id"], cimc.target.spell(settings))


@dataclass
class Macros:
    rows: list[Row]

    def __post_init__(self) -> None:
        self.targets = [macro_target(row) for row in self.rows]
        self.chips = np.array([row["chip"] for row in self.rows])
        self.measured = np.array([[float(row[c] or "nan") for c in COLUMNS] for row in self.rows])

    def figures(self, logs: Array | None = None) -> Array:
        """Under the constants with these logarithms, or those that are compiled in."""
        constants = _core.ArrayConstants()
        if logs is not None:
            for name, value in zip(PRIORS, np.exp(logs), strict=True):
                setattr(constants, name, value)
        return np.array(_core.array_figures(self.targets, constants))

    def residuals(self, logs: Array | None = None) -> Array:
        """log(model / measured) for each row and figure; NaN where it was not measured."""
        return np.log(self.figures(logs)[:, : len(COLUMNS)] / self.measured)

    def fit(self, without: str = "", logs: Array = START) -> Array:
        """Gauss-Newton on a loss that is linear in large errors. Each chip counts once."""
        used = ~np.isnan(self.measured) & (self.chips != without)[:, None]
        rows_of_chip = (self.chips[:, None] == self.chips) @ used.astype(float)
        share = 1 / rows_of_chip[used]
        for _ in range(200):
            errors = self.residuals(logs)[used]
            nudged = [self.residuals(logs + 1e-5 * unit)[used] for unit in np.eye(len(logs))]
            slopes = (np.array(nudged) - errors) / 1e-5
            weighted = slopes * share / np.hypot(errors, SMALL_ERROR) / USUAL_ERROR
            step = np.linalg.solve(
                weighted @ slopes.T + np.diag(DEVIATION**-2),
                weighted @ errors + (logs - START) / DEVIATION**2,
            )
            logs = logs - step
            if np.abs(step).max() < 1e-3:
                return logs
        sys.exit("the fit does not settle")

    def left_out(self, logs: Array) -> Array:
        """Each chip's residuals under a fit to all other chips."""
        residuals = np.empty_like(self.measured)
        for chip in set(self.chips):
            own = self.chips == chip
            residuals[own] = self.residuals(self.fit(chip, logs))[own]
        return residuals

    def by_chip(self, residuals: Array, kinds: Iterable[str]) -> Errors:
        errors: Errors = defaultdict(list)
        for row, residual in zip(self.rows, residuals, strict=True):
            if row["kind"] in kinds and not math.isnan(residual):
                errors[row["chip"]].append(residual)
        return errors


def given_one_point(errors: Errors) -> Errors:
    """A measured point divides its own error out of the other points of its chip."""
    return {
        chip: [a - b for a, b in itertools.permutations(points, 2)]
        for chip, points in errors.items()
        if len(points) > 1
    }


def summary(errors: Errors) -> str:
    """The median chip's factor; then the ninth decile, and the number of chips."""
    factors = np.exp([np.median(np.abs(points)) for points in errors.values()])
    return f"{np.median(factors):.2f}x ({np.quantile(factors, 0.9):.1f}x, {len(factors)})"


def print_errors(macros: Macros, left_out: Array) -> None:
    sram = {"sram_digital", "sram_analog"}
    others = {row["kind"] for row in macros.rows} - sram
    print_row(["Macros", "Constants", "Energy", "Area", "Delay"], heading=True)
    for name, kinds, how, residuals in [
        ("SRAM", sram, "as shipped, fitted to all", macros.residuals()),
        ("SRAM", sram, "chip left out", left_out),
        ("SRAM, digital", {"sram_digital"}, "chip left out", left_out),
        ("SRAM, analog", {"sram_analog"}, "chip left out", left_out),
        ("Other cells", others, "chip left out", left_out),
    ]:
        print_row([name, how, *(summary(macros.by_chip(each, kinds)) for each in residuals.T)])
    for name, kinds in [("SRAM", sram), ("Other cells", others)]:
        cells = [summary(given_one_point(macros.by_chip(each, kinds))) for each in left_out.T]
        print_row([name, "chip left out, one of its points given", *cells])


def print_shares(macros: Macros) -> None:
    print_row(["Converters' share in", "Energy", "measured", "Area", "measured"], heading=True)
    for row, (pj, mm2, _, its_pj, its_mm2) in zip(macros.rows, macros.figures(), strict=True):
        if shares := MEASURED_SHARES.get(row["id"]):
            cells = [f"{its_pj / pj:.0%}", shares[0], f"{its_mm2 / mm2:.0%}", shares[1]]
            print_row([row["id"], *cells])


def print_constants(logs: Array) -> None:
    print_row(["Constant", "Fitted", "In `array_model.h`"], heading=True)
    for name, value in zip(PRIORS, np.exp(logs), strict=True):
        print_row([f"`{name}`", f"{value:.3g}", f"{getattr(_core.ArrayConstants(), name):.3g}"])


def main(path: Path) -> None:
    with path.open(encoding="utf-8-sig") as file:
        macros = Macros(list(csv.DictReader(file)))
    logs = macros.fit()
    print_errors(macros, macros.left_out(logs))
    print()
    print_shares(macros)
    print()
    print_constants(logs)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
