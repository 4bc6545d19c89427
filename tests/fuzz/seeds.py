"""Writes the fuzzers' first inputs: seeds.py FOLDER. It needs `cimc` on PATH."""

import io
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

ROOT = Path(__file__).resolve().parents[2]
CHECKSUM_BYTES = 4

# Each reads x[1,4,6,6] and makes y. The weights w and d are a dense and a depthwise kernel.
# The largest seed bounds the size of all inputs, so none has the long table of a fused function.
GRAPHS = {
    "conv": "a = Conv<pads=[1,1,1,1]>(x, w, b)  c = Add(a, x)  y = Relu(c)",
    "strided": "a = Conv<strides=[2,2]>(x, w, b)  y = Clip(a, , m)",
    "table": "y = Sigmoid(x)",
    "depthwise": "a = Conv<group=4, dilations=[2,1]>(x, d)  y = LeakyRelu(a)",
    "transposed": "y = ConvTranspose<strides=[2,2]>(x, w)",
    "pools": "a = MaxPool<kernel_shape=[2,2]>(x)"
    "  y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)",
    "gate": "a = GlobalAveragePool(x)  y = Mul(x, a)",
    "resize": 'a = Resize<mode="linear">(x, , s)  y = DepthToSpace<blocksize=2>(a)',
}
SMALL = ["cores.count=2", "sram.kib=4", "cores.local_kib=1", "cores.accumulators=256"]
BLOCK = ["array.block_rows=24", "array.block_cols=16", "array.rows=64", "array.cols=64"]
VARIANTS = {
    "digital": ("sram-edge", "im2col", "1"),
    "block": ("sram-edge", "block", "2"),
    "flash": ("flash-tiny", "sdk", "1"),
    "pcm": ("pcm-64", "auto", "1"),
}


def cimc(*args):
    return subprocess.run(["cimc", *args], check=True, stdout=subprocess.PIPE).stdout


def model(nodes, random):
    made = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]>'
        f" g (float[1,4,6,6] x) => (float[?,?,?,?] y) {{{nodes}}}"
    )
    shapes = {"w": (4, 4, 3, 3), "d": (4, 1, 3, 3), "b": (4,)}
    arrays = {name: random.normal(size=shape) for name, shape in shapes.items()}
    used = {name for node in made.graph.node for name in node.input}
    for name, array in (arrays | {"s": [1, 1, 1.5, 1.5], "m": 1}).items():
        if name in used:
            made.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(array), name))
    return made


def programs(work):
    random = np.random.default_rng(0)
    source, calib, program = work / "model.onnx", work / "calib.npy", work / "model.cim"
    np.save(calib, np.float32(random.normal(size=(2, 4, 6, 6))))
    for name, variant in itertools.product(GRAPHS, VARIANTS):
        onnx.save(model(GRAPHS[name], random), source)
        target, mapping, batch = VARIANTS[variant]
        options = ["--target", target, "--mapping", mapping, "--batch", batch]
        options += [f"--set={setting}" for setting in SMALL + BLOCK]
        cimc("compile", source, "--calib", calib, "-o", program, *options)
        yield f"program/{name}-{variant}", program.read_bytes()[:-CHECKSUM_BYTES]
        yield f"assembly/{name}-{variant}", cimc("dump", program, "--asm")
    example = (ROOT / "docs/assembly.md").read_text().split("```asm")[1].split("```")[0]
    yield "assembly/example", example.encode()
    rings = (ROOT / "tests/runtime/loops_test.cpp").read_text().split('R"(')[1].split(')"')[0]
    yield "assembly/rings", rings.encode()
    (work / "rings.s").write_text(rings)
    cimc("asm", work / "rings.s", "-o", program)
    yield "program/rings", program.read_bytes()[:-CHECKSUM_BYTES]
    for name in ("digital-1", "analog-1"):
        old = (ROOT / f"tests/fixtures/{name}.cim").read_bytes()
        yield f"program/{name}", old[:-CHECKSUM_BYTES]


def arrays():
    cases = itertools.product(["<f4", ">f8", "<f2", "u1", ">i2", "?"], [(), (5,), (9, 2, 3)], "CF")
    for number, (dtype, shape, order) in enumerate(cases):
        array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype, order=order)
        np.lib.format.write_array(file := io.BytesIO(), array, version=(number % 3 + 1, 0))
        yield f"npy/{number}", file.getvalue()


def targets():
    table = b"analog.device=table\0analog.table_conductance=[0,1e3]\0analog.table_deviation=[1,2]"
    for path in (ROOT / "machine/target/targets").iterdir():
        yield f"target/{path.stem}", path.read_bytes()
        yield f"target/{path.stem}-set", path.read_bytes() + b'\0name="a\\tb"\0sram.kib=8\0' + table


def main(folder):
    with tempfile.TemporaryDirectory() as work:
        for name, content in itertools.chain(programs(Path(work)), arrays(), targets()):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
