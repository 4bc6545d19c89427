"""Compares the `metis` target with the published chip, and rewrites docs/cost-errors.md's table.

    ./dev torch python tests/benchmarks/metis.py

The unknowns are chosen on ResNet-50 alone, and the choice is written to the target's file. The
first run exports the networks to the zoo's cache.
"""

import contextlib
import io
import itertools
import math
import re
import statistics
from pathlib import Path
from typing import Any

import numpy as np
from command import print_row

import cimc
from cimc.zoo.cache import default_folder, exported
from cimc.zoo.manifest import Network

ROOT = Path(__file__).resolve().parents[2]
PAGE, TARGET = ROOT / "docs/cost-errors.md", ROOT / "machine/target/targets/metis.toml"
BEGIN, END = "<!-- generated -->\n", "<!-- end -->"

# ResNet-50 in Hager et al., ISSCC 2024.
PAPER_FRAMES_PER_SECOND, PAPER_FRAMES_PER_JOULE = 2502, 354

# Frames a second at 224x224 in Axelera's Voyager SDK 1.6, on a PCIe card, measured at the host.
VENDOR = {
    "resnet18": 3904,
    "resnet34": 2282,
    "resnet50": 1946,
    "resnet101": 1049,
    "resnet152": 493,
    "wide_resnet50_2": 436,
    "resnext50_32x4d": 437,
    "mobilenet_v2": 3670,
    "squeezenet1_1": 7298,
    "densenet121": 281,
    "efficientnet_b0": 1429,
}
BATCHES, WRITE_CYCLES = (1, 2, 4), (4, 8, 16, 32)
WRITE_KEY = "array.write_cycles_per_row"


def network(name: str) -> cimc.QuantizedModel:
    source = Network("torchvision.models", name, {}, [1, 3, 224, 224], "torchscript", None)
    return cimc.quantize(exported(source, default_folder()).onnx, timing_only=True)


def factor(a: float, b: float) -> float:
    return math.exp(abs(math.log(a / b)))


def choose_unknowns() -> tuple[int, int, dict[str, Any]]:
    """The batch and the cycles of a write that come nearest to the paper, and their figures."""
    model = network("resnet50")
    tried = [
        (batch, cycles, model.measure(cimc.Target("metis", {WRITE_KEY: cycles}), batch=batch))
        for batch, cycles in itertools.product(BATCHES, WRITE_CYCLES)
    ]
    return min(tried, key=lambda t: factor(t[2]["samples_per_second"], PAPER_FRAMES_PER_SECOND))


def print_fit(batch: int, cycles: int, figures: dict[str, Any]) -> None:
    print(f"The choice is a batch of {batch}, and {cycles} cycles to write a row.\n")
    on_chip_uj = figures["energy_uj"] - figures["energy_breakdown_uj"]["dram"]
    print_row(["ResNet-50", "cimc", "Paper", "Ratio"], heading=True)
    for name, ours, theirs in [
        ("Frames/s (chosen to match)", figures["samples_per_second"], PAPER_FRAMES_PER_SECOND),
        ("Frames/s/W", batch * 1e6 / figures["energy_uj"], PAPER_FRAMES_PER_JOULE),
        ("Frames/s/W without the DRAM", batch * 1e6 / on_chip_uj, PAPER_FRAMES_PER_JOULE),
    ]:
        print_row([name, f"{ours:,.0f}", f"{theirs:,}", f"{ours / theirs:.2f}"])


def print_networks(target: cimc.Target, batch: int) -> None:
    print_row(["Frames/s", "cimc", "Vendor", "Ratio", "Limit"], heading=True)
    rates = {}
    for name, theirs in VENDOR.items():
        figures = network(name).measure(target, batch=batch)
        ours = rates[name] = figures["samples_per_second"]
        print_row([name, f"{ours:,.0f}", f"{theirs:,}", f"{ours / theirs:.2f}", figures["limit"]])
    pairs = [(rates[name], VENDOR[name]) for name in VENDOR if name != "resnet50"]
    errors = [factor(*pair) for pair in pairs]
    ranks = np.argsort(np.argsort(pairs, axis=0), axis=0)
    print(
        f"\nOver the {len(pairs)} other networks the median error is "
        f"{statistics.median(errors):.2f}x, the worst is {max(errors):.1f}x, and the rank "
        f"correlation is {np.corrcoef(ranks.T)[0, 1]:.2f}."
    )


def main() -> None:
    batch, cycles, figures = choose_unknowns()
    with contextlib.redirect_stdout(io.StringIO()) as tables:
        print_fit(batch, cycles, figures)
        print()
        print_networks(cimc.Target("metis", {WRITE_KEY: cycles}), batch)
    print(tables.getvalue())
    page = PAGE.read_text()
    before, after = page.partition(BEGIN)[0], page.partition(END)[2]
    PAGE.write_text(before + BEGIN + tables.getvalue() + END + after)
    TARGET.write_text(
        re.sub(r"(?<=write_cycles_per_row = )[\d ]+", f"{cycles:<4}", TARGET.read_text())
    )


if __name__ == "__main__":
    main()
