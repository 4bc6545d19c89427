"""Builds small ONNX models with their samples. A model is seeded by its name."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

CALIB_SAMPLES = 16
TEST_SAMPLES = 4
TEST_SPAN = 0.8  # test samples are narrower, so that clipping does not blur a result
LEAST_DECIBELS = 25
CHANNELS = 4
PAD1 = [1, 1, 1, 1]


class Net:
    """A graph under construction, with the samples for its inputs."""

    def __init__(self, name: str) -> None:
        self.rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.graph = helper.make_graph([], name, [], [])
        self.samples: dict[str, NDArray[Any]] = {}
        self.functions: list[onnx.FunctionProto] = []
        self.opset = 17
        self.external_data = False

    def input(
        self,
        *dims: int,
        name: str = "x",
        span: tuple[float, float] = (-1, 1),
        batch: int | str = 1,
        dtype: DTypeLike = np.float32,
    ) -> str:
        """Add an input of shape [batch, *dims], sampled uniformly over span."""
        data = self.rng.uniform(*span, (CALIB_SAMPLES + TEST_SAMPLES, *dims))
        middle = np.mean(span)
        data[CALIB_SAMPLES:] = middle + TEST_SPAN * (data[CALIB_SAMPLES:] - middle)
        self.samples[name] = data.astype(dtype)
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        info = helper.make_tensor_value_info(name, kind, [batch, *dims])
        self.graph.input.append(info)
        return name

    def const(self, value: ArrayLike, name: str = "", dtype: DTypeLike = np.float32) -> str:
        """Add an initializer."""
        name = name or f"c{len(self.graph.initializer)}"
        tensor = numpy_helper.from_array(np.asarray(value, dtype), name)
        self.graph.initializer.append(tensor)
        return name

    def ints(self, value: ArrayLike, name: str = "") -> str:
        """Add an int64 initializer."""
        return self.const(value, name, np.int64)

    def weights(self, *shape: int) -> NDArray[np.float64]:
        """Draw weights that roughly keep the variance of their input."""
        return self.rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)

    def bias(self, *shape: int) -> NDArray[np.float64]:
        """Draw a bias that is small beside the signal."""
        return self.rng.uniform(-0.2, 0.2, shape)

    def op(self, kind: str, *inputs: str, out: str = "", **attrs: Any) -> str:
        """Add a node with one output."""
        index = len(self.graph.node)
        out = out or f"t{index}"
        node = helper.make_node(kind, inputs, [out], f"{kind}_{index}", **attrs)
        self.graph.node.append(node)
        return out

    def ops(self, kind: str, count: int, *inputs: str, **attrs: Any) -> list[str]:
        """Add a node with several outputs."""
        first = self.op(kind, *inputs, **attrs)
        self.graph.node[-1].output.extend(f"{first}.{i}" for i in range(1, count))
        return list(self.graph.node[-1].output)

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.ints(shape))

    def transpose(self, x: str, *perm: int) -> str:
        return self.op("Transpose", x, perm=perm)

    def slice(self, x: str, axis: int, start: int, end: int, step: int = 1) -> str:
        return self.op("Slice", x, *(self.ints([v]) for v in (start, end, axis, step)))

    def dense(self, x: str, cin: int, cout: int = CHANNELS) -> str:
        """Add a MatMul with random weights, and its bias."""
        x = self.op("MatMul", x, self.const(self.weights(cout, cin).T))
        return self.op("Add", x, self.const(self.bias(cout)))

    def conv(
        self,
        x: str,
        kernel: Sequence[int] = (1, 1),
        *,
        cin: int = CHANNELS,
        cout: int = CHANNELS,
        gain: float = 1,
        shift: float = 0,
        **attrs: Any,
    ) -> str:
        """Add a random Conv whose result is scaled by gain and moved by shift."""
        w = gain * self.weights(cout, cin // attrs.get("group", 1), *kernel)
        b = gain * self.bias(cout) + shift
        inputs = x, self.const(w), self.const(b)
        return self.op("Conv", *inputs, kernel_shape=kernel, **attrs)

    def stem(self, height: int = 6, width: int = 8, **attrs: Any) -> str:
        """Add the input and a Conv that keeps its size."""
        return self.conv(self.input(CHANNELS, height, width), **attrs)

    def batch_norm(self, x: str, **attrs: Any) -> str:
        """Add a BatchNormalization that is far from the identity."""
        scale = self.rng.uniform(0.4, 0.7, CHANNELS) * [3, -1, 1, -3]
        shift, mean = self.rng.uniform(-1, 1, (2, CHANNELS))
        variance = self.rng.uniform(0.5, 1.5, CHANNELS)
        params = [self.const(p) for p in (scale, shift, mean, variance)]
        return self.op("BatchNormalization", x, *params, **attrs)

    def model(self, outputs: str | Sequence[str]) -> onnx.ModelProto:
        """Finish the graph, using the oldest IR version that its opset allows."""
        for name in [outputs] if isinstance(outputs, str) else outputs:
            self.graph.output.add().name = name
        opsets = [helper.make_opsetid("", self.opset)]
        ir_version = helper.find_min_ir_version_for(opsets)
        domains = {node.domain for node in self.graph.node} - {""}
        opsets += [helper.make_opsetid(domain, 1) for domain in domains]
        model = helper.make_model(
            self.graph,
            ir_version=ir_version,
            opset_imports=opsets,
            functions=self.functions,
        )
        return model

    @property
    def calibration(self) -> dict[str, NDArray[Any]]:
        return {name: data[:CALIB_SAMPLES] for name, data in self.samples.items()}

    @property
    def test(self) -> dict[str, NDArray[Any]]:
        return {name: data[CALIB_SAMPLES:] for name, data in self.samples.items()}


def host_ops(built: Any) -> list[str]:
    return [op["op"] for op in built.stats["host_ops"]]


def layer_count(built: Any) -> int:
    return sum(len(group["layers"]) for group in built.stats["groups"])


def compile_case(cimc: Any, build: Callable[[Net], Any], *options: str) -> Any:
    """Compile what `build` makes, and check that it is exact and close to the float model."""
    net = Net(build.__name__)
    model = net.model(build(net))
    path = cimc.path(".onnx")
    onnx.save(model, path, save_as_external_data=net.external_data, size_threshold=0)
    built = cimc.compile(path, net.calibration, *options)
    assert built.decibels(net.test) >= LEAST_DECIBELS
    return built
