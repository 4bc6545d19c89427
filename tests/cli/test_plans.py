"""Schedules, mappings and targets change cycles, and never a bit of the output."""

import resource

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

THRESHOLD = ["--schedule", "threshold", "--weight-threshold", "100000", "--size-threshold"]


def settings(*pairs):
    return [word for pair in pairs for word in ("--set", pair)]


class Net:
    def __init__(self, *shape):
        self.rng = np.random.default_rng(0)
        self.graph = helper.make_graph([], "net", [], [])
        self.graph.input.append(helper.make_tensor_value_info("x", 1, [1, *shape]))
        self.samples = {"x": self.rng.uniform(-1, 1, (3, *shape)).astype(np.float32)}

    def op(self, kind, *inputs, **attributes):
        name = f"{kind}{len(self.graph.node)}"
        names = [x if isinstance(x, str) else f"{name}_{i}" for i, x in enumerate(inputs)]
        for value, key in zip(inputs, names, strict=True):
            if not isinstance(value, str):
                self.graph.initializer.append(numpy_helper.from_array(np.float32(value), key))
        self.graph.node.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def conv(self, x, cin, cout, kernel, stride=1, group=1, same=True):
        shape = cout, cin // group, kernel, kernel
        weights = self.rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        attributes = {"strides": [stride] * 2, "pads": [same * (kernel // 2)] * 4, "group": group}
        return self.op("Conv", x, weights, self.rng.uniform(-1, 1, cout), **attributes)

    def model(self, *outputs):
        self.graph.output.extend(helper.make_tensor_value_info(name, 1, None) for name in outputs)
        model = helper.make_model(
            self.graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]
        )
        return onnx.shape_inference.infer_shapes(model), self.samples


def branches():
    """A residual, a depthwise block, a gate, a long skip, pooling and a classifier."""
    n = Net(3, 45, 38)
    stem = n.op("Relu", n.conv("x", 3, 24, 5))
    x = n.op("MaxPool", stem, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    wide = n.op("Relu", n.conv(n.op("Relu", n.conv(x, 24, 72, 1)), 72, 72, 3, group=72))
    gate = n.op("Sigmoid", n.conv(n.op("GlobalAveragePool", wide), 72, 72, 1))
    x = n.op("Add", n.conv(n.op("Mul", wide, gate), 72, 24, 1), x)
    x = n.op("Concat", n.conv(x, 24, 42, 3, group=3), n.conv(stem, 24, 22, 1, 2), axis=1)
    deep = n.op("Relu", n.conv(x, 64, 160, 3, 2))
    scores = n.op("Flatten", n.conv(n.op("GlobalAveragePool", deep), 160, 10, 1))
    return n.model(scores, n.op("DepthToSpace", x, blocksize=2))


def chain(size=64):
    n = Net(3, size, size)
    x = n.op("Relu", n.conv("x", 3, 32, 3))
    for _ in range(2):
        x = n.op("Relu", n.op("Add", n.conv(n.op("Relu", n.conv(x, 32, 32, 3)), 32, 32, 3), x))
    return n.model(n.conv(x, 32, 4, 3))


TIGHT = settings("sram.kib=24", "weight_buffer.kib=16", "cores.local_kib=4", "cores.count=3")
ODD = settings("array.block_rows=100", "array.block_cols=24", "array.bias_rows=2")
TINY = settings("sram.kib=2", "weight_buffer.kib=1", "cores.local_kib=1", "cores.accumulators=64")
PLANS = {
    "layerwise": ["--schedule", "layerwise"],
    "stream": [*THRESHOLD, "1"],
    "pingpong": [*THRESHOLD, "1000000000"],
    **{name: ["--mapping", name] for name in ("im2col", "sdk", "block")},
    **{name: ["--objective", name] for name in ("energy", "traffic", "activations", "edp")},
    "tight": TIGHT,
    "tiny": TINY,
    "odd block": [*ODD, "--mapping", "block"],
    "one array": settings("cores.count=1", "cores.arrays=1"),
    "64 cores": settings("cores.count=64"),
    "batch": ["--batch", "2"],
    "tight batch": [*TIGHT, "--batch", "4"],
    "steady": ["--steady"],
    "tight steady batch": [*TIGHT, "--steady", "--batch", "3"],
    "flash": ["--target", "flash-tiny"],
    "small flash": ["--target", "flash-tiny", *settings("sram.kib=16")],
    "pcm": ["--target", "pcm-64"],
    "pcm batch": ["--target", "pcm-64", "--batch", "3"],
    "pcm lanes": ["--target", "pcm-64", *ODD, *settings("array.rows=100", "array.cols=48")],
}


@pytest.fixture(scope="module")
def expected(session_cimc):
    model, samples = branches()
    return session_cimc.compile(model, samples).assert_exact(samples)


@pytest.mark.parametrize("plan", PLANS)
def test_no_plan_changes_a_bit(cimc, expected, plan):
    model, samples = branches()
    got = cimc.compile(model, samples, *PLANS[plan]).run(samples, "--ideal")
    for name, want in expected.items():
        np.testing.assert_array_equal(got[name], want)


def timed(cimc, model, *options):
    return cimc.compile(model, None, "--timing-only", *options).stats


@pytest.mark.parametrize("kib", [16, 64, 256])
def test_auto_takes_at_most_2_percent_more_cycles_than_the_plain_schedules(cimc, kib):
    model, _ = branches()
    auto, *plain = (
        timed(cimc, model, "--schedule", kind, *settings(f"sram.kib={kib}"))["cycles"]
        for kind in ("auto", "threshold", "layerwise")
    )
    assert auto <= 1.02 * min(plain)


def test_a_stream_moves_only_its_input_and_output(cimc):
    stats = timed(cimc, chain()[0], *settings("sram.kib=96"), "--objective", "traffic")
    assert [group["mode"] for group in stats["groups"]] == ["stream"]
    assert stats["dram_bytes"]["features"] == 64 * 64 * (3 + 4)
    assert stats["dram_bytes"]["weights"] < 1.02 * 9 * 32 * (3 + 4 * 32 + 4)


def test_each_objective_wins_on_its_own_measure(cimc):
    measures = {
        "latency": lambda s: s["cycles"],
        "energy": lambda s: s["energy_uj"],
        "edp": lambda s: s["energy_uj"] * s["cycles"],
        "traffic": lambda s: sum(s["dram_bytes"].values()),
        "activations": lambda s: s["activations"],
    }
    model, small = branches()[0], settings("sram.kib=32")
    stats = {name: timed(cimc, model, *small, "--objective", name) for name in measures}
    for name, measure in measures.items():
        assert measure(stats[name]) <= 1.02 * min(map(measure, stats.values())), name


def test_a_batch_shares_its_weight_loads(cimc):
    n = Net(256, 4, 4)
    model, _ = n.model(n.conv(n.conv("x", 256, 256, 3), 256, 256, 3))
    one, four = (timed(cimc, model, "--batch", batch) for batch in (1, 4))
    assert four["dram_bytes"]["weights"] < 1.01 * one["dram_bytes"]["weights"]
    assert four["cycles"] < 1.2 * one["cycles"]


def test_scattering_on_one_axis_halves_the_activations_of_sdk(cimc):
    n = Net(64, 56, 56)
    model, _ = n.model(n.conv("x", 64, 64, 3, same=False))
    array = [f"array.{key}=512" for key in ("rows", "cols", "block_rows", "block_cols")]
    roomy = settings(*array, "cores.local_kib=1024", "cores.accumulators=1048576", "cores.count=1")
    counts = {
        kind: timed(cimc, model, *roomy, "--objective", "activations", "--mapping", kind)[
            "activations"
        ]
        for kind in ("im2col", "sdk", "auto")
    }
    assert counts["im2col"] == 2 * 54 * 54
    assert counts["sdk"] <= 1458  # VW-SDK's count.
    assert counts["auto"] <= 0.52 * 1458


def test_a_layer_that_cannot_fit_names_the_memory_the_need_and_the_capacity(cimc):
    n = Net(1, 40, 40)
    model = cimc.file(n.model(n.conv("x", 1, 2, 39))[0])
    command = "compile", model, "-o", cimc.path(".cim"), "--timing-only"
    message = cimc.error(*command, *settings("cores.local_kib=1"))
    assert all(word in message for word in ("Conv0", "local buffer", "1521", "1024"))
    message = cimc.error(*command, *settings("sram.kib=1"))
    assert all(word in message for word in ("Conv0", "SRAM", "1024", "sram.kib"))


def refusal_of_a_huge_input(cimc, rows, cols, *options):
    """The message, which must come within 512 MiB of memory and 20 s of the processor."""
    n = Net(3, 8, 8)
    x = n.conv("x", 3, 64, 3)
    for _ in range(24):
        x = n.conv(x, 64, 64, 3)
    model = n.model(x)[0]
    for tensor in (*model.graph.input, *model.graph.output):
        height, width = tensor.type.tensor_type.shape.dim[2:]
        height.dim_value, width.dim_value = rows, cols
    del model.graph.value_info[:]

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 29, 1 << 29))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    command = "compile", cimc.file(model), "-o", cimc.path(".cim"), "--timing-only"
    done = cimc.attempt(*command, "--threads", "1", *options, preexec_fn=limit)
    assert done.returncode == 1, done.stderr
    return done.stderr


def test_a_program_over_the_instruction_limit_is_refused_before_it_is_written(cimc):
    small = settings("cores.local_kib=1", "cores.accumulators=64")
    assert f"{1 << 30} instructions" in refusal_of_a_huge_input(cimc, 2160, 3840, *small)


@pytest.mark.parametrize(
    "options",
    [["--batch", "64", "--target", "pcm-64"], ["--batch", "8", "--schedule", "layerwise"]],
    ids=["at the edges", "between layers"],
)
def test_features_beyond_the_addresses_of_dram_are_refused(cimc, options):
    message = refusal_of_a_huge_input(cimc, 1080, 1920, *options)
    assert all(word in message for word in ("DRAM", str(2**31 - 1), "smaller input or batch"))


def test_weights_beyond_the_addresses_of_dram_are_refused(cimc):
    n = Net(8192, 1, 1)
    absent = n.graph.initializer.add(name="w", data_type=1, dims=[8192, 8192, 1, 1])
    absent.data_location = onnx.TensorProto.EXTERNAL
    absent.external_data.add(key="location", value="absent.bin")
    x = "x"
    for _ in range(33):
        x = n.op("Relu", n.op("Conv", x, "w"))
    path = cimc.path(".onnx")
    path.write_bytes(n.model(x)[0].SerializeToString())
    message = cimc.error("compile", path, "-o", cimc.path(".cim"), "--timing-only")
    assert f"weights take {33 * 8192 * 8192} bytes" in message


def test_a_model_too_large_for_resident_arrays_names_the_cells_and_its_largest_layers(cimc):
    n = Net(512, 2, 2)
    model = cimc.file(n.model(n.conv(n.conv("x", 512, 512, 1), 512, 512, 3))[0])
    message = cimc.error(
        "compile", model, "-o", cimc.path(".cim"), "--timing-only", "--target", "flash-tiny"
    )
    need = 10 * 512 * 512 + 2 * 4 * 512
    assert all(str(word) in message for word in (need, 1792 * 1024, "layers: 'Conv1'"))


def test_dram_is_reused_once_a_tensor_has_been_read(cimc):
    n = Net(1, 1, 1)
    n.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, [1, 128, 1024, 1024]))
    x = "x"
    for _ in range(17):  # Together their outputs exceed the 2 GiB that a program may address.
        x = n.conv(x, 128, 128, 1)
    roomy = settings("cores.local_kib=512", "cores.accumulators=1048576", "sram.kib=8192")
    stats = timed(cimc, n.model(x)[0], "--schedule", "layerwise", *roomy)
    assert stats["dram_bytes"]["features"] == 2 * 17 * 128 * 1024 * 1024
