"""The products and samples that the figures count."""

import numpy as np
import onnx
import pytest
from net import Net

MS = {"domain": "com.microsoft"}
CASES = []


def macs(count):
    return lambda build: CASES.append(pytest.param(build, count, id=build.__name__))


def ones(n, *shape, dtype=np.float32):
    return n.const(np.ones(shape), dtype=dtype)


def subgraph(n, build, inputs=()):
    """A graph of the nodes that `build` adds. `inputs` are names and ONNX types."""
    first = len(n.graph.node)
    outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in build()]
    nodes = list(n.graph.node[first:])
    del n.graph.node[first:]
    infos = [onnx.helper.make_tensor_value_info(name, kind, None) for name, kind in inputs]
    return onnx.helper.make_graph(nodes, "body", infos, outputs)


def recurrent(n, kind, gates, directions=1, **attrs):
    w, r = (ones(n, directions, gates * 6, width) for width in (4, 6))
    return n.op(kind, n.input(2, 4, batch=5), w, r, hidden_size=6, **attrs)


@macs(5 * 2 * 2 * 24 * (4 + 6))
def bidirectional_lstm(n):
    return recurrent(n, "LSTM", 4, 2, direction="bidirectional")


@macs(5 * 2 * 18 * (4 + 6))
def gru(n):
    return recurrent(n, "GRU", 3)


@macs(5 * 2 * 6 * (4 + 6))
def rnn(n):
    return recurrent(n, "RNN", 1)


@macs(2 * 3 * 4 * 5)
def einsum_with_ellipsis(n):
    return n.op("Einsum", n.input(2, 3, 4), ones(n, 4, 5), equation="...ij, jk -> ...ik")


@macs(3 * 4 * 5 + 3 * 5 * 6)
def einsum_of_three(n):
    return n.op("Einsum", n.input(3, 4), ones(n, 4, 5), ones(n, 5, 6), equation="bij,jk,kl")


@macs(4 * 3 * (5 + 2) * (8 + 6))
def onnx_attention_with_a_cache(n):
    n.opset = 23
    keys, values, cache = ones(n, 1, 2, 5, 8), ones(n, 1, 2, 5, 6), (1, 2, 2)
    past = ones(n, *cache, 8), ones(n, *cache, 6)
    return n.ops("Attention", 3, n.input(4, 3, 8), keys, values, "", *past)[0]


@macs(5 * 8 * 24 + 2 * 5 * 5 * 8)
def fused_attention(n):
    return n.op("Attention", n.input(5, 8), ones(n, 8, 24), ones(n, 24), num_heads=2, **MS)


@macs(2 * 3 * 7 * 8)
def multi_head_attention(n):
    memory = ones(n, 1, 7, 8)
    return n.op("MultiHeadAttention", n.input(3, 8), memory, memory, num_heads=2, **MS)


@macs(2 * 3 * 3 * 32)
def group_query_attention(n):
    lengths = (n.input(name=name, dtype=np.int32) for name in ("last", "total"))
    inputs = n.input(3, 32), ones(n, 1, 3, 16), ones(n, 1, 3, 16), "", "", *lengths
    return n.ops("GroupQueryAttention", 3, *inputs, num_heads=4, kv_num_heads=2, **MS)[0]


@macs(3 * 32 * 8)
def four_bit_weights(n):
    inputs = n.input(3, 32), ones(n, 8, 1, 16, dtype=np.uint8), ones(n, 8)
    return n.op("MatMulNBits", *inputs, K=32, N=8, bits=4, block_size=32, **MS)


@macs(4 * 4 + 3 * 4 * 4)
def dearer_branch(n):
    x = n.op("MatMul", n.input(4), w := ones(n, 4, 4))
    short = subgraph(n, lambda: [n.op("MatMul", x, w, out="once")])
    long = subgraph(
        n, lambda: [n.op("MatMul", n.op("MatMul", n.op("MatMul", x, w), w), w, out="z")]
    )
    return n.op("If", n.input(name="c", dtype=bool), then_branch=short, else_branch=long, out="y")


@macs(7 * 3 * 4 * 4)
def counted_loop(n):
    step = lambda: [n.op("Identity", "go"), n.op("MatMul", "state", ones(n, 4, 4))]  # noqa: E731
    body = subgraph(n, step, [("i", 7), ("go", 9), ("state", 1)])
    return n.op("Loop", n.ints(7), "", n.input(3, 4), body=body, out="y")


@macs(6 * 4 * 5)
def scan_of_axis_1(n):
    body = subgraph(n, lambda: [n.op("MatMul", "row", ones(n, 4, 5))], [("row", 1)])
    return n.op("Scan", n.input(6, 4), body=body, num_scan_inputs=1, scan_input_axes=[1], out="y")


def compile_for_timing(cimc, model, *options):
    args = cimc.file(model), "--timing-only", "-o", cimc.path(".cim"), *options
    return cimc.json("compile", *args), cimc.attempt("compile", *args).stderr


@pytest.mark.parametrize(("build", "count"), CASES)
def test_every_product_is_counted(cimc, build, count):
    net = Net("work")
    stats, warnings = compile_for_timing(cimc, net.model(build(net)))
    assert stats["macs"]["total"] == count
    on_host = count - stats["macs"]["on_arrays"]
    assert (f"warning: {100 * on_host / count:.3g}% of" in warnings) == (on_host > 0)


def test_products_of_an_open_shape_are_a_lower_bound(cimc):
    net = Net("open")
    kept = net.op("Compress", net.input(4, batch=9), net.input(name="c", dtype=bool), axis=0)
    stats, warnings = compile_for_timing(cimc, net.model(net.op("MatMul", kept, ones(net, 4, 5))))
    assert stats["macs"]["total"] == 20
    assert "(at least 20 of" in warnings


def test_no_warning_without_products_on_the_host(cimc):
    net = Net("plain")
    assert compile_for_timing(cimc, net.model(net.op("Softmax", net.stem())))[1] == ""


def unbatched_picture(n):
    x = n.op("Unsqueeze", n.input(8, 8, batch=4), n.ints([0]))
    return n.op("Squeeze", n.conv(x), n.ints([0]))


@pytest.mark.parametrize(
    ("build", "samples"),
    [
        (lambda n: n.conv(n.input(4, 6, 6, batch=8)), 8),
        (lambda n: n.conv(n.input(4, 20, batch=8), (3,)), 8),
        (lambda n: n.dense(n.input(5, 16, batch=8), 16), 8),
        (lambda n: n.dense(n.input(16, batch=8), 16), 8),
        (lambda n: n.dense(n.reshape(n.input(10, batch=49), 1, 490), 490), 1),
        (lambda n: n.dense(recurrent(n, "GRU", 3), 6), 1),
        (unbatched_picture, 1),
    ],
)
def test_a_fixed_batch_counts_as_its_samples(cimc, build, samples):
    net = Net("batch")
    stats, _ = compile_for_timing(cimc, net.model(build(net)), "--batch", "2")
    assert stats["batch"] == 2 * samples
    assert stats["samples_per_second"] * stats["latency_ms"] == pytest.approx(2000 * samples, 1e-3)
