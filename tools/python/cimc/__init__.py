"""Compiles ONNX models for compute-in-memory accelerators, and simulates them bit for bit.

program = cimc.compile("net.onnx", calibration_samples, target="sram-edge")
outputs = program.run(test_samples)
cycles = program.statistics["cycles"]
"""

from ._core import Error, InternalError, __version__
from .data import Data, Preprocessing
from .model import Model, QuantizedModel, compile, quantize, thread_limit
from .options import PlanOptions, RunOptions
from .program import Program, Statistics, TensorInfo, load
from .target import Target, targets

__all__ = [
    "Data",
    "Error",
    "InternalError",
    "Model",
    "PlanOptions",
    "Preprocessing",
    "Program",
    "QuantizedModel",
    "RunOptions",
    "Statistics",
    "Target",
    "TensorInfo",
    "__version__",
    "compile",
    "load",
    "quantize",
    "targets",
    "thread_limit",
]
