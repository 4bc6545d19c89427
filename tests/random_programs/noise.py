"""Judges whether a quantized model stays close to the float one."""

import numpy as np
import onnx
from graphs import EXACT
from onnx import helper

from cimc.zoo.reference import run_onnx

# An output is close to float if it reaches the first figure, or comes within the second of what
# plain 8-bit rounding after each node gives. Some random graphs amplify noise a great deal.
GOOD_DB = 20
MARGIN_DB = 15
MASKED = -5000


def noisy_output(model, runs, real, exact):
    """What is wrong with some output, or None."""
    plain = None
    for name in real[0]:
        want, got = stacked(real, name), stacked(exact, name)
        if want.dtype.kind != "f":
            if not np.array_equal(want, got):
                return f"'{name}' has other integers"
            continue
        is_masked = name.startswith(EXACT) and want.max() > MASKED / 10
        masked = (
            (want < min(MASKED, -20 * np.abs(want[want > MASKED]).max()))
            if is_masked
            else want < -np.inf
        )
        if (got[masked] > MASKED).any() or not np.isfinite(got[~masked]).all():
            return f"'{name}' has lost a mask, or is not finite"
        if (ratio := variation(want, got, masked)) >= GOOD_DB:
            continue
        if _cancels(model, runs, want, got):
            continue
        plain = plain or run_onnx(_rounded_everywhere(model, runs), runs)
        if ratio < (usual := variation(want, stacked(plain, name), masked)) - MARGIN_DB:
            return f"'{name}' has {ratio:.1f} dB, where plain rounding gives {usual:.1f}"
    return None


def stacked(results, name):
    return np.concatenate([result[name] for result in results])


def variation(want, got, masked):
    """Decibels of each channel's variance over its noise, so that no offset hides the noise."""
    signal, other = (
        np.ma.array(np.where(masked, 0, x), np.float64, mask=masked) for x in (want, got)
    )
    axes = (0, *range(2, want.ndim))
    variance, noise = signal.var(axes), ((signal - other) ** 2).mean(axes)
    # A channel that is constant is judged by its size, and one of zeros by the others'.
    power = (signal**2).mean(axes)
    variance = np.ma.where(
        variance > 1e-10 * power, variance, np.ma.where(power > 0, power, power.max())
    )
    ratio = (noise / np.maximum(variance, 1e-6 * variance.max() + 1e-30)).mean()
    return -10 * np.log10(ratio) if ratio else np.inf


def _cancels(model, runs, want, got):
    """Terms that cancel, as in x - x, leave no signal: the noise is judged by their size."""
    if np.ptp(want, axis=0).max() > 1e-6 * np.abs(want).max():
        return False
    tensors = all_tensors(model, runs)
    sizes = [
        np.abs(x).max() for run in tensors for name, x in run.items() if not name.startswith(EXACT)
    ]
    return np.abs(got - want).max() <= max(sizes) / 100


def all_tensors(model, runs):
    """The values of the inputs and of all nodes' outputs, in each run."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    del probe.graph.output[:]
    for node in probe.graph.node:
        probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output)
    results = run_onnx(probe.SerializeToString(), runs)
    return [run | result for run, result in zip(runs, results, strict=True)]


def _rounded_everywhere(model, runs):
    """The serialized model, with all but its exact tensors rounded to 8 bits over their ranges."""
    tensors = all_tensors(model, runs)
    rounded = onnx.ModelProto()
    rounded.CopyFrom(model)
    graph, nodes = rounded.graph, []

    def round_to_8_bits(name, source, result):
        if name.startswith(EXACT):
            return nodes.append(helper.make_node("Identity", [source], [result]))
        low, high = min(0, *(t[name].min() for t in tensors)), max(t[name].max() for t in tensors)
        step, scaled, whole = f"{name}/step", f"{name}/scaled", f"{name}/whole"
        size = np.float32(max((max(high, 0) - low) / 255, 1e-20))
        graph.initializer.append(onnx.numpy_helper.from_array(size, step))
        nodes.append(helper.make_node("Div", [source, step], [scaled]))
        nodes.append(helper.make_node("Round", [scaled], [whole]))
        nodes.append(helper.make_node("Mul", [whole, step], [result]))

    for name in runs[0]:
        round_to_8_bits(name, name, f"{name}/rounded")
    for node in graph.node:
        names = list(node.output)
        node.input[:] = [f"{name}/rounded" if name in runs[0] else name for name in node.input]
        node.output[:] = [f"{name}/exact" for name in names]
        nodes.append(onnx.NodeProto.FromString(node.SerializeToString()))
        for name in names:
            round_to_8_bits(name, f"{name}/exact", name)
    graph.ClearField("node")
    graph.node.extend(nodes)
    return rounded.SerializeToString()
