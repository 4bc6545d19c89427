"""What each kind of graph becomes: how many layers, and which operators on the host."""

import os

import numpy as np
import pytest
from net import PAD1, compile_case, host_ops, layer_count
from onnx import TensorProto, helper

CASES = []


def case(layers, host=()):
    def register(build):
        CASES.append(pytest.param(build, layers, list(host), id=build.__name__))
        return build

    return register


def by_channel(n, low, high, channels=4):
    return n.const(n.rng.uniform(low, high, (channels, 1, 1)))


def shuffle(n, x, groups, channels, height=6, width=8):
    x = n.reshape(x, 1, groups, channels // groups, height, width)
    return n.reshape(n.transpose(x, 0, 2, 1, 3, 4), 1, channels, height, width)


# Fusion


@case(2)
def residual_block(n):
    x = n.stem()
    return n.op("Relu", n.op("Add", n.batch_norm(n.conv(x, (3, 3), pads=PAD1)), x))


@case(3)
def shortcut_computed_last(n):
    x = n.stem()
    return n.op("Relu", n.op("Sub", n.conv(x), n.conv(x)))


@case(2)
def batch_norm_after_residual(n):
    x = n.stem()
    return n.op("Relu", n.batch_norm(n.op("Sub", n.conv(x), x)))


@case(1)
def chain_of_unary_operators(n):
    x = n.op("Relu", n.stem(gain=2))
    x = n.op("Tanh", n.op("Sub", n.const(0.5), x))
    return n.op("Exp", n.op("Mul", x, n.op("Sigmoid", x)))


@case(1)
def affine_after_clip(n):
    x = n.op("Clip", n.stem(), n.const(-0.25), n.const(0.5))
    return n.op("Add", n.op("Mul", x, n.const(3)), n.const(1))


@case(1)
def prelu_by_channel(n):
    return n.op("PRelu", n.stem(), by_channel(n, -0.5, 0.9))


@case(1)
def where_as_an_activation(n):
    x = n.stem()
    return n.op("Where", n.op("Greater", x, n.const(0)), x, n.op("Mul", x, n.const(0.3)))


@case(2)
def function_whose_inner_tensor_is_an_output(n):
    x = n.op("Sigmoid", n.stem(gain=3))
    return [x, n.op("Sqrt", x)]


@case(1)
def long_chain_in_an_old_opset(n):
    """The converter adds tensors for each Clip, whose names must not clash between its pieces."""
    n.opset = 9
    x = n.stem()
    for i in range(600):
        x = n.op("Clip", x, min=-0.5 - i / 100, max=6.5 - i / 100)
    return x


# Broadcasting


@case(5)
def squeeze_and_excite_with_gemm(n):
    x = n.op("Relu", n.stem())
    gate = n.op("Relu", n.dense(n.op("ReduceMean", x, axes=[2, 3], keepdims=0), 4, 8))
    gate = n.reshape(n.op("Sigmoid", n.dense(gate, 8)), 1, 4, 1, 1)
    return n.op("Mul", x, n.op("Expand", gate, n.op("Shape", x)))


@case(4)
def rows_times_columns(n):
    x = n.stem(shift=1)
    return n.op("Mul", n.op("ReduceMean", x, axes=[2]), n.op("ReduceMax", x, axes=[3]))


@case(1)
def constant_map_minus_tensor(n):
    return n.op("Sub", n.const(n.rng.uniform(-1, 1, (6, 8))), n.stem())


@case(2)
def constant_over_tensor(n):
    return n.op("Div", by_channel(n, 1, 2), n.stem(shift=4))


@case(4)
def min_max_and_div(n):
    x = n.stem()
    low = n.op("Min", n.conv(x), by_channel(n, 0, 0.5))
    return n.op("Div", n.op("Max", low, x), n.input(1, 6, 8, name="d", span=(1, 2)))


@case(3)
def mean_of_three(n):
    x = n.stem()
    return n.op("Mean", n.conv(x), x, n.conv(x))


# Channels


@case(5)
def shufflenet_units(n):
    x = n.stem(cout=12)
    for _ in range(2):
        kept, changed = n.ops("Split", 2, x, axis=1)
        changed = n.op("Relu", n.conv(changed, cin=6, cout=6))
        x = shuffle(n, n.op("Concat", kept, changed, axis=1), 2, 12)
    x = n.conv(x, (3, 3), cin=12, cout=24, group=12, pads=PAD1)
    return n.conv(n.op("PRelu", x, by_channel(n, 0, 1, 24)), cin=24, cout=6, group=3)


@case(2)
def two_unlike_shuffles(n):
    return n.conv(shuffle(n, shuffle(n, n.stem(cout=12), 3, 12), 2, 12), cin=12)


@case(2)
def shuffled_residual(n):
    x = n.stem(cout=6)
    return n.op("Add", shuffle(n, n.conv(x, cin=6, cout=6), 2, 6), shuffle(n, x, 3, 6))


@case(1)
def gather_reverses_channels(n):
    return n.conv(n.op("Gather", n.input(4, 6, 8), n.ints([3, 2, -3, 0]), axis=1))


@case(2)
def padded_channels_as_residual(n):
    x = n.stem()
    return n.op("Add", n.conv(x, cout=8), n.op("Pad", x, n.ints([0, 1, 0, 0, 0, 3, 0, 0])))


@case(2)
def coordinates_joined_as_a_constant(n):
    grid = n.const(np.mgrid[-1:1:6j, -1:1:8j][None])
    return n.conv(n.op("Concat", n.stem(), grid, axis=1), cin=6)


# Pixels


@case(2)
def slices_and_pad_merge(n):
    x = n.slice(n.slice(n.stem(), 2, 1, 99, 2), 3, -2, -99, -3)
    return n.op("Pad", x, n.ints([0, 0, 2, 0, 0, 0, 1, 2]), mode="reflect")


@case(2)
def pad_before_average_pool(n):
    x = n.op("Pad", n.stem(shift=2), n.ints([0, 0, 1, 0, 0, 0, 2, 1]))
    return n.op("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 0, 0])


@case(2)
def pad_between_relu_and_max_pool(n):
    x = n.op("Pad", n.op("Relu", n.stem()), n.ints([0, 0, 1, 1, 0, 0, 1, 1]))
    return n.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2])


@case(2)
def pad_of_minus_infinity_before_max_pool(n):
    x = n.op("Pad", n.stem(shift=-3), n.ints([0, 0, 0, 0, 0, 0, 1, 1]), n.const(-np.inf))
    return n.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2])


@case(3)
def ceil_mode_window_that_runtimes_drop(n):
    attrs = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": PAD1, "ceil_mode": 1}
    return n.conv(n.op("MaxPool", n.stem(5, 5), **attrs))


@case(6)
def space_to_depth(n):
    return n.conv(n.op("SpaceToDepth", n.stem(), blocksize=2), cin=16)


@case(3)
def depth_to_space_then_activation(n):
    x = n.op("DepthToSpace", n.stem(cout=16), blocksize=2)
    return n.conv(n.op("Relu", n.batch_norm(x)), (3, 3))


@case(3)
def deconv_with_norm_and_relu(n):
    x = n.op("ConvTranspose", n.stem(), n.const(n.weights(4, 4, 4, 4)), strides=[2, 2], pads=PAD1)
    return n.op("Relu", n.batch_norm(x))


@case(3)
def deconv_dilated_with_output_shape(n):
    attrs = {"strides": [3, 2], "dilations": [2, 2], "output_shape": [17, 16]}
    return n.op("ConvTranspose", n.stem(), n.const(n.weights(4, 3, 3, 2)), **attrs)


@case(3)
def deconv_1d_same(n):
    w, b = n.const(n.weights(4, 4, 5)), n.const(n.bias(4))
    x = n.op("ConvTranspose", n.input(4, 9), w, b, strides=[2], auto_pad="SAME_UPPER")
    return n.conv(x, (3,))


@case(3)
def pyramid_step(n):
    x = n.stem()
    up = n.op("Resize", n.input(4, 3, 4, name="coarse"), "", n.const([1, 1, 2, 2]))
    return n.conv(n.op("Add", x, up))


@case(2)
def upsample_opset9_linear(n):
    n.opset = 9
    return n.op("Upsample", n.stem(), n.const([1, 1, 2, 3]), mode="linear")


@case(2)
def resize_opset10_shrinks(n):
    n.opset = 10
    return n.op("Resize", n.stem(10, 10), n.const([1, 1, 0.7, 0.6]))


@case(2)
def resize_channels_last(n):
    x = n.op("Resize", n.input(3, 4, 4), "", "", n.ints([1, 7, 6, 4]), mode="linear")
    return n.conv(n.transpose(x, 0, 3, 1, 2))


# Layouts and products


@case(2)
def channels_last_input_is_normalized(n):
    x = n.op("Sub", n.input(6, 8, 4), n.const(n.bias(4)))
    return n.conv(n.transpose(n.op("Mul", x, n.const([1, 2, 3, 4])), 0, 3, 1, 2), (3, 3))


@case(3)
def linear_layers_on_tokens(n):
    x = n.transpose(n.reshape(n.stem(), 1, 4, 48), 0, 2, 1)
    x = n.op("Add", n.dense(x, 4), x)
    return n.conv(n.reshape(n.transpose(x, 0, 2, 1), 1, 4, 6, 8), (3, 3))


@case(2)
def constant_on_the_left(n):
    return n.op("MatMul", n.const(n.weights(5, 4)), n.reshape(n.stem(), 1, 4, 48))


@case(1)
def gemm_with_everything(n):
    x, c = n.reshape(n.input(6, 3), 6, 3), n.reshape(n.input(3, 1, name="c"), 3, 1)
    return n.op("Gemm", x, n.const(n.weights(5, 6)), c, transA=1, transB=1, alpha=0.5, beta=-2.0)


@case(2)
def conv1d_spelled_as_conv2d(n):
    x = n.op("Unsqueeze", n.conv(n.input(4, 20), (3,)), n.ints([2]))
    return n.op("Squeeze", n.conv(x, (1, 3), strides=[1, 2]), n.ints([2]))


@case(5)
def fixed_batch(n):
    x = n.conv(n.input(4, 6, 8, batch=2), (3, 3))
    x = n.op("Mul", x, n.op("Sigmoid", n.op("GlobalMaxPool", x)))
    return n.dense(n.op("Flatten", n.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])), 24)


@case(2)
def branch_on_a_shape(n):
    x = n.op("GlobalAveragePool", n.stem(shift=1))
    width = n.op("Gather", n.op("Shape", x), n.ints(3))

    def branch(op, *more):
        output = helper.make_tensor_value_info("inner", TensorProto.FLOAT, None)
        return helper.make_graph([helper.make_node(op, [x, *more], ["inner"])], op, [], [output])

    branches = {"then_branch": branch("Squeeze", n.ints([3])), "else_branch": branch("Identity")}
    return n.op("If", n.op("Equal", width, n.ints(1)), **branches)


@case(2)
def operators_that_onnx_runtime_has_fused(n):
    w, b = n.const(n.weights(4, 4, 3, 3)), n.const(n.bias(4))
    fused = {"domain": "com.microsoft", "activation": "Clip", "activation_params": [-0.2, 0.5]}
    x = n.op("FusedConv", n.input(4, 4, 4), w, b, **fused)
    fused = {"domain": "com.microsoft", "activation": "LeakyRelu", "activation_alpha": 0.3}
    x = n.op("FusedGemm", n.op("Flatten", x), n.const(n.weights(16, 16)), **fused)
    return n.op("QuickGelu", x, domain="com.microsoft")


# The host


@case(2, ["Identity"])
def mixing_tokens_needs_another_layout(n):
    return n.dense(n.transpose(n.dense(n.input(80, 4), 4), 0, 2, 1), 80)


@case(2, ["ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul"])
def layer_norm_in_pieces_stays_in_float(n):
    x = n.dense(n.input(6, 8), 8, 16)
    x = n.op("Sub", x, n.op("ReduceMean", x, axes=[-1]))
    variance = n.op("ReduceMean", n.op("Pow", x, n.const(2)), axes=[-1])
    x = n.op("Div", x, n.op("Sqrt", n.op("Add", variance, n.const(1e-5))))
    return n.dense(n.op("Mul", x, n.const(n.rng.uniform(1, 2, 16))), 16)


@case(3, ["MatMul", "Softmax", "MatMul"])
def attention(n):
    x = n.input(6, 8)
    query, key = n.dense(x, 8, 8), n.transpose(n.dense(x, 8, 8), 0, 2, 1)
    return n.dense(n.op("MatMul", n.op("Softmax", n.op("MatMul", query, key)), x), 8)


@case(3, ["InstanceNormalization"])
def residual_around_a_host_step(n):
    x = n.stem()
    y = n.op("InstanceNormalization", n.conv(x), n.const(np.ones(4)), n.const(np.zeros(4)))
    return n.op("Add", n.conv(y), x)


@case(1, ["Split", "Add", "Mul", "Concat"])
def box_decoding_stays_in_float(n):
    x = n.op("Sigmoid", n.transpose(n.reshape(n.stem(gain=2), 1, 4, 48), 0, 2, 1))
    centres, scores = n.ops("Split", 2, x, axis=2)
    centres = n.op("Mul", n.op("Add", centres, n.const(n.rng.uniform(0, 80, (48, 2)))), n.const(8))
    return n.op("Concat", centres, scores, axis=2)


@case(1, ["Greater", "NonZero", "Cast", "ReduceSum"])
def shape_that_depends_on_the_data(n):
    x = n.input(4, 6, 8)
    places = n.op("Cast", n.op("NonZero", n.op("Greater", x, n.const(0))), to=TensorProto.FLOAT)
    return [n.conv(x), n.op("ReduceSum", places, n.ints([1]))]


@case(2, ["Loop"])
def loop_reads_from_outside(n):
    x = n.stem()
    info = helper.make_tensor_value_info
    ins = [info("i", TensorProto.INT64, []), info("go", TensorProto.BOOL, [])]
    outs = [info("again", TensorProto.BOOL, []), info("sum", TensorProto.FLOAT, [1, 4, 6, 8])]
    nodes = [
        helper.make_node("Identity", ["go"], ["again"]),
        helper.make_node("Add", ["acc", x], ["sum"]),
    ]
    body = helper.make_graph(
        nodes, "body", [*ins, info("acc", TensorProto.FLOAT, [1, 4, 6, 8])], outs
    )
    return n.conv(n.op("Loop", n.ints(3), "", "x", body=body))


@case(2, ["FusedMatMul"])
def operator_that_only_onnx_runtime_knows(n):
    x = n.dense(n.input(6, 4), 4)
    return n.dense(n.op("FusedMatMul", x, x, transB=1, domain="com.microsoft"), 6)


@case(1, ["Gather"])
def embedding(n):
    words = n.input(7, span=(0, 20), dtype=np.int64)
    return n.dense(n.op("Gather", n.const(n.weights(20, 8)), words), 8)


@case(1, ["Identity"])
def constant_output(n):
    return [n.stem(), n.op("Mul", n.const([[1, 2]]), n.const(3))]


@pytest.mark.parametrize(("build", "layers", "host"), CASES)
def test_lowering(cimc, build, layers, host):
    built = compile_case(cimc, build)
    assert (layer_count(built), host_ops(built)) == (layers, host)
    assert all(op["reason"] for op in built.stats["host_ops"])


def test_the_docs_list_the_operators(cimc, root):
    """With CIMC_UPDATE_DOCS=1 in the environment, this rewrites the table."""
    page, table = root / "docs/operators.md", cimc("ops", "--markdown")
    before, rest = page.read_text().split("<!-- generated -->\n")
    listed, after = rest.split("<!-- end -->")
    if "CIMC_UPDATE_DOCS" in os.environ:
        page.write_text(f"{before}<!-- generated -->\n{table}<!-- end -->{after}")
    else:
        assert listed == table


def test_outlier_channels_do_not_erase_the_others_on_their_way_through_the_host(cimc):
    def outliers(n):
        x = n.op("Mul", n.stem(48, 48), n.const(np.reshape([30, 1, 1, 1], (4, 1, 1))))
        x = n.op("InstanceNormalization", x, n.const(np.ones(4)), n.const(np.zeros(4)))
        return n.conv(x, (3, 3))

    assert host_ops(compile_case(cimc, outliers)) == ["InstanceNormalization"]
