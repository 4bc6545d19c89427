"""--on-host and --constant."""

import numpy as np
import onnx
import pytest
from net import CHANNELS, LEAST_DECIBELS, Net, host_ops


def three_convs():
    net = Net("three")
    y = net.conv(net.op("Relu", net.conv(net.stem())))
    for node, name in zip(net.graph.node, ["/body/0", "/body/1", "/act", "/head[0]"], strict=True):
        node.name = name
    return net, net.model(y)


def by_rate():
    """An If that takes one of two Convs."""
    net = Net("rate")
    x, rate = net.input(CHANNELS, 8, 8), net.input(name="rate", dtype=np.int64)
    del net.samples["rate"]
    branches = {}
    for key in ("then_branch", "else_branch"):
        result = onnx.helper.make_tensor_value_info(net.conv(x, out=key), 1, None)
        node = net.graph.node.pop()
        node.name = key
        branches[key] = onnx.helper.make_graph([node], key, [], [result])
    return net, net.model(net.op("If", net.op("Equal", rate, net.ints(16000)), **branches))


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        (["/head[0]"], ["/head[0]"]),
        (["*body*"], ["/body/0", "/body/1"]),
        (["/body/[1-5]", "/a?t"], ["/body/1", "/act"]),
    ],
)
def test_on_host_takes_the_nodes_that_match(cimc, patterns, names):
    net, model = three_convs()
    built = cimc.compile(model, net.calibration, "--strict", *(f"--on-host={p}" for p in patterns))
    assert [op["node"] for op in built.stats["host_ops"]] == names
    assert built.decibels(net.test) >= LEAST_DECIBELS
    cimc("check", built.source, built.program, "--input", cimc.file(net.test))


def test_each_pattern_must_match(cimc):
    options = ["--timing-only", "--on-host", "/act", "--on-host", "head", "-o", cimc.path(".cim")]
    message = cimc.error("compile", cimc.file(three_convs()[1]), *options)
    assert "'head' matches no node" in message
    assert "'/head[0]'" in message


@pytest.mark.parametrize("pattern", ["then_branch", "If_1"])
def test_on_host_knows_the_names_that_a_folded_if_had(cimc, pattern):
    options = ["--timing-only", "--constant", "rate=16000", "--on-host", pattern]
    assert "Conv" in host_ops(cimc.compile(by_rate()[1], None, *options))


@pytest.mark.parametrize("rate", [8000, 16000])
def test_a_constant_picks_a_branch(cimc, rate):
    net, model = by_rate()
    built = cimc.compile(model, net.calibration, "--constant", f"rate={rate}", "--strict")
    want = cimc.reference(model, net.test | {"rate": np.full(4, rate)})
    assert cimc.decibels(want, built.assert_exact(net.test)) >= LEAST_DECIBELS
    checked = cimc.json("check", built.source, built.program, "--input", cimc.file(net.test))
    assert not checked["other_model"]
    assert min(checked["output_snr_db"].values()) >= LEAST_DECIBELS


def test_data_may_repeat_a_constant_but_not_contradict_it(cimc):
    net, model = by_rate()
    built = cimc.compile(model, net.calibration, "--constant", "rate=16000")
    same, other = (cimc.file(net.test | {"rate": np.full(4, rate)}) for rate in (16000, 8000))
    assert cimc.decibels(built.run(net.test), built.run(same)) == np.inf
    for command in (
        ["run", built.program, "--input"],
        ["check", built.source, built.program, "--input"],
        ["compile", built.source, "--constant", "rate=16000", "-o", cimc.path(".cim"), "--calib"],
    ):
        assert "has 8000 for 'rate'" in cimc.error(*command, other)


def test_assembly_keeps_the_constants(cimc):
    net, model = by_rate()
    built = cimc.compile(model, net.calibration, "--constant", "rate=8000")
    (text := cimc.path(".s")).write_text(cimc("dump", built.program, "--asm"))
    cimc("asm", text, "-o", again := cimc.path(".cim"))
    assert again.read_bytes() == built.program.read_bytes()


def test_a_constant_may_be_a_list_or_a_file(cimc):
    net = Net("gains")
    model = net.model(net.op("Mul", net.stem(), net.input(CHANNELS, 1, 1, name="g", batch="n")))
    del net.samples["g"]
    gains = np.float32([1, -2, 0.5, 3]).reshape(1, -1, 1, 1)
    np.save(file := cimc.path(".npy"), gains)
    want = cimc.reference(model, net.test | {"g": gains.repeat(4, 0)})
    for value in ("1,-2,0.5,3", file):
        built = cimc.compile(model, net.calibration, "--constant", f"g={value}")
        assert cimc.decibels(want, built.run({"x": net.test["x"]})) >= LEAST_DECIBELS


@pytest.mark.parametrize(
    ("constant", "words", "status"),
    [
        ("sr=1", "one of: x, rate", 1),
        ("rate=0.5", "int64, which cannot be 0.5", 1),
        ("rate=1,2", "gives 2 numbers", 1),
        ("rate=absent.npy", "absent.npy", 1),
        ("rate=16k", "'16k' is not a number", 2),
        ("16000", "INPUT=VALUE", 2),
    ],
)
def test_a_wrong_constant_is_refused(cimc, constant, words, status):
    options = ["--timing-only", "--constant", constant, "-o", cimc.path(".cim")]
    assert words in cimc.error("compile", cimc.file(by_rate()[1]), *options, status=status)
