"""Prints the tables of docs/schedules.md: mappings against VW-SDK, and schedules against the bound.

The figures are counts and cycles of the emitted programs, so they are the same on any machine.
"""

import statistics
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from command import print_row
from onnx import helper, numpy_helper

import cimc
from cimc.zoo.cache import default_folder, exported
from cimc.zoo.manifest import Network, read_manifest

ZOO = Path(__file__).resolve().parents[2] / "models/zoo.toml"

# The layers (size, kernel, inputs, outputs) and the totals of VW-SDK (Rhe et al., DATE 2022).
RESNET18 = [
    (112, 7, 3, 64),
    (56, 3, 64, 64),
    (28, 3, 128, 128),
    (14, 3, 256, 256),
    (7, 3, 512, 512),
]
VGG13 = [(224, 3, 3, 64), (224, 3, 64, 64), (112, 3, 64, 128), (112, 3, 128, 128)]
VGG13 += [(56, 3, 128, 256), (56, 3, 256, 256), (28, 3, 256, 512), (28, 3, 512, 512)]
VGG13 += [(14, 3, 512, 512)] * 2
PAPER = {"ResNet-18": (RESNET18, 4294), "VGG-13": (VGG13, 77102)}
ONE_ARRAY = {f"array.{key}": 512 for key in ("rows", "cols", "block_rows", "block_cols")}
ROOMY = {
    "sram.kib": 16384,
    "cores.local_kib": 8192,
    "cores.accumulators": 1 << 22,
    "cores.count": 1,
}
SETUPS = [("sram-edge", 1), ("sram-edge", 8), ("pcm-64", 1), ("flash-tiny", 1)]


def layer(size: int, kernel: int, inputs: int, outputs: int) -> cimc.QuantizedModel:
    weights = np.ones((outputs, inputs, kernel, kernel), np.float32)
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, inputs, size, size])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, outputs, None, None])
    conv = helper.make_node("Conv", ["x", "w"], ["y"])
    graph = helper.make_graph([conv], "layer", [x], [y], [numpy_helper.from_array(weights, "w")])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return cimc.quantize(model, timing_only=True)


def print_mappings() -> None:
    target = cimc.Target("sram-edge", ONE_ARRAY | ROOMY)
    kinds: Any = ["im2col", "block", "sdk", "auto"]
    print_row(["Layers of", "VW-SDK", *(f"`{kind}`" for kind in kinds), "Bound"], heading=True)
    for name, (shapes, published) in PAPER.items():
        models = [layer(*shape) for shape in shapes]
        totals = [published]
        for kind in kinds:
            results = [m.measure(target, mapping=kind, objective="activations") for m in models]
            totals.append(sum(result["activations"] for result in results))
        totals.append(sum(result["bounds"]["activations"] for result in results))
        print_row([name, *(f"{total:,}" for total in totals)])


def zoo_models() -> dict[str, cimc.QuantizedModel]:
    """Each network once, without the entries that only change its options."""
    models = {}
    for entry in read_manifest(ZOO).entries:
        source = entry.source
        if isinstance(source, Network):
            source = exported(replace(source, pretrained=None), default_folder())
        if not entry.plan:
            models[entry.name] = cimc.quantize(source.onnx, timing_only=True)
    return models


def over_bound(stats: Any) -> float:
    return float(stats["cycles"] / stats["bound_cycles"])


def model_error(stats: Any) -> float:
    return float(sum(group["estimated_cycles"] for group in stats["groups"]) / stats["cycles"] - 1)


def print_schedules(models: dict[str, cimc.QuantizedModel]) -> None:
    plans: dict[str, Any] = {
        "`layerwise`, `im2col`": {"schedule": "layerwise", "mapping": "im2col"},
        "`threshold`": {"schedule": "threshold"},
        "`auto`": {},
    }
    print_row(["Network", *plans, "Bound", "`auto` / bound", "Features / bound"], heading=True)
    for name, model in models.items():
        results = [model.measure(**plan) for plan in plans.values()]
        auto = results[-1]
        cycles = [*(result["cycles"] for result in results), auto["bound_cycles"]]
        features = auto["dram_bytes"]["features"] / auto["bounds"]["feature_bytes"]
        cells = f"{over_bound(auto):.2f}", f"{features:.2f}"
        print_row([name, *(f"{count:,}" for count in cycles), *cells])


def print_setups(models: dict[str, cimc.QuantizedModel]) -> None:
    headings = ["Target", "Batch", "Networks", "Cycles / bound", "At worst", "Estimate's error"]
    print_row(headings, heading=True)
    for target, batch in SETUPS:
        results = {}
        for name, model in models.items():
            try:
                results[name] = model.measure(target, batch=batch)
            except cimc.Error as error:
                if "does not fit" not in str(error):
                    raise
        ratios = {name: over_bound(stats) for name, stats in results.items()}
        worst = max(ratios, key=ratios.__getitem__)
        errors = [model_error(stats) for stats in results.values()]
        cells = [
            f"{statistics.geometric_mean(ratios.values()):.2f}",
            f"{ratios[worst]:.2f}, {worst}",
            f"{min(errors):+.0%} to {max(errors):+.0%}",
        ]
        print_row([f"`{target}`", str(batch), str(len(results)), *cells])


if __name__ == "__main__":
    print_mappings()
    networks = zoo_models()
    for print_table in (print_setups, print_schedules):
        print()
        print_table(networks)
