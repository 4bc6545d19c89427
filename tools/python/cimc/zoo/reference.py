"""ONNX Runtime, as the oracle."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike, NDArray

from .._core import Error
from ..data import Arrays
from ..model import Constants
from ..program import TensorInfo


def run_onnx(
    model: Path | bytes, samples: list[Arrays], constants: Constants | None = None
) -> list[Arrays]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # ONNX Runtime's rewrites change bits.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    names = [output.name for output in session.get_outputs()]
    fixed = {
        info.name: _filled(info, constants[info.name])
        for info in session.get_inputs()
        if constants and info.name in constants
    }
    return [dict(zip(names, session.run(None, sample | fixed), strict=True)) for sample in samples]


def _filled(info: Any, value: ArrayLike) -> NDArray[Any]:
    kind = info.type.removeprefix("tensor(").removesuffix(")")
    array = np.asarray(value, "float32" if kind == "float" else kind)
    shape = [size if isinstance(size, int) else 1 for size in info.shape]
    if array.size == 1 or array.size == math.prod(shape):
        return np.resize(array, shape)
    return array.reshape(-1) if len(shape) == 1 else array


def read_samples(path: Path, inputs: list[TensorInfo]) -> list[Arrays]:
    """Cuts an .npz into runs of the model."""
    try:
        with np.load(path) as archive:
            keys = archive.files if len(archive.files) == 1 else [info.name for info in inputs]
            columns = {
                info.name: archive[key].astype(info.dtype).reshape(-1, *info.shape)
                for info, key in zip(inputs, keys, strict=True)
            }
        rows = zip(*columns.values(), strict=True)
        samples = [dict(zip(columns, row, strict=True)) for row in rows]
        if not samples:
            raise ValueError("it has no samples")
        return samples
    except (KeyError, TypeError, ValueError) as error:
        wanted = ", ".join(f"'{info.name}' {list(info.shape)}" for info in inputs)
        raise Error(f"{path}: {error}; give an .npz with samples of {wanted}") from error


def first_difference(want: list[Arrays], got: list[Arrays]) -> str | None:
    """In words, or None where all values are equal."""
    if len(want) != len(got):
        return f"there are {len(got)} results for {len(want)} samples"
    for index, (expected, outputs) in enumerate(zip(want, got, strict=True)):
        for name, array in expected.items():
            where, other = f"output '{name}' of sample {index}", outputs.get(name)
            if other is None or (other.dtype, other.shape) != (array.dtype, array.shape):
                return f"{where} is missing, or is not {array.dtype}{list(array.shape)}"
            if not np.array_equal(array, other, equal_nan=True):
                return f"{where} differs in {np.sum(array != other)} of {array.size} elements"
    return None


def decibels(want: list[Arrays], got: list[Arrays]) -> dict[str, float]:
    """The signal-to-noise ratio of each output, within 200 dB of zero."""

    def ratio(name: str) -> float:
        signal, other = (np.concatenate([r[name].ravel() for r in runs]) for runs in (want, got))
        if signal.shape != other.shape:
            return -200
        power = np.square(signal, dtype=np.float64).sum()
        noise = np.square(np.subtract(signal, other, dtype=np.float64)).sum()
        if noise == 0:
            return 200
        return 10 * math.log10(min(power / noise, 1e20)) if power / noise > 1e-20 else -200

    return {name: ratio(name) for name in want[0]}
