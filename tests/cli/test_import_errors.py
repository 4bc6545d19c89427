"""Bad models get a quick error with the file or node, the cause and the remedy."""

import os

import numpy as np
import onnx
import pytest
from net import Net, host_ops
from onnx import TensorProto, helper
from small_models import parse

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


@pytest.fixture
def n():
    return Net("errors")


@pytest.fixture
def refusal(cimc):
    def attempt(model, *options):
        options = options or ["--timing-only"]
        return cimc.error("compile", cimc.file(model), "-o", cimc.path(".cim"), *options)

    return attempt


@pytest.fixture
def external(n, tmp_path):
    """A model whose weights are in model/weights.bin."""
    (path := tmp_path / "model/model.onnx").parent.mkdir()
    model = n.model(n.op("Relu", n.batch_norm(n.conv(n.stem(), (3, 3)))))
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not an ONNX model"),
        (b"<html>Not found</html>", "not an ONNX model"),
        (LFS_POINTER.encode(), "git lfs pull"),
        (b"PK\x03\x04checkpoint", "export the model to ONNX"),
    ],
)
def test_a_file_that_is_no_model(refusal, tmp_path, content, cause):
    (path := tmp_path / "odd.onnx").write_bytes(content)
    message = refusal(path)
    assert "odd.onnx" in message and cause in message


@pytest.mark.parametrize(
    ("kind", "node"),
    [("seq(float[1, 4])", "SequenceConstruct(x, x)"), ("string[1, 4]", "Cast<to = 8>(x)")],
)
def test_an_output_that_is_not_numbers(refusal, kind, node):
    model = parse(f"g (float[1, 4] x) => ({kind} y) {{ y = {node} }}")
    assert "output 'y' is not a tensor of plain numbers" in refusal(model)


def test_a_model_that_is_cut_short(refusal, n, tmp_path):
    (path := tmp_path / "cut.onnx").write_bytes(n.model(n.stem()).SerializeToString()[:-40])
    assert "cut short" in refusal(path)


def test_missing_weights_are_named_but_timing_needs_none(cimc, refusal, n, external):
    whole = cimc.compile(external, None, "--timing-only").stats["cycles"]
    external.with_name("weights.bin").unlink()
    message = refusal(external, "--calib", cimc.file(n.calibration))
    assert "'weights.bin' is missing" in message and "--timing-only" in message
    assert cimc.compile(external, None, "--timing-only").stats["cycles"] == whole


@pytest.mark.parametrize(("content", "cause"), [("short", "cut short"), (LFS_POINTER, "Git LFS")])
def test_a_broken_weight_file(cimc, refusal, n, external, content, cause):
    external.with_name("weights.bin").write_text(content)
    assert cause in refusal(external, "--calib", cimc.file(n.calibration))


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_weights_outside_the_folder_are_refused(refusal, external, tmp_path, way):
    outside = external.with_name("weights.bin").rename(tmp_path / "weights.bin")
    if way == "link":
        external.with_name("weights.bin").symlink_to(outside)
    else:
        relocate(external, "../weights.bin" if way == "relative" else str(outside))
    assert "outside the model's folder" in refusal(external)


def test_a_model_in_a_cache_of_links_loads(cimc, n, external, tmp_path):
    (snapshot := tmp_path / "snapshots/main").mkdir(parents=True)
    (blobs := tmp_path / "blobs").mkdir()
    want = cimc.compile(external, n.calibration).run(n.test)
    for i, file in enumerate(list(external.parent.iterdir())):
        blob = file.rename(blobs / f"hash{i}")
        (snapshot / file.name).symlink_to(os.path.relpath(blob, snapshot))
    np.testing.assert_equal(cimc.compile(snapshot / "model.onnx", n.calibration).run(n.test), want)


def test_external_data_in_a_subgraph_is_confined_too(refusal, n):
    stored = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[1], data_location="EXTERNAL")
    stored.external_data.add(key="location", value="../elsewhere")
    output = helper.make_tensor_value_info("w", TensorProto.FLOAT, [1])
    branch = helper.make_graph([], "branch", [], [output], [stored])
    y = n.op("If", n.input(dtype=bool), then_branch=branch, else_branch=branch)
    assert "outside the model's folder" in refusal(n.model(y))


def test_unsorted_nodes_and_stale_shapes_are_tolerated(cimc, n):
    model = n.model(n.conv(n.op("Relu", n.stem())))
    model.graph.node.reverse()
    model.graph.value_info.append(helper.make_tensor_value_info("t1", TensorProto.FLOAT, [9, 9]))
    assert cimc.compile(model, n.calibration).decibels(n.test) > 30


def test_dynamic_dimensions_need_a_shape(cimc, refusal, n):
    model = n.model(n.stem())
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "height"
    assert "--shape" in refusal(model)
    assert "[1, 4, ?, 8]" in refusal(model, "--timing-only", "--shape", "x=1,5,6,8")
    built = cimc.compile(model, None, "--timing-only", "--shape", "x=1,4,10,8")
    assert built.stats["macs"]["total"] == 10 * 8 * 4 * 4


def test_strict_names_the_host_operator(refusal, n):
    message = refusal(n.model(n.op("Softmax", n.stem())), "--timing-only", "--strict")
    assert "'Softmax_1' (Softmax)" in message and "--strict" in message


def test_strict_keeps_on_the_accelerator_what_can_be_there(cimc, n):
    x = n.stem()
    model = n.model(n.op("Concat", x, n.conv(x), axis=1))
    assert host_ops(cimc.compile(model, None, "--timing-only")) == ["Concat"]
    assert host_ops(cimc.compile(model, None, "--timing-only", "--strict")) == []


def dangling(n):
    return n.op("Relu", "nowhere")


def cycle(n):
    return n.op("Relu", n.op("Add", n.stem(), "back"), out="back")


def huge(n):
    return n.op("Add", n.input(1), n.op("ConstantOfShape", n.ints([1 << 20, 1 << 20])))


def short_weights(n):
    y = n.stem()
    n.graph.initializer[0].raw_data = b"1234"
    return y


def nested_functions(calls, depth, recursive=False):
    def build(n):
        opsets = [helper.make_opsetid("", n.opset), helper.make_opsetid("local", 1)]
        for i in range(depth):
            inner, domain = (f"f{(i + 1) % depth}", "local")
            if i == depth - 1 and not recursive:
                inner, domain = "Relu", ""
            body = [
                helper.make_node(inner, [f"v{k}"], [f"v{k + 1}"], domain=domain)
                for k in range(calls)
            ]
            n.functions.append(
                helper.make_function("local", f"f{i}", ["v0"], [f"v{calls}"], body, opsets)
            )
        return n.op("f0", n.input(4), domain="local")

    return build


BROKEN = {
    "nothing makes its input 'nowhere'": dangling,
    "cycle": cycle,
    "defined twice": lambda n: n.op("Relu", n.stem(out="y"), out="y"),
    "do not make a float32[4, 4, 1, 1]": short_weights,
    "over the limit of 2147483647 elements": huge,
    "over the limit of 1000000 nodes": nested_functions(10, 12),
    "nest over 30 deep": nested_functions(1, 2, recursive=True),
    "'Conv_1' (Conv): weights of shape [4, 3, 1, 1]": lambda n: n.conv(n.stem(), cin=3),
    "too small for its kernel": lambda n: n.conv(n.stem(), (7, 7)),
    "'strides'": lambda n: n.stem(strides=[0, 1]),
    "colour": lambda n: n.stem(colour=3),
    "'Reshape_1' (Reshape)": lambda n: n.reshape(n.stem(), 1, 191),
    "'Add_1' (Add)": lambda n: n.op("Add", n.stem(), n.const([1, 2, 3])),
    "index 4 is outside": lambda n: n.op("Gather", n.stem(), n.ints([4]), axis=1),
    "'Magic_1' (Magic)": lambda n: n.op("Magic", n.stem(), domain="custom"),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_graph(refusal, n, cause):
    assert cause in refusal(n.model(BROKEN[cause](n)))
