"""Models that ONNX Runtime's own tools have quantized."""

import logging

import numpy as np
import onnx
import pytest
from net import PAD1, Net, host_ops
from onnxruntime import quantization as q


def float_model(n):
    x = n.op("Relu", n.conv(n.input(4, 8, 8), (3, 3), cout=8, pads=PAD1))
    x = n.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = n.op("LeakyRelu", n.conv(x, (3, 3), cin=8, cout=8, group=8, pads=PAD1), alpha=0.1)
    x = n.op("Add", x, y)
    gate = n.op("Sigmoid", n.conv(n.op("GlobalAveragePool", x), cin=8, cout=8))
    x = n.op("Concat", n.op("Mul", x, gate), y, axis=1)
    x = n.op("Flatten", n.op("AveragePool", x, kernel_shape=[3, 3]))  # Odd, so no mean is a tie.
    x = n.op("Gemm", x, n.const(n.weights(32, 64)), n.const(n.bias(32)), transB=1)
    return onnx.shape_inference.infer_shapes(n.model(n.dense(x, 32, 16)))


class Reader(q.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = iter(samples[:, None])

    def get_next(self):
        sample = next(self.samples, None)
        return None if sample is None else {"x": sample}


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR)


@pytest.mark.parametrize("form", [q.QuantFormat.QDQ, q.QuantFormat.QOperator], ids=str)
@pytest.mark.parametrize("codes", [q.QuantType.QUInt8, q.QuantType.QInt8], ids=str)
def test_a_quantized_model_keeps_its_scales_and_needs_no_samples(cimc, form, codes):
    n, path = Net("static"), cimc.path(".onnx")
    source = cimc.file(float_model(n))
    # Seven-bit weights, since ONNX Runtime's own products saturate on some processors.
    options = {"per_channel": True, "reduce_range": True, "activation_type": codes}
    q.quantize_static(source, path, Reader(n.calibration["x"]), quant_format=form, **options)
    built = cimc.compile(path)
    assert host_ops(built) == []
    assert built.decibels(n.test) >= 45  # Scales of our own would give about 30.

    def layer_noise(model):
        report = cimc.json("check", model, built.program, "--input", cimc.file(n.test))
        figures = [layer["snr_db"] or np.inf for layer in report["layers"] if "snr_db" in layer]
        assert len(figures) >= len(report["layers"]) - 2  # Copies for the Concat have no twins.
        return figures

    assert min(layer_noise(path)) > 40
    if form == q.QuantFormat.QDQ:
        assert all(20 < figure < 55 for figure in layer_noise(source))
    else:
        check = ["check", source, built.program, "--input", cimc.file(n.test)]
        done = cimc.attempt(*check)
        assert "expected if it was compiled from a quantized copy" in done.stderr
        assert "not ranked" in done.stdout and "%" not in done.stdout
        assert cimc.json(*check)["worst_layers"] == []


def test_check_runs_a_quantized_softmax_as_it_is_written(cimc):
    n, path = Net("softmax"), cimc.path(".onnx")
    x = n.op("Flatten", n.conv(n.input(4, 1, 1), cout=12, gain=20))
    source = cimc.file(n.model(n.op("Softmax", x)))
    q.quantize_static(source, path, Reader(n.calibration["x"]))
    built = cimc.compile(path)
    report = cimc.json("check", path, built.program, "--input", cimc.file(n.test))
    assert list(report["output_snr_db"].values()) == [None]  # Infinite.


def test_check_is_not_misled_by_saturating_products(cimc):
    n = Net("saturating")
    scale, unsigned, signed = (
        n.const(1 / 255),
        n.const(0, dtype=np.uint8),
        n.const(0, dtype=np.int8),
    )
    x = n.op("QuantizeLinear", n.input(16, 4, 4, span=(0.7, 1)), scale, unsigned)
    weights = n.const(np.full((4, 16, 1, 1), 127), dtype=np.int8), scale, signed
    y = n.op("QLinearConv", x, scale, unsigned, *weights, n.const(0.04), unsigned)
    built = cimc.compile(n.model(n.op("DequantizeLinear", y, n.const(0.04), unsigned)))
    report = cimc.json("check", built.source, built.program, "--input", cimc.file(n.test))
    assert list(report["output_snr_db"].values()) == [None]  # Infinite.


def test_a_dynamically_quantized_model_is_calibrated(cimc):
    n, path = Net("dynamic"), cimc.path(".onnx")
    q.quantize_dynamic(cimc.file(float_model(n)), path, weight_type=q.QuantType.QUInt8)
    assert "--calib" in cimc.error("compile", path, "-o", cimc.path(".cim"))
    built = cimc.compile(path, n.calibration)
    assert host_ops(built) == []
    assert built.decibels(n.test) >= 25


def test_a_model_with_only_its_weights_quantized_is_calibrated(cimc):
    n = Net("weights")
    codes = n.const(n.rng.integers(-127, 128, (4, 4, 3, 3)), dtype=np.int8)
    weights = n.op("DequantizeLinear", codes, n.const([0.001, 0.002, 0.003, 0.004]), axis=0)
    built = cimc.compile(n.model(n.op("Conv", n.input(4, 6, 8), weights)), n.calibration)
    assert built.decibels(n.test) >= 35


def test_pad_and_resize_on_codes(cimc):
    n = Net("codes")
    scale, zero = n.const(0.01), n.const(-9, dtype=np.int8)
    x = n.op("QuantizeLinear", n.input(4, 6, 8), scale, zero)
    x = n.op("Pad", x, n.ints([0, 1, 1, 0, 0, 0, 2, 1]), zero)
    x = n.op("Resize", x, "", n.const([1, 1, 2, 2]), mode="linear")
    built = cimc.compile(n.model(n.op("DequantizeLinear", x, scale, zero)))
    assert host_ops(built) == []
    assert built.decibels(n.test) >= 30  # ONNX Runtime truncates where we round.


def test_codes_that_are_read_with_another_scale(cimc):
    n = Net("reread")
    zero, other = n.const(3, dtype=np.int8), n.const(-20, dtype=np.int8)
    x = n.op("QuantizeLinear", n.input(4, 6, 8), n.const(0.01), zero)
    x = n.op("DequantizeLinear", n.op("MaxPool", x, kernel_shape=[2, 2]), n.const(0.5), other)
    assert cimc.compile(n.model(x)).decibels(n.test) == np.inf
