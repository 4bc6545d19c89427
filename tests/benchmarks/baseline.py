"""ONNX Runtime's own quantizer, which the benchmarks compare with."""

import logging
from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime import quantization

logging.disable(logging.WARNING)
onnxruntime.set_default_logger_severity(3)


class Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds: list[dict[str, np.ndarray]]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def quantize_static(model: Path, out: Path, feeds: list[dict[str, np.ndarray]]) -> None:
    quantization.quantize_static(
        model, out, Reader(feeds), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
