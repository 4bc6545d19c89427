"""The ONNX project's own node tests, for each operator that we accelerate.

Each test's weights and arguments become constants. It then agrees with the expected outputs within
quantization error, on the accelerator or on the host with a reason.
"""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from conftest import BINARY
from onnx import numpy_helper

FOLDER = Path(onnx.__file__).parent / "backend/test/data/node"
TWO_VARIABLES = {"Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "Mean", "Concat"}
MUST_ACCELERATE = {"Conv", "ConvTranspose", "Gemm", "AveragePool", "DepthToSpace", "Relu"}


def node_tests():
    listing = subprocess.run([BINARY, "ops", "--json"], capture_output=True, check=True)
    supported = {row["op"] for row in json.loads(listing.stdout)["operators"]}
    for folder in sorted(FOLDER.iterdir()):
        if folder.name.endswith("_expanded"):
            continue
        graph = onnx.load(folder / "model.onnx").graph
        types = {v.type.tensor_type.elem_type for v in (*graph.input, *graph.output)}
        plain = all(1 <= t <= 13 and t != onnx.TensorProto.STRING for t in types)
        if plain and len(graph.node) == 1 and graph.node[0].op_type in supported - {"If"}:
            yield pytest.param(folder, id=folder.name.removeprefix("test_"))


def read_tensors(folder, kind, infos):
    return {
        info.name: numpy_helper.to_array(
            onnx.load_tensor(folder / f"test_data_set_0/{kind}_{i}.pb")
        )
        for i, info in enumerate(infos)
    }


def run_in_onnx_runtime(model, inputs):
    """Its outputs, or None if it lacks the operator for these types or arguments."""
    model.ir_version = min(model.ir_version, 13)
    try:
        results = ort.InferenceSession(model.SerializeToString()).run(None, inputs)
    except Exception:  # Its errors share no base class.
        return None
    return {output.name: result for output, result in zip(model.graph.output, results, strict=True)}


@pytest.mark.parametrize("folder", list(node_tests()))
def test_node(cimc, folder):
    model = onnx.load(folder / "model.onnx")
    graph, op = model.graph, model.graph.node[0].op_type
    inputs = read_tensors(folder, "input", graph.input)
    want = read_tensors(folder, "output", graph.output)
    if op not in TWO_VARIABLES:
        for name in list(inputs)[1:]:
            graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
    if any(array.size == 0 or not np.isfinite(array).all() for array in inputs.values()):
        pytest.skip("samples must be finite, and not empty")
    if op == "Dropout" and "training" in folder.name:
        pytest.skip("its result is random")
    if "downsample_scales" in folder.name and folder.name.endswith("align_corners"):
        # The reference aligns corners with the unrounded size; ONNX Runtime and PyTorch do not.
        want = run_in_onnx_runtime(model, inputs)

    source, program, data = cimc.file(model), cimc.path(".cim"), cimc.file(inputs)
    done = compiled = cimc.attempt("compile", source, "--calib", data, "-o", program, "--json")
    if compiled.returncode == 0:
        done = cimc.attempt("run", program, "--input", data, "-o", out := cimc.path(".npz"))
    if done.returncode == 1 and "ONNX Runtime cannot" in done.stderr:
        assert run_in_onnx_runtime(model, inputs) is None
        return
    assert done.returncode == 0, done.stderr
    host = json.loads(compiled.stdout)["host_ops"]
    assert all(entry["reason"] for entry in host)
    if op in MUST_ACCELERATE and next(iter(inputs.values())).ndim <= 4:
        assert host == []

    with np.load(out) as got:
        for name, expected in want.items():
            assert got[name].dtype == expected.dtype
            assert got[name].shape == (expected.shape or got[name].shape[:1])
            exact, error = expected.astype(float), got[name].astype(float) - expected
            allowed = 0.03 * np.abs(exact).max(initial=0) + 1e-6
            assert np.sum(error**2) <= allowed**2 * error.size, name
