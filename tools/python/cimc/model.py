"""From an ONNX model to a program."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import TYPE_CHECKING, Union, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _core, data
from .data import Data, FilePath, Preprocessing
from .options import PlanOptions, native_plan
from .program import Program, Statistics
from .target import Target, TargetLike

if TYPE_CHECKING:
    import onnx

Model = Union[FilePath, bytes, "onnx.ModelProto"]
Shapes = Mapping[str, Sequence[int]]
Constants = Mapping[str, ArrayLike]


class QuantizedModel:
    """A model from `quantize`, ready to compile for any target. All methods are thread-safe."""

    def __init__(self, native: _core.QuantizedModel) -> None:
        self._native = native

    def compile(self, target: TargetLike = "sram-edge", **plan: Unpack[PlanOptions]) -> Program:
        return Program(self._native.compile(Target(target)._native, native_plan(plan)))

    def measure(self, target: TargetLike = "sram-edge", **plan: Unpack[PlanOptions]) -> Statistics:
        """The statistics of `compile`, sooner: no weights are laid out and no sample is run."""
        text = self._native.measure(Target(target)._native, native_plan(plan))
        statistics: Statistics = json.loads(text)
        return statistics

    def export_onnx(self) -> bytes:
        """A serialized model on which ONNX Runtime, unoptimized, equals the simulator exactly."""
        return self._native.export_onnx()


def quantize(
    model: Model,
    calibration: Data | None = None,
    *,
    shapes: Shapes | None = None,
    constants: Constants | None = None,
    on_host: str | Sequence[str] = (),
    preprocessing: Preprocessing | None = None,
    strict: bool = False,
    timing_only: bool = False,
) -> QuantizedModel:
    """Imports, calibrates and quantizes a model, none of which depends on the target.

    `calibration` is not needed for a model that is quantized already, nor with `timing_only`,
    which gives cycles and energy but no values. `shapes` fixes dynamic dimensions, which otherwise
    come from the samples. `constants` turns inputs into constants. Nodes whose names match a glob
    of `on_host` run on the host; with `strict`, any other that would is an error. `preprocessing`
    applies to image files.
    """
    native = _core.QuantizeOptions()
    native.shapes = dict(shapes or {})
    native.constants = {name: _numbers(name, value) for name, value in (constants or {}).items()}
    native.on_host = [on_host] if isinstance(on_host, str) else list(on_host)
    native.strict, native.timing_only = strict, timing_only
    for key, value in (preprocessing or {}).items():
        setattr(native.preprocessing, key, value)
    samples = None if calibration is None else data.to_native(calibration)
    return QuantizedModel(_core.quantize(*source_of(model), samples, native))


def compile(
    model: Model,
    calibration: Data | None = None,
    *,
    target: TargetLike = "sram-edge",
    shapes: Shapes | None = None,
    constants: Constants | None = None,
    on_host: str | Sequence[str] = (),
    preprocessing: Preprocessing | None = None,
    strict: bool = False,
    timing_only: bool = False,
    **plan: Unpack[PlanOptions],
) -> Program:
    """`quantize`, then `QuantizedModel.compile`."""
    chip = Target(target)  # A wrong target or option should not wait for the calibration.
    native_plan(plan)
    quantized = quantize(
        model,
        calibration,
        shapes=shapes,
        constants=constants,
        on_host=on_host,
        preprocessing=preprocessing,
        strict=strict,
        timing_only=timing_only,
    )
    return quantized.compile(chip, **plan)


@contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    """Within this block, cimc's work in the whole process uses at most so many threads."""
    limit = _core.ThreadLimit(threads)
    try:
        yield
    finally:
        del limit


def _numbers(name: str, value: ArrayLike) -> list[float]:
    try:
        return [float(number) for number in np.asarray(value, np.float64).flat]
    except (TypeError, ValueError) as error:
        remedy = "give a number or an array of numbers"
        raise _core.Error(f"constant '{name}': it cannot be {value!r}; {remedy}") from error


def source_of(model: Model) -> tuple[FilePath | bytes, str]:
    """A path or serialized bytes, and the name that stands for the latter in messages."""
    if isinstance(model, str | PathLike | bytes):
        return model, "model"
    if not hasattr(model, "SerializeToString"):
        raise _core.Error(
            f"model: it is a {type(model).__name__}; give a path or an onnx.ModelProto,"
            " as from torch.onnx.export"
        )
    return model.SerializeToString(), model.graph.name or "model"
