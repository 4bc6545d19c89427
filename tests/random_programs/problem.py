"""A model with its samples, a target and plans, and what must hold for them."""

import json
from dataclasses import dataclass

import numpy as np
import onnx
from capacity import could_be_too_large, least_matrices
from noise import all_tensors, noisy_output

import cimc
from cimc.zoo.reference import first_difference, run_onnx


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
    if detail := noisy_output(problem.model, runs, real, exact):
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


def _doubt_refusal(problem, quantized, plan):
    """Why the model should have fitted, or None if the refusal stands."""
    if plan.get("schedule", "auto") == plan.get("mapping", "auto") == "auto":
        plain = plan | {"schedule": "layerwise", "mapping": "im2col"}
        try:
            quantized.measure(problem.target, **plain)
            return "layerwise with im2col fits"
        except (cimc.Error, cimc.InternalError):
            pass
    shapes = {name: x.shape for name, x in all_tensors(problem.model, problem.runs())[0].items()}
    scatters = plan.get("mapping") == "block"
    if could_be_too_large(
        least_matrices(problem.model, shapes, scatters), problem.target, scatters
    ):
        return None
    return "the target has room to spare"
