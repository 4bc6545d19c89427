from collections.abc import Iterator, Sequence
from enum import Enum
from os import PathLike
from typing import Any

from numpy.typing import NDArray

_Path = str | PathLike[str]
_Data = _Path | Iterator[dict[str, tuple[DType, tuple[int, ...], NDArray[Any]]]]

__version__: str

class Error(Exception): ...
class InternalError(RuntimeError): ...
class DType(Enum): ...  # type: ignore[misc]
class Schedule(Enum): ...  # type: ignore[misc]
class Mapping(Enum): ...  # type: ignore[misc]
class Objective(Enum): ...  # type: ignore[misc]

class PlanOptions:
    schedule: Schedule
    size_threshold: int
    weight_threshold: int
    mapping: Mapping
    objective: Objective
    batch: int
    steady: bool

class Preprocessing:
    resize: int
    crop: bool
    bgr: bool
    scale: float
    mean: Sequence[float]
    deviation: Sequence[float]

class QuantizeOptions:
    shapes: dict[str, Sequence[int]]
    preprocessing: Preprocessing
    constants: dict[str, list[float]]
    on_host: list[str]
    strict: bool
    timing_only: bool

class SimulatorOptions:
    ideal: bool
    seed: int
    age_seconds: float

class RunOptions:
    simulator: SimulatorOptions
    settings: list[str]
    scored_output: str

class Target:
    name: str
    def to_toml(self) -> str: ...
    def to_json(self) -> str: ...

class ArrayConstants:
    energy_exponent: float
    product_pj: float
    charge_cell_pj: float
    resistive_cell_pj: float
    area_exponent: float
    sram_cell_um2: float
    resistive_cell_um2: float
    product_um2: float
    analog_cell_um2: float
    dac_bit_um2: float
    sequencer_um2: float
    delay_exponent: float
    adder_ns: float
    settling_ns: float
    adc_bit_ns: float
    resistive_slowdown: float
    sequencer_ns: float

class CompiledModel:
    @staticmethod
    def load(path: _Path, /) -> CompiledModel: ...
    def save(self, path: _Path, /) -> None: ...
    def write_report(self, path: _Path, /) -> None: ...
    def write_trace(self, path: _Path, /) -> None: ...
    def run(self, inputs: _Data, options: RunOptions, /) -> list[dict[str, NDArray[Any]]]: ...
    def top1(self, inputs: _Data, labels: _Path | list[int], options: RunOptions, /) -> float: ...
    def target(self) -> Target: ...
    def inputs(self) -> list[tuple[str, str, list[int]]]: ...
    def outputs(self) -> list[tuple[str, str, list[int]]]: ...
    def statistics(self) -> str: ...
    def summary(self, with_layers: bool, /) -> str: ...

class QuantizedModel:
    def compile(self, target: Target, options: PlanOptions, /) -> CompiledModel: ...
    def measure(self, target: Target, options: PlanOptions, /) -> str: ...
    def export_onnx(self) -> bytes: ...

class ThreadLimit:
    def __init__(self, threads: int, /) -> None: ...

def weight_files(model: _Path, /) -> list[PathLike[str]]: ...
def array_figures(targets: list[Target], constants: ArrayConstants, /) -> list[list[float]]: ...
def builtin_targets() -> list[str]: ...
def load_target(name_or_file: _Path, settings: list[str], /) -> Target: ...
def parse_target(toml: str, where: str, settings: list[str], /) -> Target: ...
def quantize(
    model: _Path | bytes, name: str, calibration: _Data | None, options: QuantizeOptions, /
) -> QuantizedModel: ...
