"""Compiled programs and their simulation."""

import json
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from .data import Arrays, Data, FilePath, to_native
from .options import RunOptions, native_run_options
from .target import Target


class Statistics(TypedDict):
    """The object that `--json` prints, of which these are the main keys."""

    batch: int
    cycles: int
    latency_ms: float
    samples_per_second: float
    host_ms: float
    energy_uj: float
    power_mw: float
    area_mm2: float
    energy_breakdown_uj: dict[str, float]
    area_breakdown_mm2: dict[str, float]
    utilisation: float
    limit: str
    activations: int
    code_bytes: int
    macs: dict[str, int]
    dram_bytes: dict[str, int]
    groups: list[dict[str, Any]]
    layers: list[dict[str, Any]]
    host_ops: list[dict[str, str]]


class TensorInfo(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # -1 where a dimension is known only when the model runs.


class Program:
    """A verified program, from `compile` or `load`. All methods are thread-safe."""

    def __init__(self, native: _core.CompiledModel) -> None:
        self._native = native

    @cached_property
    def statistics(self) -> Statistics:
        """Cycles, energy and traffic for one run. They do not depend on the inputs."""
        statistics: Statistics = json.loads(self._native.statistics())
        return statistics

    @property
    def target(self) -> Target:
        return Target._wrap(self._native.target())

    @property
    def inputs(self) -> list[TensorInfo]:
        return _tensor_infos(self._native.inputs())

    @property
    def outputs(self) -> list[TensorInfo]:
        return _tensor_infos(self._native.outputs())

    def run(self, inputs: Data, **options: Unpack[RunOptions]) -> Arrays:
        """Simulates the samples in parallel. Each output has them along its first axis."""
        results = self.run_each(inputs, **options)
        return {name: _join(name, results) for name in results[0]}

    def run_each(self, inputs: Data, **options: Unpack[RunOptions]) -> list[Arrays]:
        """As `run`, but with each sample's outputs apart, as their shapes may differ."""
        return self._native.run(to_native(inputs), native_run_options(options))

    def top1(
        self,
        inputs: Data,
        labels: FilePath | ArrayLike,
        *,
        score: str = "",
        **options: Unpack[RunOptions],
    ) -> float:
        """The share of samples whose highest score is that of their label. `score` names the
        output, where several fit the labels."""
        classes = labels if isinstance(labels, str | PathLike) else _classes(labels)
        native = native_run_options(options)
        native.scored_output = score
        return self._native.top1(to_native(inputs), classes, native)

    def summary(self, *, layers: bool = False) -> str:
        """The text that `cimc compile` prints, with a line for each layer on request."""
        return self._native.summary(layers)

    def save(self, path: FilePath) -> None:
        self._native.save(path)

    def write_report(self, path: FilePath) -> None:
        """Writes the HTML page of `cimc report`."""
        self._native.write_report(path)

    def write_trace(self, path: FilePath) -> None:
        """Writes a Chrome trace, which Perfetto opens."""
        self._native.write_trace(path)

    def __repr__(self) -> str:
        return f"<cimc.Program for {self.target.name}, {self.statistics['cycles']:,} cycles>"


def load(path: FilePath) -> Program:
    """Reads and verifies a .cim file."""
    return Program(_core.CompiledModel.load(path))


def _tensor_infos(tensors: list[tuple[str, str, list[int]]]) -> list[TensorInfo]:
    return [TensorInfo(name, np.dtype(kind), tuple(shape)) for name, kind, shape in tensors]


def _classes(labels: ArrayLike) -> list[int]:
    array = np.ravel(labels)
    if array.dtype.kind not in "iuf" or np.any(array % 1):
        raise _core.Error("labels: they are not whole numbers; give each sample's class index")
    return [int(label) for label in array]


def _join(name: str, results: list[Arrays]) -> Any:
    arrays = [np.atleast_1d(result[name]) for result in results]
    if len({array.shape[1:] for array in arrays}) > 1:
        raise _core.Error(f"output '{name}': its shape differs between samples; use run_each")
    return np.concatenate(arrays)
