"""A model with its samples, a target and plans, and what must hold for them."""

import json
from dataclasses import dataclass

import numpy as np
import onnx
from capacity import could_be_too_large, least_matrices
from onnx import helper

import cimc
from cimc.zoo.reference import decibels, first_difference, run_onnx

# An output is close to float if it reaches the first figure, or comes within the second of what
# plain 8-bit rounding after each node gives. Some random graphs amplify noise a great deal.
GOOD_DB = 20
MARGIN_DB = 15


@dataclass(frozen=True)
class Verdict:
    fault: str = ""  # The kind of failure, which shrinking keeps.
    detail: str = ""
    exact: int = 0  # Counts of plans.
    refused: int = 0
    uses_host: bool = False


@dataclass(frozen=True)
class Problem:
    model: onnx.ModelProto
    samples: dict
    target: cimc.Target
    plans: tuple[dict, ...]

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(self.model, folder / "model.onnx")
        np.savez_compressed(folder / "samples.npz", **self.samples)
        (folder / "target.toml").write_text(self.target.to_toml())
        (folder / "plans.json").write_text(json.dumps(self.plans) + "\n")

    @staticmethod
    def load(folder):
        with np.load(folder / "samples.npz") as archive:
            samples = dict(archive)
        plans = tuple(json.loads((folder / "plans.json").read_text()))
        model, target = onnx.load(folder / "model.onnx"), cimc.Target(folder / "target.toml")
        return Problem(model, samples, target, plans)

    def runs(self):
        count = len(next(iter(self.samples.values())))
        return [{name: x[i : i + 1] for name, x in self.samples.items()} for i in range(count)]


def judge(problem):
    runs = problem.runs()
    try:
        real = run_onnx(problem.model.SerializeToString(), runs)
    except Exception as error:
        return Verdict("invalid graph", str(error))
    try:
        quantized = cimc.quantize(problem.model, problem.samples)
        exported = quantized.export_onnx()
    except (cimc.Error, cimc.InternalError) as error:
        return Verdict("front end", str(error))
    try:
        exact = run_onnx(exported, runs)
    except Exception as error:
        return Verdict("invalid export", str(error))
    if detail := _noisy_output(problem, real, exact):
        return Verdict("far from float", detail)

    matches, refusals, uses_host = 0, 0, False
    for plan in problem.plans:
        try:
            program = quantized.compile(problem.target, **plan)
        except cimc.Error as error:
            if doubt := _doubt_refusal(problem, quantized, plan):
                return Verdict("needless refusal", f"{plan}: {error}\n{doubt}")
            refusals += 1
            continue
        except cimc.InternalError as error:
            return Verdict("compiler", f"{plan}: {error}")
        try:
            outputs = program.run_each(runs, ideal=True)
        except (cimc.Error, cimc.InternalError) as error:
            return Verdict("simulator", f"{plan}: {error}")
        if difference := first_difference(exact, outputs):
            return Verdict("wrong output", f"{plan}: {difference}")
        if not matches:  # Statistics take as long as the simulation.
            uses_host = bool(program.statistics["host_ops"])
        matches += 1
    return Verdict(exact=matches, refused=refusals, uses_host=uses_host)


def _noisy_output(problem, real, exact):
    ratios = decibels(real, exact)
    if min(ratios.values()) >= GOOD_DB:
        return None
    rounded = _rounded_everywhere(problem.model, problem.runs())
    plain = decibels(real, run_onnx(rounded, problem.runs()))
    for name, ratio in ratios.items():
        if not any(run[name].any() for run in real):
            # Terms that cancel, as in x - x, leave no signal: the noise is judged by their size.
            tensors = _all_tensors(problem.model, problem.runs())
            largest = max(np.abs(tensor).max() for run in tensors for tensor in run.values())
            if all(np.abs(run[name]).max() <= largest / 100 for run in exact):
                continue
        if ratio < min(GOOD_DB, plain[name] - MARGIN_DB):
            return f"'{name}' has {ratio:.1f} dB, where plain rounding gives {plain[name]:.1f}"
    return None


def _all_tensors(model, runs):
    """The values of the inputs and of all nodes' outputs, in each run."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    del probe.graph.output[:]
    for node in probe.graph.node:
        probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output)
    results = run_onnx(probe.SerializeToString(), runs)
    return [run | result for run, result in zip(runs, results, strict=True)]


def _rounded_everywhere(model, runs):
    """The model with each tensor rounded to 8 bits over its range, serialized."""
    tensors = _all_tensors(model, runs)
    rounded = onnx.ModelProto()
    rounded.CopyFrom(model)
    graph, nodes = rounded.graph, []

    def round_to_8_bits(name, source, result):
        low, high = min(0, *(t[name].min() for t in tensors)), max(t[name].max() for t in tensors)
        step, scaled, whole = f"{name}/step", f"{name}/scaled", f"{name}/whole"
        size = np.float32(max((max(high, 0) - low) / 255, 1e-20))
        graph.initializer.append(onnx.numpy_helper.from_array(size, step))
        nodes.append(helper.make_node("Div", [source, step], [scaled]))
        nodes.append(helper.make_node("Round", [scaled], [whole]))
        nodes.append(helper.make_node("Mul", [whole, step], [result]))

    for name in runs[0]:
        round_to_8_bits(name, name, f"{name}/rounded")
    for node in graph.node:
        names = list(node.output)
        node.input[:] = [f"{name}/rounded" if name in runs[0] else name for name in node.input]
        node.output[:] = [f"{name}/exact" for name in names]
        nodes.append(onnx.NodeProto.FromString(node.SerializeToString()))
        for name in names:
            round_to_8_bits(name, f"{name}/exact", name)
    graph.ClearField("node")
    graph.node.extend(nodes)
    return rounded.SerializeToString()


def _doubt_refusal(problem, quantized, plan):
    """Why the model should have fitted, or None if the refusal stands."""
    if plan.get("schedule", "auto") == plan.get("mapping", "auto") == "auto":
        plain = plan | {"schedule": "layerwise", "mapping": "im2col"}
        try:
            quantized.measure(problem.target, **plain)
            return "layerwise with im2col fits"
        except (cimc.Error, cimc.InternalError):
            pass
    shapes = {name: x.shape for name, x in _all_tensors(problem.model, problem.runs())[0].items()}
    scatters = plan.get("mapping") == "block"
    if could_be_too_large(
        least_matrices(problem.model, shapes, scatters), problem.target, scatters
    ):
        return None
    return "the target has room to spare"
