"""Exporters spell one computation in many ways, and all must compile to the same cycles."""

import numpy as np
import pytest
from net import PAD1, Net, host_ops

C, H, W = 16, 12, 12


def conv(n, x, cin=C, cout=C, **attrs):
    return n.conv(x, (3, 3), cin=cin, cout=cout, **({"pads": PAD1} | attrs))


def hard_swish(n, x):
    gate = n.op("Clip", n.op("Add", x, n.const(3)), n.const(0), n.const(6))
    return n.op("Div", n.op("Mul", x, gate), n.const(6))


def gelu(n, x):
    erf = n.op("Erf", n.op("Div", x, n.const(np.sqrt(2))))
    return n.op("Mul", n.op("Mul", x, n.const(0.5)), n.op("Add", erf, n.const(1)))


def gelu_node(n, x):
    n.opset = 20
    return n.op("Gelu", x)


def pixel_shuffle(n, x):
    x = n.transpose(n.reshape(x, 1, 4, 2, 2, H, W), 0, 1, 4, 2, 5, 3)
    return n.reshape(x, 1, 4, 2 * H, 2 * W)


def channels_last(n, x, op):
    return n.transpose(op(n.transpose(x, 0, 2, 3, 1)), 0, 3, 1, 2)


def shuffle_by_reshape(n, x):
    return n.reshape(n.transpose(n.reshape(x, 1, 2, 8, H, W), 0, 2, 1, 3, 4), 1, C, H, W)


def gemm(n, x):
    return n.op("Gemm", x, n.const(n.weights(10, C * H * W)), n.const(n.bias(10)), transB=1)


SPELLINGS = {
    "hard swish": [
        lambda n, x: conv(n, n.op("HardSwish", x)),
        lambda n, x: conv(n, hard_swish(n, x)),
        lambda n, x: conv(n, n.op("Mul", x, n.op("HardSigmoid", x, alpha=1 / 6))),
    ],
    "gelu": [
        lambda n, x: conv(n, gelu_node(n, x)),
        lambda n, x: conv(n, gelu(n, x)),
        lambda n, x: conv(n, n.op("Gelu", x, domain="com.microsoft")),
    ],
    "relu": [
        lambda n, x: conv(n, n.op("Relu", x)),
        lambda n, x: conv(n, n.op("Max", x, n.const(0))),
        lambda n, x: conv(n, n.op("Dropout", n.op("Clip", x, n.const(0)))),
        lambda n, x: conv(n, channels_last(n, x, lambda t: n.op("Relu", t))),
    ],
    "padding": [
        lambda n, x: conv(n, x, pads=[0, 0, 1, 1], strides=[2, 2]),
        lambda n, x: conv(n, x, pads=None, auto_pad="SAME_UPPER", strides=[2, 2]),
        lambda n, x: conv(n, n.op("Pad", x, n.ints([0] * 6 + [1, 1])), pads=None, strides=[2, 2]),
        lambda n, x: conv(
            n,
            channels_last(n, x, lambda t: n.op("Pad", t, n.ints([0] * 5 + [1, 1, 0]))),
            pads=None,
            strides=[2, 2],
        ),
    ],
    "global pooling": [
        lambda n, x: n.op("GlobalAveragePool", x),
        lambda n, x: n.op("AveragePool", x, kernel_shape=[H, W]),
        lambda n, x: n.op("ReduceMean", x, axes=[2, 3], keepdims=0),
        lambda n, x: n.op("ReduceMean", n.transpose(x, 0, 2, 3, 1), axes=[1, 2]),
        lambda n, x: n.op("ReduceMean", n.reshape(x, 1, C, -1), axes=[2]),
    ],
    "pixel shuffle": [
        lambda n, x: conv(n, n.op("DepthToSpace", x, blocksize=2, mode="CRD"), cin=4),
        lambda n, x: conv(n, pixel_shuffle(n, x), cin=4),
    ],
    "channel shuffle": [
        lambda n, x: conv(n, x),
        lambda n, x: conv(n, shuffle_by_reshape(n, x)),
        lambda n, x: conv(n, n.op("Gather", x, n.ints(n.rng.permutation(C)), axis=1)),
        lambda n, x: conv(n, n.op("Concat", *n.ops("Split", 2, x, axis=1)[::-1], axis=1)),
    ],
    "classifier": [
        lambda n, x: n.conv(x, (H, W), cin=C, cout=10),
        lambda n, x: gemm(n, n.op("Flatten", x)),
        lambda n, x: n.dense(n.reshape(n.transpose(x, 0, 2, 3, 1), 1, -1), C * H * W, 10),
    ],
    "pointwise convolution": [
        lambda n, x: n.conv(x, cin=C, cout=C),
        lambda n, x: channels_last(n, x, lambda t: n.dense(t, C, C)),
    ],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_all_spellings_take_the_same_cycles(cimc, name):
    cycles = []
    for spell in SPELLINGS[name]:
        n = Net(name)
        model = n.model(spell(n, conv(n, n.input(C, H, W))))
        built = cimc.compile(model, None, "--timing-only")
        assert host_ops(built) == []
        cycles.append(built.stats["cycles"])
    assert cycles == [cycles[0]] * len(cycles)
