"""Small models, each with one feature that other importers or quantizers got wrong."""

import numpy as np
import pytest
from net import CHANNELS, PAD1, Net, compile_case, host_ops
from onnx import TensorProto, helper

CASES = []
ON_HOST = {"softmax_opset11": {"Softmax", "Reshape"}, "concat_boxes_scores": {"Concat", "Slice"}}


def case(build):
    CASES.append(build)
    return build


# Convolution geometry


@case
def same_upper_stride2(n: Net) -> str:
    """SAME_UPPER with stride 2 on an even size pads only the far edges."""
    return n.conv(n.stem(), (3, 3), strides=[2, 2], auto_pad="SAME_UPPER")


@case
def asymmetric_pads(n: Net) -> str:
    """Four different pads, with a kernel and strides that differ by axis."""
    return n.conv(n.stem(7, 10), (3, 5), pads=[0, 3, 2, 1], strides=[1, 2])


@case
def depthwise_dilated(n: Net) -> str:
    """A depthwise Conv with a different dilation on each axis."""
    x = n.stem(9, 11)
    return n.conv(x, (3, 3), group=CHANNELS, dilations=[2, 3], pads=[2, 3, 2, 3])


@case
def grouped_conv(n: Net) -> str:
    """A grouped Conv that is not depthwise: 2 groups, 6 channels to 10."""
    return n.conv(n.stem(cout=6), (3, 3), cin=6, cout=10, group=2, pads=PAD1)


@case
def conv1d_causal(n: Net) -> str:
    """A dilated Conv over one spatial axis, padded only on the left."""
    x = n.conv(n.input(CHANNELS, 24), (3,), dilations=[2], pads=[4, 0])
    return n.conv(n.op("Relu", x), (1,))


@case
def deconv_grouped(n: Net) -> str:
    """A grouped ConvTranspose with output_padding and unequal channel counts."""
    inputs = n.stem(4, 5), n.const(n.weights(4, 3, 3, 3)), n.const(n.bias(6))
    attrs = {"strides": [2, 2], "pads": PAD1, "output_padding": [1, 1]}
    return n.op("ConvTranspose", *inputs, group=2, **attrs)


# Pooling, padding and resizing


@case
def maxpool_ceil(n: Net) -> str:
    """MaxPool where ceil_mode adds a partial window on each axis."""
    return n.op("MaxPool", n.stem(), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)


@case
def maxpool_negative(n: Net) -> str:
    """Padded MaxPool over negative values, where the padding must never win."""
    return n.op("MaxPool", n.stem(shift=-3), kernel_shape=[3, 3], pads=PAD1)


@case
def pad_then_maxpool(n: Net) -> str:
    """A zero Pad before MaxPool over negative values, where the zeros must win."""
    x = n.op("Pad", n.stem(shift=-3), n.ints([0, 0, 1, 1, 0, 0, 1, 1]))
    return n.op("MaxPool", x, kernel_shape=[3, 3])


@case
def avgpool_exclude_pad(n: Net) -> str:
    """Padded AveragePool, which by default divides by the real pixels only."""
    return n.op("AveragePool", n.stem(4, 5, shift=2), kernel_shape=[3, 3], pads=PAD1)


@case
def avgpool_include_pad(n: Net) -> str:
    """AveragePool that counts its padding, all of it at the far edges."""
    attrs = {"kernel_shape": [3, 3], "pads": [0, 0, 2, 2], "count_include_pad": 1}
    return n.op("AveragePool", n.stem(4, 5, shift=2), **attrs)


@case
def pad_axes_no_value(n: Net) -> str:
    """Pad with an empty constant_value, and axes that are negative and reversed."""
    n.opset = 18
    pads, axes = n.ints([2, 0, 0, 2]), n.ints([-1, -2], "axes")
    return n.conv(n.op("Pad", n.stem(), pads, "", axes), (3, 3))


@case
def resize_align_corners(n: Net) -> str:
    """Bilinear Resize with align_corners, given sizes and empty roi and scales."""
    inputs = n.stem(4, 5), "", "", n.ints([1, CHANNELS, 8, 10])
    attrs = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    return n.conv(n.op("Resize", *inputs, **attrs))


@case
def resize_half_pixel(n: Net) -> str:
    """Bilinear Resize with the default half_pixel mode and a zero-length roi."""
    n.opset = 11
    inputs = n.stem(4, 5), n.const([]), n.const([1, 1, 2, 2])
    return n.conv(n.op("Resize", *inputs, mode="linear"))


@case
def depth_to_space_crd(n: Net) -> str:
    """DepthToSpace in the channel order of a pixel shuffle."""
    return n.op("DepthToSpace", n.stem(cout=12), blocksize=2, mode="CRD")


# Classifier heads and layouts


@case
def gemm_row_bias(n: Net) -> str:
    """Gemm whose bias has shape [1, N] instead of [N]."""
    x = n.op("Flatten", n.stem(2, 3))
    w, b = n.const(n.weights(10, 24).T), n.const(4 * n.bias(1, 10), "bias")
    return n.op("Gemm", x, w, b)


@case
def nhwc_flatten(n: Net) -> str:
    """A channels-last model: Transposes around a Conv, then Reshape and MatMul."""
    x = n.op("Transpose", n.input(4, 4, CHANNELS), perm=[0, 3, 1, 2])
    x = n.op("Transpose", n.conv(x, (3, 3), pads=PAD1), perm=[0, 2, 3, 1])
    x = n.op("Reshape", x, n.ints([0, -1]))
    x = n.op("MatMul", x, n.const(n.weights(16, 64).T))
    return n.op("Add", x, n.const(n.bias(16)))


@case
def dynamic_batch_reshape(n: Net) -> str:
    """A symbolic batch, flattened by a Shape/Gather/Unsqueeze/Concat chain."""
    x = n.conv(n.input(CHANNELS, 3, 4, batch="batch"))
    batch = n.op("Gather", n.op("Shape", x), n.ints(0))
    shape = n.op("Concat", n.op("Unsqueeze", batch, n.ints([0])), n.ints([-1]), axis=0)
    x = n.op("Reshape", x, shape)
    return n.op("Gemm", x, n.const(n.weights(16, 48)), n.const(n.bias(16)), transB=1)


@case
def reduce_mean_axes_input(n: Net) -> str:
    """Global pooling as a ReduceMean that takes its axes as an input."""
    n.opset = 18
    x = n.op("Relu", n.stem(cout=16))
    return n.op("ReduceMean", x, n.ints([-1, -2]), keepdims=0)


@case
def softmax_opset11(n: Net) -> str:
    """Before opset 13, Softmax runs over every axis from axis 1 onward."""
    n.opset = 11
    return n.op("Softmax", n.stem(2, 2, gain=1.5))


# Elementwise operators and graph structure


@case
def clip_max_only(n: Net) -> str:
    """Clip with an empty name for min."""
    return n.conv(n.op("Clip", n.stem(), "", n.const(0.25)))


@case
def hardsigmoid_gate(n: Net) -> str:
    """A per-channel gate from HardSigmoid with default alpha and beta."""
    x = n.stem()
    gate = n.conv(n.op("GlobalAveragePool", x), shift=-2)
    return n.op("Mul", n.op("HardSigmoid", gate), x)


@case
def broadcast_two_inputs(n: Net) -> str:
    """A second graph input with one channel masks all channels before a Conv."""
    x, mask = n.input(CHANNELS, 6, 8), n.input(1, 6, 8, name="mask", span=(0, 2))
    return n.conv(n.op("Mul", mask, x), (3, 3))


@case
def same_tensor_twice(n: Net) -> str:
    """Add and Concat that each read one tensor twice."""
    x = n.stem()
    x = n.op("Add", x, x)
    return n.conv(n.op("Concat", x, x, axis=1), cin=2 * CHANNELS)


@case
def intermediate_output(n: Net) -> list[str]:
    """A Conv result is a graph output and also feeds a Relu that must not fuse."""
    x = n.stem()
    return [n.conv(n.op("Relu", x)), x]


@case
def batchnorm_unfoldable(n: Net) -> str:
    """BatchNormalization between a Relu and a padded Conv folds into neither."""
    x = n.batch_norm(n.op("Relu", n.stem(4, 5)), epsilon=1e-3)
    return n.conv(x, (3, 3), pads=PAD1)


# Quantization ranges


@case
def shared_bias(n: Net) -> list[str]:
    """Two Convs share a bias, though their input scales are eight times apart."""
    w, b = n.const(n.weights(4, 4, 1, 1)), n.const([1, -1, 2, -2], "bias")
    x = n.stem()
    return [n.op("Conv", t, w, b) for t in (x, n.conv(x, gain=8))]


@case
def zero_weight_channel(n: Net) -> str:
    """Two output channels have all-zero weights; one of them keeps a bias."""
    w = n.weights(4, 4, 3, 3)
    w[1:3] = 0
    return n.op("Conv", n.stem(), n.const(w), n.const([0.1, 0.75, 0, -0.1], "bias"))


@case
def bias_overflow(n: Net) -> str:
    """Near-zero weight channels push a per-channel quantized bias past int32."""
    w = n.weights(4, 4, 3, 3)
    w[1:3] *= 1e-8
    return n.op("Conv", n.stem(), n.const(w), n.const([0.1, 1, -1, -0.1], "bias"))


@case
def concat_rescale(n: Net) -> str:
    """Concat inputs differ in scale and zero point, so bytes cannot be copied."""
    x = n.stem()
    parts = n.op("Relu", n.conv(x)), n.conv(x, gain=4)
    return n.conv(n.op("Concat", *parts, axis=1), cin=2 * CHANNELS)


@case
def concat_boxes_scores(n: Net) -> list[str]:
    """Hard: one int8 scale for pixel boxes and 0..1 scores erases the scores."""
    x = n.stem()
    boxes, scores = n.conv(x, gain=100, shift=320), n.op("Sigmoid", n.conv(x))
    head = n.op("Concat", boxes, scores, axis=1)
    # The scores are an output of their own, or the boxes would hide their loss.
    return [head, n.op("Slice", head, n.ints([4]), n.ints([8]), n.ints([1]))]


@case
def pad_zero_point(n: Net) -> str:
    """Conv padding must be the input's zero point, here the lowest code."""
    return n.conv(n.input(CHANNELS, 4, 5, span=(0, 1)), (3, 3), pads=PAD1)


# File format


@case
def uint8_input(n: Net) -> str:
    """A uint8 image is cast and normalized inside the model."""
    x = n.input(3, 6, 8, span=(0, 256), dtype=np.uint8)
    x = n.op("Cast", x, to=TensorProto.FLOAT)
    x = n.op("Sub", x, n.const(np.reshape([124, 116, 104], (1, 3, 1, 1))))
    return n.conv(n.op("Div", x, n.const(58)), (3, 3), cin=3, pads=PAD1)


@case
def constant_node_weights(n: Net) -> str:
    """Weights and bias come from Constant nodes, the weights through Identity."""
    tensor = helper.make_tensor(
        "", TensorProto.FLOAT, [4, 4, 3, 3], n.weights(4, 36).ravel().tolist()
    )
    w = n.op("Identity", n.op("Constant", value=tensor))
    b = n.op("Constant", value_floats=[0.5, -0.5, 1.0, -1.0])
    return n.op("Conv", n.stem(), w, b)


@case
def external_data(n: Net) -> str:
    """All weights lie at offsets in one file beside the model."""
    n.external_data = True
    return n.conv(n.op("Relu", n.stem()), (3, 3))


@case
def local_function(n: Net) -> str:
    """A model-local function is called twice, with different attribute values."""
    leaky = helper.make_node("LeakyRelu", ["t0"], ["y"])
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type="FLOAT")
    body = [helper.make_node("Conv", ["x", "w"], ["t0"]), leaky]
    opsets = [helper.make_opsetid("", n.opset)]
    n.functions.append(
        helper.make_function("local", "Block", ["x", "w"], ["y"], body, opsets, ["slope"])
    )
    x = n.input(CHANNELS, 8, 9)
    for slope in (0.1, 0.6):
        w = n.const(n.weights(4, 4, 3, 3))
        x = n.op("Block", x, w, domain="local", slope=slope)
    return x


@case
def odd_names(n: Net) -> str:
    """Nodes have no names; tensor names are non-ASCII or collide once sanitized."""
    x = n.input(CHANNELS, 6, 8, name="入力/image:0")
    a, b = n.conv(x, out="block.1"), n.conv(x, out="block_1")
    y = n.conv(n.op("Sub", a, b, out="17"), out='größe "out", 0')
    for node in n.graph.node:
        node.name = ""
    return y


@case
def opset7_initializer_inputs(n: Net) -> str:
    """IR 3: weights listed as inputs first, a bare Conv, Clip bounds as attributes."""
    n.opset = 7
    w = n.const(n.weights(4, 4, 3, 2))
    n.graph.input.append(helper.make_tensor_value_info(w, TensorProto.FLOAT, [4, 4, 3, 2]))
    x = n.op("Conv", n.input(CHANNELS, 6, 8), w)
    return n.op("Clip", x, min=0.0, max=0.5)


@case
def opset25(n: Net) -> str:
    """A plain network at the newest opset and IR that onnxruntime 1.24 loads."""
    n.opset = 25
    x = n.op("HardSwish", n.conv(n.stem(), (3, 3), gain=3))
    return n.op("Flatten", n.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]))


@pytest.mark.parametrize("build", CASES)
def test_is_exact_and_close_to_float(cimc, build):
    built = compile_case(cimc, build)
    assert set(host_ops(built)) == ON_HOST.get(build.__name__, set())
