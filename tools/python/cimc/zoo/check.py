"""One model on its targets: compiled, simulated, and compared with the oracle."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from .._core import Error, InternalError
from ..data import Arrays
from ..model import QuantizedModel, quantize
from ..program import Program
from ..target import Target
from .cache import exported
from .manifest import Entry, ModelFiles, Network
from .reference import decibels, first_difference, read_samples, run_onnx

Figures = dict[str, float]


@dataclass
class Outcome:
    model: str
    target: str
    figures: Figures | None = None
    refusal: str | None = None  # Why the model does not fit.
    fault: str | None = None  # A wrong output or a crash, which no record can excuse.
    seconds: float = 0
    changes: dict[str, str] = field(default_factory=dict)  # From the record, by figure.
    regressions: list[str] = field(default_factory=list)

    @property
    def failure(self) -> str:
        return self.fault or "; ".join(self.regressions)


@dataclass
class _Answers:
    samples: list[Arrays]
    exact: list[Arrays]
    snr_db: float


class _Model:
    """Does once what the targets share."""

    def __init__(self, entry: Entry, cache: Path) -> None:
        self._entry, self._cache = entry, cache
        self._answers: _Answers | None = None

    @cached_property
    def files(self) -> ModelFiles:
        source = self._entry.source
        return exported(source, self._cache) if isinstance(source, Network) else source

    @cached_property
    def quantized(self) -> QuantizedModel:
        return quantize(
            self.files.onnx,
            self.files.calibration,
            shapes=self.files.shapes,
            constants=self.files.constants,
            on_host=self._entry.on_host,
        )

    def answers(self, program: Program) -> _Answers:
        if self._answers is None:
            samples = read_samples(self.files.inputs, program.inputs)
            filled = _fill_batch(samples, self._entry.plan.get("batch", 1))
            exact = run_onnx(self.quantized.export_onnx(), filled)
            if self.files.expected:
                with np.load(self.files.expected) as archive:
                    real = [dict(archive)]
            else:
                real = run_onnx(self.files.onnx, samples, self.files.constants)
            self._answers = _Answers(
                filled, exact, min(decibels(real, exact[: len(samples)]).values())
            )
        return self._answers

    def check(self, target: Target, outcome: Outcome) -> None:
        quantized = self.quantized
        try:
            program = quantized.compile(target, **self._entry.plan)
        except Error as error:
            outcome.refusal = str(error)
            return
        answers = self.answers(program)
        outputs = program.run_each(answers.samples, ideal=True)
        if difference := first_difference(answers.exact, outputs):
            outcome.fault = f"the simulator and the exported model disagree: {difference}"
        statistics = program.statistics
        outcome.figures = {
            "cycles": statistics["cycles"],
            "latency_ms": _rounded(statistics["latency_ms"]),
            "energy_uj": _rounded(statistics["energy_uj"]),
            "area_mm2": _rounded(statistics["area_mm2"]),
            "feature_bytes": statistics["dram_bytes"]["features"],
            "weight_bytes": statistics["dram_bytes"]["weights"],
            "code_bytes": statistics["code_bytes"],
            "host_ops": len(statistics["host_ops"]),
            "power_mw": _rounded(statistics["power_mw"]),
            "snr_db": round(answers.snr_db, 1),
        }


def _fill_batch(samples: list[Arrays], batch: int) -> list[Arrays]:
    """With shifted copies, so that a mix-up among the samples of a batch shows."""
    shifts = range(1, batch - len(samples) + 1)
    return samples + [{k: np.roll(v, shift) for k, v in samples[0].items()} for shift in shifts]


def _rounded(figure: float) -> float:
    return float(f"{figure:.6g}")


def check(entry: Entry, cache: Path) -> Iterator[Outcome]:
    model = _Model(entry, cache)
    for target in entry.targets:
        outcome, start = Outcome(entry.name, target.name), time.perf_counter()
        try:
            model.check(target, outcome)
        except (Error, InternalError) as error:
            outcome.fault = str(error)
        except Exception as error:  # Exporters and ONNX Runtime raise many kinds; the rest go on.
            outcome.fault = f"{type(error).__name__}: {error}"
        outcome.seconds = time.perf_counter() - start
        yield outcome
