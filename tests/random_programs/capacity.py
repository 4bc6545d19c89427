"""Whether a refusal is plausible, judged from the ONNX graph and the target alone."""

import math

from onnx import helper


def least_matrices(model, shapes, scatters):
    """The rows and columns that each weighted layer takes, mapped in the plainest way."""
    shapes = shapes | {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    matrices = []
    for node in model.graph.node:
        x, y = shapes[node.input[0]], shapes[node.output[0]]
        if node.op_type in ("Gemm", "MatMul"):
            matrices.append((x[-1], y[-1]))
        elif node.op_type in ("Conv", "ConvTranspose"):
            given = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            kernel = shapes[node.input[1]][2:]
            gaps = given.get("dilations", [1] * len(kernel))
            spans = [(k - 1) * gap + 1 for k, gap in zip(kernel, gaps, strict=True)]
            # Scattering takes columns for each position of the kernel that touches the block.
            copies = math.prod(2 * span - 1 for span in spans) if scatters else 1
            if node.op_type == "ConvTranspose":
                copies *= math.prod(given["strides"])
            matrices.append((math.prod(spans) * x[1], copies * y[1]))
    return matrices


def could_be_too_large(matrices, target, scatters):
    """Memories count at half their size, for double buffering."""
    sram, local = target["sram.kib"] * 512, target["cores.local_kib"] * 512
    if any(max(m) > min(sram // 2, local, target["cores.accumulators"]) for m in matrices):
        return True
    if target["array.rewritable"]:
        return False
    height, width = (
        target["array.block_rows"] - target["array.bias_rows"],
        target["array.block_cols"],
    )
    arrays = 0
    for rows, cols in matrices:
        down, across = math.ceil(rows / height), math.ceil(cols / width)
        if down * across > target["cores.arrays"] and 4 * cols * down > sram:
            return True  # The partial sums of the cores that share it.
        arrays += down * across
    # A `block` tile holds whole channels, so it leaves rows and columns of its arrays unused.
    fill = 2 / 3 if scatters else 1
    return arrays > fill * target["cores.count"] * target["cores.arrays"]
