"""How near a search of 200 points comes to the best of a whole grid of 2,000."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from command import print_row

from cimc.sweep import Row, sweep

GRID = {
    "sram.kib": [8, 32, 128, 512, 2048],
    "cores.count": [1, 2, 4, 8],
    "array.rows+array.block_rows": [32, 64, 128, 256, 512],
    "array.cols+array.block_cols": [8, 16, 32, 64, 128],
    "dram.gb_per_s": [1.6, 6.4, 12.8, 25.6],
}


def quantile(rows: list[Row], column: str, share: float) -> float:
    values = sorted(row[column] for row in rows if row["status"] == "ok")
    return float(values[int(share * len(values))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL.onnx")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        # The searches take their points' figures from the whole grid's journal.
        explore = partial(sweep, args.model, GRID, output=Path(work) / "grid.csv")
        whole = explore()
        fast = f"samples_per_second>={quantile(whole, 'samples_per_second', 0.75):.4g}"
        small = f"area_mm2<={quantile(whole, 'area_mm2', 0.25):.3g}"
        heads = ["Least", "Limit", "Points within 3%", "Searches within 3%", "Worst search"]
        print_row(heads, heading=True)
        for goal, limits in [
            ("area_mm2", [fast]),
            ("latency_ms", [small]),
            ("energy_uj", []),
            ("edp", []),
        ]:
            ask = partial(explore, minimize=goal, require=limits)
            values = [row[goal] for row in ask() if row["within_limits"]]
            searches = [ask(search=len(whole) // 10, seed=seed) for seed in range(args.seeds)]
            gaps = [found.best[goal] / min(values) - 1 for found in searches]
            near = sum(value <= 1.03 * min(values) for value in values)
            hits = f"{sum(gap <= 0.03 for gap in gaps)} of {args.seeds}"
            print_row([f"`{goal}`", "".join(limits), str(near), hits, f"{max(gaps):+.1%}"])


if __name__ == "__main__":
    main()
