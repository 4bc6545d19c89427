"""Models for tests of the commands and their data, written in ONNX's text format."""

import numpy as np
import onnx.parser


def parse(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    for number, node in enumerate(model.graph.node):
        node.name = f"{node.op_type.lower()}{number}"
    return model


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def conv(dims="1, 3, 6, 5"):
    return parse(
        f"g (float[{dims}] x) => (float[?, 4, ?, ?] y) {{ y = Conv(x, w) }}", w=uniform(4, 3, 3, 3)
    )


def two_inputs():
    return parse(
        """g (float[1, 3, 6, 5] a, float[1, 4, 4, 3] b) => (float[1, 4, 4, 3] y) {
            t = Conv(a, w)
            y = Add(t, b)
        }""",
        w=uniform(4, 3, 3, 3),
    )


def with_host_step():
    return parse(
        """g (float[1, 3, 6, 5] x) => (float[1, 4, 4, 3] y) {
            t = Conv(x, w)
            u = Softmax<axis = 1>(t)
            y = Conv(u, v)
        }""",
        w=uniform(4, 3, 3, 3),
        v=uniform(4, 4, 1, 1),
    )


def echo(dims, kind="float"):
    """Gives its input back from the host, so that a test sees just what the model was fed."""
    return parse(f"g ({kind}[{dims}] x) => ({kind}[{dims}] y) {{ y = Trilu(x, k) }}", k=NO_DIAGONAL)


NO_DIAGONAL = np.array(-(10**6), np.int64)  # So low that the upper triangle is everything.
