"""Valid models that libonnx's converter or ONNX Runtime gets wrong, refuses or crashes on."""

import itertools
import json

import numpy as np
import onnx
import pytest
from net import CHANNELS, LEAST_DECIBELS, PAD1, Net, host_ops
from onnx.reference import ReferenceEvaluator
from PIL import Image

MS = {"domain": "com.microsoft"}
HALF = np.float16
SPEC = "ONNX's own evaluator"
CASES = []


def case(opset=17, *, host=(), truth=None, options=()):
    """Where ONNX Runtime does not give the `truth`, it is SPEC or builds a plainer spelling."""

    def add(build):
        CASES.append(pytest.param(build, opset, set(host), truth, options, id=build.__name__))

    return add


def evaluate(model, inputs):
    runs = zip(*inputs.values(), strict=True)
    feeds = [{k: v[None] for k, v in zip(inputs, run, strict=True)} for run in runs]
    results = [ReferenceEvaluator(model).run(None, feed)[0] for feed in feeds]
    return {model.graph.output[0].name: np.concatenate(results)}


def checked_decibels(cimc, built, inputs):
    """The worst output by `cimc check`, which must have nothing to warn of."""
    done = cimc.attempt(
        "check", built.source, built.program, "--input", cimc.file(inputs), "--json"
    )
    assert done.returncode == 0, done.stderr
    assert "opset" not in done.stderr
    assert "not compiled from" not in done.stderr
    figures = json.loads(done.stdout)["output_snr_db"].values()
    return min(np.inf if figure is None else figure for figure in figures)


def half_stem(n):
    weights = n.const(n.weights(CHANNELS, CHANNELS, 1, 1), dtype=HALF)
    return n.op("Conv", n.input(CHANNELS, 6, 8, dtype=HALF), weights)


@case(10)
def resize_that_grows_and_shrinks(n):
    return n.op("Resize", n.stem(), n.const([1, 1, 1.5, 0.7]))


@case(10)
def resize_by_computed_scales(n):
    return n.op("Resize", n.stem(), n.op("Mul", n.const([1, 1, 0.3, 1]), n.const([1, 1, 2, 2.5])))


def in_branches(n, build):
    """An If on the data, with what `build` adds in both of its branches."""
    branches, first = {}, len(n.graph.node)
    for key in ("then_branch", "else_branch"):
        n.op("Identity", build(), out=key)
        result = onnx.helper.make_empty_tensor_value_info(key)
        branches[key] = onnx.helper.make_graph(list(n.graph.node[first:]), key, [], [result])
        del n.graph.node[first:]
    return n.op("If", n.input(name="c", dtype=bool), **branches, out="y")


@case(10, host=["If"])
def old_resize_in_a_branch(n):
    x = n.stem()
    return in_branches(n, lambda: n.op("Resize", x, n.const([1, 1, 2, 0.7])))


@case(10, host=["If"])
def old_half_clip_and_pad_in_a_branch(n):
    x, pads = half_stem(n), [0, 0, 1, 0, 0, 0, 0, 2]
    return in_branches(n, lambda: n.op("Pad", n.op("Clip", x, min=-1.0, max=2.0), pads=pads))


@case(8, host=["Scan"])
def scan_with_a_batch_axis(n):
    infos = [
        onnx.helper.make_tensor_value_info(name, 1, [4]) for name in ("sum", "row", "new", "y")
    ]
    nodes = [
        onnx.helper.make_node("Add", ["sum", "row"], ["new"]),
        onnx.helper.make_node("Neg", ["new"], ["y"]),
    ]
    body = onnx.helper.make_graph(nodes, "body", infos[:2], infos[2:])
    inputs = "", n.input(4, name="start", batch=2), n.input(5, 4, batch=2)
    return n.ops("Scan", 2, *inputs, body=body, num_scan_inputs=1, directions=[1])


def doubled(n, scales, **attrs):
    x = n.stem()
    return in_branches(n, lambda: n.op("Resize", n.op("Neg", x), "", n.const(scales), **attrs))


@case(19, host=["If"], truth=lambda n: doubled(n, [1, 1, 1, 2]))
def negative_axes_in_a_branch(n):
    return doubled(n, [2], axes=[-1])


@case(19, host=["If"], truth=SPEC)
def uneven_average_in_a_branch(n):
    x, attrs = n.stem(shift=2), {"pads": [2, 0, 0, 1], "count_include_pad": 1}
    return in_branches(n, lambda: n.op("AveragePool", x, kernel_shape=[3, 3], **attrs))


@case(11, host=["Hardmax", "Flatten", "Reshape"])
def hardmax_flattens(n):
    return n.op("Hardmax", n.input(3, 4, 5, batch="n"))


@case(9, host=["Hardmax", "Flatten", "Reshape"])
def hardmax_from_axis_2(n):
    return n.op("Hardmax", n.input(3, 4, 5), axis=2)


@case(19, truth=lambda n: n.op("Resize", n.stem(), "", n.const([1, 1, 2, 3])))
def resize_of_negative_axes(n):
    return n.op("Resize", n.stem(), "", n.const([2, 3]), axes=[-2, -1])


@case(
    19,
    host=["Resize"],
    truth=lambda n: n.op("Resize", n.stem(), "", n.const([1, 1, 2, 2]), mode="cubic"),
)
def cubic_resize_of_negative_axes(n):
    return n.op("Resize", n.stem(), "", n.const([2, 2]), axes=[-1, -2], mode="cubic")


@case()
def cast_like(n):
    x = n.input(CHANNELS, 6, 8)
    y = n.op("Conv", x, n.op("CastLike", n.const(n.weights(4, 4, 1, 1), dtype=np.float64), x))
    return n.op("Mul", y, n.op("CastLike", n.const(2, dtype=HALF), y))


def quantized_sigmoid(n, zeros):
    x = n.op("QuantizeLinear", n.input(8, span=(0, 4)), step := n.const(1 / 64))
    x = n.op("QLinearSigmoid", x, step, zeros[0], step := n.const(1 / 256), *zeros[1:], **MS)
    return n.op("DequantizeLinear", x, step)


@case(truth=lambda n: quantized_sigmoid(n, 2 * [n.const(0, dtype=np.uint8)]))
def no_zero_points(n):
    return quantized_sigmoid(n, [""])


def overhanging_average(n):
    attrs = {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}
    return n.op("AveragePool", n.stem(shift=2), pads=PAD1, **attrs)


def uneven_average(n):
    attrs = {"kernel_shape": [3, 3], "pads": [2, 0, 0, 1], "count_include_pad": 1}
    return n.op("AveragePool", n.stem(shift=2), **attrs)


def dilated_same_conv(n):
    return n.conv(n.stem(), (3, 3), dilations=[2, 3], auto_pad="SAME_UPPER")


def same_conv_with_a_large_stride(n):
    return n.conv(n.stem(12, 16), strides=[4, 4], auto_pad="SAME_UPPER")


def dilated_same_max_pool(n):
    attrs = {"kernel_shape": [3, 3], "dilations": [3, 3], "auto_pad": "SAME_UPPER"}
    return n.op("MaxPool", n.stem(), **attrs)


for old_or_new, where in itertools.product((11, 19), ([], ["--on-host", "*"])):
    kinds = ["Conv", "AveragePool", "MaxPool"] if where else []
    for window, plain in [
        (overhanging_average, SPEC),
        (uneven_average, SPEC),
        (dilated_same_conv, SPEC),
        (dilated_same_max_pool, SPEC),
        (same_conv_with_a_large_stride, lambda n: n.conv(n.stem(12, 16), strides=[4, 4])),
    ]:
        case(old_or_new, host=kinds, truth=plain, options=where)(window)


@case()
def low_pad_and_ceil_mode(n):
    x = n.op("Pad", n.stem(7, 9), n.ints([0] * 6 + [1, 1]), n.const(-np.inf))
    return n.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)


@case(18)
def low_pad_by_axes_before_a_transpose(n):
    x = n.op("Pad", n.input(6, 8, 4), n.ints([1, 0, 2, 1]), n.const(-np.inf), n.ints([1, -2]))
    return n.op("MaxPool", n.transpose(x, 0, 3, 1, 2), kernel_shape=[3, 3], strides=[1, 2])


@case(9)
def half_clip_and_pad(n):
    x = n.op("Pad", n.op("Clip", half_stem(n), min=-0.5), pads=[0, 0, 1, 1] * 2)
    return n.op("Clip", x, min=-1.0, max=0.5)


@case(10)
def half_low_pad(n):
    x = n.op("Pad", half_stem(n), pads=[0, 0, 1, 1] * 2, value=-np.inf)
    return n.op("MaxPool", x, kernel_shape=[3, 3])


@case()
def full_rank_output_shape(n):
    weights = n.const(n.weights(4, 3, 3, 3))
    return n.op("ConvTranspose", n.stem(), weights, strides=[2, 2], output_shape=[1, 3, 12, 16])


@case(24, truth=SPEC)
def swish(n):
    return n.op("Swish", n.stem(), alpha=2.0)


@case(18, host=["InstanceNormalization", "Reshape"], truth=SPEC)
def group_norm_by_group(n):
    return n.op("GroupNormalization", n.stem(), n.const([1, -2]), n.const([0.5, 1]), num_groups=2)


for any_opset in (8, 9, 13, 18):

    @case(any_opset, host=["ReduceMean", "Sub", "Mul", "Sqrt", "Add", "Div"])
    def mean_variance_norm(n):
        return n.op("MeanVarianceNormalization", n.stem())


@case(8)
def experimental_operators(n):
    x = n.op("ImageScaler", n.input(CHANNELS, 8, 8), scale=2.0, bias=[0.1, -0.5, 0, 0.3])
    x = n.op("Affine", n.conv(n.op("Crop", x, border=[1, 2, 0, 1])), alpha=0.5, beta=0.2)
    x = n.op("ParametricSoftplus", n.op("ScaledTanh", x, alpha=2.0, beta=0.7), alpha=1.5, beta=2.0)
    return n.op("ThresholdedRelu", x, alpha=-1.0)


for kind, parameters in [
    ("Elu", {"activation_alpha": 0.5}),
    ("Selu", {"activation_alpha": 1.0, "activation_gamma": 2.0}),
    ("Softsign", {}),
    ("ScaledTanh", {"activation_alpha": 2.0, "activation_beta": 0.5}),
]:

    @case()
    def fused_gemm(n, kind=kind, parameters=parameters):
        inputs = n.input(16), n.const(n.weights(8, 16).T), n.const(n.bias(8))
        return n.op("FusedGemm", *inputs, activation=kind, **parameters, **MS)


@case()
def fused_matmul(n):
    return n.op("FusedMatMul", n.input(3, 16), n.const(n.weights(8, 16)), alpha=0.5, transB=1, **MS)


@case(truth=lambda n: n.op("Add", n.stem(), n.const(np.arange(0, 2, 0.25)), out="y"))
def range_of_lists(n):
    return n.op("Add", n.stem(), n.op("Range", n.const(0), n.const([2]), n.const([0.25])), out="y")


@case()
def empty_cache(n):
    return n.conv(n.op("Concat", n.input(CHANNELS, 0, 8, name="past"), n.stem(), axis=2))


@pytest.mark.parametrize(("build", "opset", "host", "truth", "options"), CASES)
def test_spelling(cimc, build, opset, host, truth, options):
    net = Net(build.__name__)
    net.opset = opset
    model = net.model(build(net))
    built = cimc.compile(model, net.calibration, *options)
    assert {op.rpartition(".")[2] for op in host_ops(built)} <= host
    got = built.assert_exact(net.test)
    if callable(truth):
        twin = Net(build.__name__)
        model = twin.model(truth(twin))
    want = evaluate(model, net.test) if truth is SPEC else cimc.reference(model, net.test)
    assert cimc.decibels(want, got) >= LEAST_DECIBELS
    assert checked_decibels(cimc, built, net.test) >= LEAST_DECIBELS


def test_check_sees_a_wrong_conversion(cimc):
    """A program that only changed the opset's number stands for a faulty converter."""
    net = Net("hardmax")
    net.opset = 13
    new = net.model(net.op("Hardmax", net.input(3, 4, 5), axis=1))
    built = cimc.compile(new, net.calibration)
    new.opset_import[0].version = 11
    result = cimc.json("check", cimc.file(new), built.program, "--input", cimc.file(net.test))
    assert max(result["output_snr_db"].values()) < 0


@pytest.mark.parametrize("rows", [0, "n"])
def test_an_input_without_rows_needs_no_samples(cimc, rows):
    net = Net("empty")
    model = net.model(
        net.op("Concat", net.input(4, name="none", batch=rows), net.dense(net.input(8), 8), axis=0)
    )
    none = {"none": np.zeros((0, 4), np.float32)}
    built = cimc.compile(model, net.calibration | none)
    assert next(iter(built.run(net.test | none).values())).shape == (4, 4)


def saved_apart(cimc, model, names):
    """Moves the named initializers to a weight file. Gives the model's path and that file's."""
    path, data = cimc.path(".onnx"), cimc.path(".data")
    for tensor in model.graph.initializer:
        if tensor.name in names:
            onnx.external_data_helper.set_external_data(tensor, data.name)
    onnx.save(model, path)
    return path, data


def test_external_data_of_length_0_is_whole(cimc):
    net = Net("length")
    model = net.model(net.op("Resize", net.stem(), net.const([], "roi"), net.const([1, 1, 2, 2])))
    want = cimc.compile(model, net.calibration).run(net.test)
    path, _ = saved_apart(cimc, model, ["c0", "c1", "roi"])
    model = onnx.load(path, load_external_data=False)
    for entry in (e for tensor in model.graph.initializer for e in tensor.external_data):
        entry.value = "0" if entry.key == "length" else entry.value
    path.write_bytes(model.SerializeToString())
    assert cimc.decibels(want, cimc.compile(path, net.calibration).run(net.test)) == np.inf


@pytest.mark.parametrize(
    "build",
    [
        lambda n, x: n.op("Resize", x, "", n.const([1, 1, 2, 2], "lost")),
        lambda n, x: n.op("Resize", x, "", n.op("Abs", n.const([1, 1, 2, 2], "lost"))),
        lambda n, x: n.op("Gather", x, n.const([3, 1], "lost", np.int32), axis=2),
        lambda n, x: n.op("Tile", x, n.op("Cast", n.const([1, 1, 2, 2], "lost"), to=7)),
    ],
)
def test_timing_makes_up_no_value_that_decides_cycles(cimc, build):
    net = Net("lost")
    path, data = saved_apart(cimc, net.model(net.conv(build(net, net.stem()))), ["lost"])
    data.unlink()
    message = cimc.error("compile", path, "--timing-only", "-o", cimc.path(".cim"))
    assert "weight file that is missing" in message


def dequantized_conv(n, x):
    codes = n.const(n.rng.integers(-127, 128, (4, 3, 1, 1)), dtype=np.int8)
    return n.op("Conv", x, n.op("DequantizeLinear", codes, n.const(0.01)))


def test_a_picture_for_an_int8_input_is_its_levels_less_128(cimc):
    net = Net("signed")
    x = net.input(3, 8, 8, span=(-128, 128), dtype=np.int8)
    x = net.op("DequantizeLinear", x, net.const(1 / 255), net.const(-128, dtype=np.int8))
    built = cimc.compile(net.model(dequantized_conv(net, x)), net.calibration)
    codes = net.calibration["x"][:1]
    Image.fromarray(np.uint8(codes[0].astype(int) + 128).transpose(1, 2, 0)).save(
        png := cimc.path(".png")
    )
    assert cimc.decibels(built.run({"x": codes}), built.run(png)) == np.inf


@pytest.mark.parametrize("scale", [1, 1 / 255])
def test_a_quantized_model_with_a_uint8_input_needs_no_samples(cimc, scale):
    net = Net("unsigned")
    x = net.op(
        "DequantizeLinear", net.input(3, 8, 8, span=(0, 256), dtype=np.uint8), net.const(scale)
    )
    built = cimc.compile(net.model(dequantized_conv(net, x)))
    assert built.decibels(net.test) >= LEAST_DECIBELS


def test_features_whose_squares_overflow_are_quantized(cimc):
    net = Net("huge")
    model = net.model(
        net.conv(net.op("Relu", net.conv(net.stem(gain=1e12), gain=1e12)), gain=1e-12)
    )
    built = cimc.compile(model, net.calibration, "--strict")
    assert built.decibels(net.test) >= LEAST_DECIBELS


def test_a_function_outside_its_domain_gives_the_models_own_nan(cimc):
    net = Net("root")
    model, program = net.model(net.op("Sqrt", net.input(8))), cimc.path(".cim")
    data = cimc.file(net.calibration)
    done = cimc.attempt("compile", cimc.file(model), "--calib", data, "-o", program)
    assert "warning: t0: the float model gives NaN" in done.stderr
    cimc("run", program, "--input", data, "-o", out := cimc.path(".npz"))
    want = cimc.reference(model, net.calibration)["t0"]
    assert np.array_equal(cimc.load_arrays(out)["t0"], want, equal_nan=True)
