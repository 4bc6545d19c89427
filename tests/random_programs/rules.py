"""One rule for each operator that the accelerator runs, with its attributes and other spellings."""

import math
import random

import numpy as np
from graphs import MAX_ELEMENTS, RULES, Recipe, any_value, rule, small_map


def random_recipe(seed):
    draw = random.Random(f"graph {seed}")
    side = draw.choice((6, 14, 14, 40))
    shape = (draw.choice((1, 3, draw.randint(1, 24))), draw.randint(1, side), draw.randint(1, side))
    if draw.random() < 0.05:  # Long enough for the widest dilation to reach real pixels.
        shape = (draw.randint(1, 4), *draw.sample([draw.randint(41, 100), draw.randint(1, 45)], 2))
    weights = [weight for _, weight, _ in RULES.values()]
    names = draw.choices(list(RULES), weights, k=draw.randint(1, 12))
    steps = tuple((name, draw.getrandbits(32)) for name in names)
    return Recipe(shape, steps, draw.choice((13, 17, 17, 20)))


def divisors(number):
    return [d for d in range(1, number + 1) if number % d == 0]


def per_channel(x):
    return (x.shape[0],) + (1,) * (len(x.shape) - 1)


def window(b, sizes, dilated, ceil=False):
    """Attributes of a sliding window, and the sizes of its output."""
    axes = []
    while len(axes) < len(sizes):
        size, kernel = sizes[len(axes)], b.one_of(1, 2, 3, 3, 3, 4, 5, 7)
        stride, dilation = b.one_of(1, 1, 1, 2, 2, 3), b.one_of(1, 1, 1, 2, 3) if dilated else 1
        span = (kernel - 1) * dilation + 1
        before, after = (b.one_of(0, kernel // 2, b.between(0, kernel - 1)) for _ in range(2))
        room = size + before + after - span
        out = (-(-room // stride) if ceil else room // stride) + 1
        # Runtimes disagree about a window that holds nothing but padding.
        if room >= 0 and (out - 1) * stride < size + before and dilation <= size:
            axes.append((kernel, stride, dilation, before, after, out))
    kernel, strides, dilations, before, after, out = zip(*axes, strict=True)
    attributes = {"kernel_shape": kernel, "strides": strides, "pads": before + after}
    return attributes | ({"dilations": dilations} if dilated else {}), out


def convolve(b, x, outputs, groups, attributes, sizes):
    shape = (outputs, x.shape[0] // groups, *attributes["kernel_shape"])
    weights = b.weights(shape, math.prod(shape[1:]))
    bias = [b.uniform(-0.5, 0.5, outputs)] if b.chance(0.8) else []
    return b.op("Conv", x, weights, *bias, group=groups, to=(outputs, *sizes), **attributes)


def project(b, x, outputs):
    """A Conv that keeps the size of the map."""
    kernel = b.one_of(1, 3)
    attributes = {"kernel_shape": (kernel, kernel), "pads": [kernel // 2] * 4}
    return convolve(b, x, outputs, 1, attributes, x.shape[1:])


@rule(20)
def conv(b, x):
    channels = x.shape[0]
    groups = b.one_of(1, 1, 1, channels, b.one_of(*divisors(channels)))
    attributes, sizes = window(b, x.shape[1:], dilated=True)
    if attributes["dilations"] == (1, 1) and b.chance(0.15):
        del attributes["pads"]
        attributes["auto_pad"] = b.one_of("SAME_UPPER", "SAME_LOWER")
        sizes = [-(-n // step) for n, step in zip(x.shape[1:], attributes["strides"], strict=True)]
    wanted = min(b.channels(), MAX_ELEMENTS // math.prod(sizes))
    return convolve(b, x, groups * max(1, wanted // groups), groups, attributes, sizes)


@rule(3)
def dilated_conv(b, x):
    """As in DeepLab and WaveNet: the holes may be wider than the map."""
    kernel = [b.one_of(1, 2, 3, 3) for _ in range(2)]
    dilations = b.one_of([b.between(4, 40)] * 2, [b.one_of(1, 4, 12, 36, 40) for _ in range(2)])
    spans = [(k - 1) * d for k, d in zip(kernel, dilations, strict=True)]
    before = [b.one_of(span // 2, span // 2, span) for span in spans]
    pads = before + [span - pad for span, pad in zip(spans, before, strict=True)]
    stride = b.one_of(1, 1, 1, 2)
    sizes = [-(-size // stride) for size in x.shape[1:]]
    groups = b.one_of(1, 1, x.shape[0])
    outputs = groups * max(1, min(b.channels(), MAX_ELEMENTS // math.prod(sizes)) // groups)
    attributes = {
        "kernel_shape": kernel,
        "dilations": dilations,
        "pads": pads,
        "strides": [stride] * 2,
    }
    return convolve(b, x, outputs, groups, attributes, sizes)


@rule(1)
def conv_1d(b, x):
    line = b.reshape(x, x.shape[0], x.shape[1] * x.shape[2])
    y = convolve(b, line, b.between(1, 12), 1, *window(b, line.shape[1:], dilated=True))
    return b.reshape(y, y.shape[0], 1, y.shape[1])


@rule(3, small_map)
def conv_transpose(b, x):
    groups = b.one_of(1, 1, b.one_of(*divisors(x.shape[0])))
    outputs = groups * b.between(1, max(1, 8 // groups))
    axes = []
    while len(axes) < 2:
        kernel, stride, dilation = b.between(1, 4), b.one_of(1, 2, 2, 3), b.one_of(1, 1, 1, 2)
        before, after, extra = (b.between(0, n - 1) for n in (kernel, kernel, stride))
        full = (x.shape[1 + len(axes)] - 1) * stride + (kernel - 1) * dilation + 1
        if (out := full + extra - before - after) > 0:
            axes.append((kernel, stride, dilation, before, after, extra, out))
    kernel, strides, dilations, before, after, extra, out = zip(*axes, strict=True)
    weights = b.weights((x.shape[0], outputs // groups, *kernel), x.shape[0] // groups)
    return b.op(
        "ConvTranspose", x, weights, b.uniform(-0.5, 0.5, outputs), to=(outputs, *out),
        group=groups, strides=strides, dilations=dilations, pads=before + after,
        output_padding=extra,
    )  # fmt: skip


@rule(3, lambda x: math.prod(x.shape) <= 1000)
def dense(b, x):
    inputs, outputs = math.prod(x.shape), b.channels()
    flat = b.op("Flatten", x, to=[inputs]) if b.chance(0.5) else b.reshape(x, inputs)
    if b.chance(0.3):
        return b.op("MatMul", flat, b.weights((inputs, outputs), inputs), to=[outputs])
    transposed = b.chance(0.5)
    weights = b.weights((outputs, inputs) if transposed else (inputs, outputs), inputs)
    attributes = {"transB": transposed, "alpha": b.one_of(1.0, 0.5), "beta": b.one_of(1.0, 2.0)}
    return b.op("Gemm", flat, weights, b.uniform(-0.5, 0.5, outputs), to=[outputs], **attributes)


@rule(1)
def channels_last_matmul(b, x):
    channels, rows, cols = x.shape
    outputs = b.between(1, 16)
    weights = b.weights((channels, outputs), channels)
    y = b.op("MatMul", b.transpose(x, 2, 3, 1), weights, to=(rows, cols, outputs))
    return b.transpose(y, 3, 1, 2)


@rule(3, any_value)
def batch_norm(b, x):
    count = x.shape[0]
    scale = b.constant(b.numbers.uniform(0.5, 1.5, count) * b.numbers.choice([-1, 1, 1], count))
    shift, mean = (b.uniform(-0.5, 0.5, count) for _ in range(2))
    return b.op("BatchNormalization", x, scale, shift, mean, b.uniform(0.5, 1.5, count))


@rule(8, any_value)
def clamp(b, x):
    if b.chance(0.7):
        return b.op("Relu", x)
    return b.op("Clip", x, b.one_of("", b.uniform(-1, 0)), b.uniform(0.3, 3))


@rule(6, any_value)
def function(b, x):
    plain = ["Sigmoid", "Tanh", "HardSigmoid", "Elu", "Softplus", "Abs", "Neg", "Erf"]
    plain += ["HardSwish"] * (b.opset >= 14) + ["Gelu"] * (b.opset >= 20)
    match b.one_of("plain", "plain", "plain", "leaky", "prelu", "silu", "exp", "hard swish"):
        case "leaky":
            return b.op("LeakyRelu", x, alpha=b.one_of(0.01, 0.2))
        case "prelu":
            return b.op("PRelu", x, b.uniform(-0.3, 0.5, b.one_of([1], per_channel(x))))
        case "silu":
            return b.op("Mul", x, b.op("Sigmoid", x))
        case "exp":
            return b.op("Exp", b.op("Tanh", x))
        case "hard swish":
            gate = b.op("Clip", b.op("Add", x, b.constant(3)), b.constant(0), b.constant(6))
            return b.op("Div", b.op("Mul", x, gate), b.constant(6))
    return b.op(b.one_of(*plain), x)


@rule(4, any_value)
def with_constant(b, x):
    shapes = [(), per_channel(x), per_channel(x), x.shape, x.shape[-1:]]
    operands = [x, b.uniform(0.4, 1.6, b.one_of(*shapes))]
    op = b.one_of("Add", "Sub", "Mul", "Div", "Min", "Max")
    if op != "Div":
        b.random.shuffle(operands)
    return b.op(op, *operands, to=x.shape)


@rule(10)
def combine(b, x):
    other = b.partner(x, lambda y: y.shape == x.shape)
    if other is None and b.chance(0.15):
        other = b.input(x.shape)
    elif other is None:
        source = b.partner(x, lambda y: y.shape[1:] == x.shape[1:]) or x
        other = project(b, source, b.one_of(x.shape[0], x.shape[0], x.shape[0], 1))
    op = b.one_of("Add", "Add", "Add", "Sub", "Mul", "Div", "Min", "Max")
    if op == "Div":
        return b.op(op, x, b.op("Add", b.op("Sigmoid", other), b.constant(0.5)))
    return b.op(op, *b.random.sample([x, other], 2), to=x.shape)


@rule(2)
def squeeze_and_excite(b, x):
    pooled = b.op("GlobalAveragePool", x, to=per_channel(x))
    hidden = b.op("Relu", project(b, pooled, b.between(1, 8)))
    return b.op("Mul", x, b.op(b.one_of("Sigmoid", "HardSigmoid"), project(b, hidden, x.shape[0])))


@rule(2, small_map)
def frames(b, x):
    """Several images in one sample, which share a constant or the result of another layer."""
    count = b.one_of(*divisors(x.shape[0])[:4])
    channels, sizes = x.shape[0] // count, x.shape[1:]
    y = project(b, b.op("Reshape", x, b.ints(count, channels, *sizes), to=(channels, *sizes)), 4)
    shared = project(b, x, 4) if b.chance(0.6) else b.uniform(-1, 1, y.shape)
    y = project(b, b.op("Add", y, shared), channels)
    return b.op("Reshape", y, b.ints(1, *x.shape), to=x.shape)


@rule(7)
def pool(b, x):
    largest, ceil = b.chance(0.5), b.chance(0.25)
    attributes, sizes = window(b, x.shape[1:], dilated=largest, ceil=ceil)
    # ONNX Runtime's own divisor is wrong in the cases left out.
    if not (largest or ceil) and (b.opset < 19 or len(set(attributes["pads"])) == 1):
        attributes["count_include_pad"] = b.chance(0.5)
    op = "MaxPool" if largest else "AveragePool"
    return b.op(op, x, ceil_mode=ceil, to=(x.shape[0], *sizes), **attributes)


@rule(2)
def wide_pool(b, x):
    """As in YOLO's pyramid: a maximum may run along one axis at a time, or in parts."""
    kernel, strides = ([b.one_of(*sizes) for _ in range(2)] for sizes in ((5, 9, 13), (1, 1, 2)))
    pads = [k // 2 for k in kernel] * 2
    sizes = [-(-size // stride) for size, stride in zip(x.shape[1:], strides, strict=True)]
    op = b.one_of("MaxPool", "MaxPool", "AveragePool")
    return b.op(op, x, kernel_shape=kernel, strides=strides, pads=pads, to=(x.shape[0], *sizes))


@rule(2)
def global_pool(b, x):
    op = b.one_of("GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceMax")
    if op.startswith("Global"):
        return b.op(op, x, to=per_channel(x))
    keep = b.chance(0.5)
    shape = per_channel(x) if keep else x.shape[:1]
    if b.opset >= 18:
        return b.op(op, x, b.ints(2, 3), keepdims=keep, to=shape)
    return b.op(op, x, axes=[2, 3], keepdims=keep, to=shape)


@rule(4, small_map)
def resize(b, x):
    transform = b.one_of("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    attributes = {
        "mode": b.one_of("nearest", "linear"),
        "coordinate_transformation_mode": transform,
    }
    if attributes["mode"] == "nearest":
        rounding = b.one_of("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
        attributes["nearest_mode"] = rounding
    if b.chance(0.6):
        factors = [b.one_of(1, 2, 2, 3), b.one_of(1, 2, 2)]
        shape = (x.shape[0], x.shape[1] * factors[0], x.shape[2] * factors[1])
        return b.op("Resize", x, "", b.constant([1, 1, *factors]), to=shape, **attributes)
    sizes = [b.between(1, 2 * size) for size in x.shape[1:]]
    target = b.ints(1, x.shape[0], *sizes)
    return b.op("Resize", x, "", "", target, to=(x.shape[0], *sizes), **attributes)


@rule(2, small_map)
def depth_to_space(b, x):
    size = b.one_of(2, 2, 3)
    if x.shape[0] % size**2:
        x = project(b, x, size**2 * b.between(1, 3))
    channels, rows, cols = x.shape[0] // size**2, *x.shape[1:]
    shape = (channels, rows * size, cols * size)
    if b.chance(0.7):
        return b.op("DepthToSpace", x, blocksize=size, mode=b.one_of("DCR", "CRD"), to=shape)
    cells = b.reshape(x, channels, size, size, rows, cols)
    return b.reshape(b.transpose(cells, 1, 4, 2, 5, 3), *shape)


@rule(2, lambda x: x.is_map and math.gcd(*x.shape[1:], 6) > 1 and x.shape[0] <= 32)
def space_to_depth(b, x):
    channels, rows, cols = x.shape
    size = 3 if math.gcd(rows, cols) % 3 == 0 else 2
    shape = (channels * size**2, rows // size, cols // size)
    return b.op("SpaceToDepth", x, blocksize=size, to=shape)


@rule(6, small_map)
def concat(b, x):
    axis = b.one_of(0, 0, 0, 0, 0, 1, 2)

    def rest(value):
        return value.shape[:axis] + value.shape[axis + 1 :]

    parts = [x]
    for _ in range(b.between(1, 2)):
        fresh = b.between(1, 12) if axis == 0 else x.shape[0]
        parts.append(b.partner(x, lambda y: rest(y) == rest(x)) or project(b, x, fresh))
    b.random.shuffle(parts)
    shape = list(x.shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return b.op("Concat", *parts, axis=axis + 1, to=shape)


@rule(2, lambda x: x.shape[0] > 1)
def split(b, x):
    first = b.between(1, x.shape[0] - 1)
    sizes = (first, x.shape[0] - first)
    return b.node("Split", [x, b.ints(*sizes)], [(n, *x.shape[1:]) for n in sizes], axis=1)


@rule(3, any_value)
def slice_axis(b, x):
    axis = b.between(0, len(x.shape) - 1)
    begin = b.between(0, x.shape[axis] // 2)
    end, step = b.between(max(begin + 1, x.shape[axis] // 2), x.shape[axis]), b.one_of(1, 1, 2, 3)
    shape = list(x.shape)
    shape[axis] = len(range(begin, end, step))
    return b.op("Slice", x, *map(b.ints, (begin, end, axis + 1, step)), to=shape)


@rule(3)
def pad(b, x):
    mode = b.one_of("constant", "constant", "constant", "edge", "reflect")
    limits = [3 * b.chance(0.3) if mode == "constant" else 0]
    limits += [min(2, size - 1) if mode == "reflect" else 2 for size in x.shape[1:]]
    before, after = ([b.between(0, limit) for limit in limits] for _ in range(2))
    fill = [b.uniform(-1, 1)] if mode == "constant" and b.chance(0.2) else []
    shape = (np.add(before, after) + x.shape).tolist()
    return b.op("Pad", x, b.ints(0, *before, 0, *after), *fill, mode=mode, to=shape)


@rule(2)
def shuffle_channels(b, x):
    channels, rows, cols = x.shape
    groups = b.one_of(*divisors(channels))
    grouped = b.reshape(x, groups, channels // groups, rows, cols)
    return b.reshape(b.transpose(grouped, 2, 1, 3, 4), *x.shape)


@rule(1, any_value)
def gather_channels(b, x):
    indices = [b.between(-x.shape[0], x.shape[0] - 1) for _ in range(b.between(1, 12))]
    return b.op("Gather", x, b.ints(*indices), axis=1, to=(len(indices), *x.shape[1:]))


@rule(1)
def transpose(b, x):
    return b.transpose(x, *b.one_of((1, 3, 2), (2, 3, 1), (3, 1, 2)))


@rule(1, any_value)
def host_operator(b, x):
    return b.op("LogSoftmax", x, axis=1)
