"""From an ONNX model to a program."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import TYPE_CHECKING, Union, Unpack

from . import _core, data
from .data import Data, FilePath, Preprocessing
from .options import PlanOptions, native_plan
from .program import Program, Statistics
from .target import Target, TargetLike

if TYPE_CHECKING:
    import onnx

Model = Union[FilePath, bytes, "onnx.ModelProto"]
Shapes = Mapping[str, Sequence[int]]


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
    preprocessing: Preprocessing | None = None,
    strict: bool = False,
    timing_only: bool = False,
) -> QuantizedModel:
    """Imports, calibrates and quantizes a model, none of which depends on the target.

    `calibration` is not needed for a model that is quantized already, nor with `timing_only`,
    which gives cycles and energy but no values. `shapes` fixes dynamic dimensions, which otherwise
    come from the samples. `preprocessing` applies to image files. With `strict`, an operator that
    would run on the host is an error.
    """
    native = _core.QuantizeOptions()
    native.shapes = dict(shapes or {})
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
