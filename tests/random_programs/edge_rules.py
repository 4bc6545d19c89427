"""Rules for numbers that plain 8-bit codes would lose: offsets, masks, wide ranges, integers."""

import numpy as np
from graphs import any_value, rule, small_map
from onnx import TensorProto
from rules import per_channel, project


def units(b, x):
    """A deviation for each channel, and a mean that is up to a thousand times that."""
    shape = b.one_of((), per_channel(x), per_channel(x))
    deviation = 10 ** b.numbers.uniform(-2, 3, shape)
    return deviation * 10 ** b.numbers.uniform(1, 3, shape) * b.one_of(1, 1, -1), deviation


@rule(2, any_value)
def offset_input(b, x):
    mean, deviation = units(b, x)
    raw = b.input(x.shape, lambda numbers, shape: numbers.uniform(-1, 1, shape) * deviation + mean)
    with b.exact():
        if x.is_map and b.chance(0.3):
            raw = b.op("MaxPool", raw, kernel_shape=[3, 3], pads=[1] * 4)
        centred = b.op("Sub", raw, b.constant(mean))
    return b.op("Add", x, b.op("Div", centred, b.constant(deviation)))


@rule(2, any_value)
def offset_output(b, x):
    mean, deviation = units(b, x)
    with b.exact():
        y = b.op("Add", b.op("Mul", x, b.constant(deviation)), b.constant(mean))
        if x.shape[0] > 1 and b.chance(0.3):
            y = b.op(
                "Slice",
                y,
                b.ints(1),
                b.ints(x.shape[0]),
                b.ints(1),
                to=(x.shape[0] - 1, *x.shape[1:]),
            )
    b.output(y)
    return []


@rule(2, lambda x: x.shape[0] > 1)
def mask(b, x):
    def hidden(numbers, shape):
        chosen = numbers.random(shape) < 0.4
        chosen[:, 0] = False  # A Softmax needs one score.
        return chosen

    value = b.one_of(-1e4, -1e9, np.finfo(np.float32).min, -np.inf)
    with b.exact():
        match b.one_of("constant", "input", "input", *["factor"] * int(np.isfinite(value))):
            case "constant":
                shape = (1, *b.one_of(x.shape, per_channel(x)))
                term = b.constant(np.where(hidden(b.numbers, shape), value, 0))
            case "input":
                term = b.input(x.shape, lambda *draw: np.where(hidden(*draw), value, 0))
            case _:
                term = b.op("Mul", b.input(x.shape, hidden), b.constant(value))
        y = b.op("Add", x, term)
    if b.chance(0.6):
        return b.op("Softmax", y, axis=1)
    b.output(y)
    return []


@rule(2, any_value)
def wide_input(b, x):
    raw = b.input(x.shape, lambda numbers, shape: np.exp(numbers.uniform(-6, 9, shape)))
    with b.exact():
        logarithm = b.op("Log", b.op("Add", raw, b.constant(b.one_of(1, 1e-6))))
    return b.op("Add", x, b.op("Mul", logarithm, b.constant(0.2)))


@rule(1)
def softmax_in_pieces(b, x):
    scores = b.op("Mul", b.op("Tanh", project(b, x, b.between(2, 8))), b.constant(5))
    axes = b.one_of((1,), (1,), (2, 3))
    kept = [1 if axis + 1 in axes else size for axis, size in enumerate(scores.shape)]
    with b.exact():
        powers = b.op("Exp", scores)
        total = b.op("ReduceSum", powers, b.ints(*axes), to=kept)
    return b.op("Div", powers, total)


@rule(1, small_map)
def whole_numbers(b, x):
    kind = b.one_of(np.int32, np.int64, np.float32)
    y = b.input(x.shape, lambda numbers, shape: numbers.integers(-99, 3000, shape), kind)
    with b.exact():
        y = b.op("Cast", y, to_type=TensorProto.FLOAT)
        for _ in range(b.between(1, 3)):
            match b.one_of("relu", "pool", "add", "resize"):
                case "relu":
                    y = b.op("Relu", y)
                case "pool":
                    y = b.op("MaxPool", y, kernel_shape=[3, 3], pads=[1] * 4)
                case "add":
                    y = b.op("Add", y, b.constant(b.between(1, 9)))
                case _:
                    shape = (*y.shape[:2], 2 * y.shape[2])
                    y = b.op("Resize", y, "", b.constant([1, 1, 1, 2]), to=shape)
        b.output(b.op("Cast", y, to_type=TensorProto.INT32), TensorProto.INT32)
    return []
