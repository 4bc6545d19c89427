"""Compares accuracy over time, and speed, with IBM's AIHWKit under the same PCM model.

MODEL is a ResNet-20, or another chain of Conv, Gemm, Relu, Add, Slice, Pad, ReduceMean and Reshape.
CALIB and TEST are .npz files keyed by its input; TEST also holds "labels". It needs PyTorch and
`pip install aihwkit`.

Both sides use differential pairs on 256 rows, one output pixel for each activation, a scale for
each column, global drift compensation, no gain trim and no ADC. AIHWKit draws the read noise once
for each chip and age, so cimc does too.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import torch
from aihwkit.inference import GlobalDriftCompensation, PCMLikeNoiseModel
from aihwkit.nn.conversion import convert_to_analog
from aihwkit.simulator.configs import TorchInferenceRPUConfig
from command import cimc, print_row

AGES = {"fresh": 0, "1 hour": 3600, "1 month": 30 * 86400, "1 year": 365 * 86400}
MATCHING = ["analog.adc_bits=32", "analog.hold_read_noise=true", "analog.gain_trim=false"]
MATCHING += ["cores.count=1", "cores.arrays=8"]  # No room to spare for copies of a layer.
BATCH = 50


class OnnxModule(torch.nn.Module):
    """The graph in PyTorch, with a module for each layer that has weights."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        super().__init__()
        self.graph = graph
        self.constants = {
            tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor))
            for tensor in graph.initializer
        }
        self.layers = torch.nn.ModuleDict(
            {
                str(i): self.layer(n)
                for i, n in enumerate(graph.node)
                if n.op_type in ("Conv", "Gemm")
            }
        )

    def layer(self, node: onnx.NodeProto) -> torch.nn.Module:
        given = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        weight, bias = (self.constants[name] for name in node.input[1:])
        if node.op_type == "Gemm":
            weight = weight if given.get("transB") else weight.T
            module = torch.nn.Linear(weight.shape[1], weight.shape[0])
        else:
            window = tuple(weight.shape[2:]), tuple(given["strides"]), tuple(given["pads"][:2])
            module = torch.nn.Conv2d(weight.shape[1], weight.shape[0], *window)
        module.load_state_dict({"weight": weight, "bias": bias})
        return module

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        values = {**self.constants, self.graph.input[0].name: x}
        for i, node in enumerate(self.graph.node):
            inputs = [values[name] for name in node.input if name]
            values[node.output[0]] = (
                self.layers[str(i)](inputs[0])
                if str(i) in self.layers
                else apply(node.op_type, *inputs)
            )
        return values[self.graph.output[0].name]


def apply(operator: str, x: torch.Tensor, *others: torch.Tensor) -> torch.Tensor:
    match operator:
        case "Relu":
            return x.relu()
        case "Add":
            return x + others[0]
        case "ReduceMean":
            return x.mean(others[0].tolist(), keepdim=True)
        case "Reshape":
            return x.flatten(1)
        case "Pad":
            return torch.nn.functional.pad(x, others[0].view(2, -1).flip(1).T.flatten().tolist())
        case "Slice":
            index = [slice(None)] * x.dim()
            for start, end, axis, step in torch.stack(others).T.tolist():
                index[axis] = slice(start, end, step)
            return x[tuple(index)]
    raise SystemExit(f"this benchmark cannot run {operator}; give it a plain ResNet")


def to_analog(module: torch.nn.Module) -> torch.nn.Module:
    config = TorchInferenceRPUConfig(
        noise_model=PCMLikeNoiseModel(g_max=25.0), drift_compensation=GlobalDriftCompensation()
    )
    config.forward.is_perfect = True
    config.mapping.max_input_size = config.mapping.max_output_size = 256
    config.mapping.weight_scaling_omega = 1.0
    config.mapping.weight_scaling_columnwise = True
    return convert_to_analog(module, config).eval()


def top1(module: torch.nn.Module, images: np.ndarray, labels: np.ndarray) -> float:
    with torch.no_grad():
        scores = torch.cat([module(batch) for batch in torch.from_numpy(images).split(BATCH)])
    return float(np.mean(scores.argmax(1).numpy() == labels))


def spread(accuracies: list[float]) -> str:
    return f"{100 * statistics.mean(accuracies):.1f} ± {100 * statistics.stdev(accuracies):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "calib", "test"):
        parser.add_argument(name, type=Path, metavar=name.upper())
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--trials", type=int, default=8, help="chips; at least 2")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)

    graph = onnx.load(options.model).graph
    with np.load(options.test) as test:
        images = test[graph.input[0].name][: options.images]
        labels = test["labels"][: options.images]
    print(f"Float top-1 on {len(images)} images: {top1(OnnxModule(graph), images, labels):.1%}\n")
    analog = to_analog(OnnxModule(graph))

    print_row(["age", "cimc, %", "AIHWKit, %"], heading=True)
    our_seconds = their_seconds = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        program, inputs, truth = (Path(scratch, name) for name in ("m.cim", "x.npy", "labels.npy"))
        np.save(inputs, images)
        np.save(truth, labels)
        target = ["--target", "pcm-64", "--mapping", "im2col"]
        target += [word for setting in MATCHING for word in ("--set", setting)]
        cimc("compile", options.model, "--calib", options.calib, "-o", program, *target)
        run = ["run", program, "--input", inputs, "--labels", truth, "--threads", 1, "--json"]
        for row, (name, age) in enumerate(AGES.items()):
            chips = ["--trials", options.trials, "--seed", row * options.trials]
            ours = cimc(*run, "--age", age, *chips)
            our_seconds += ours.cpu_seconds
            start, theirs = time.process_time(), []
            for _ in range(options.trials):
                analog.program_analog_weights()
                analog.drift_analog_weights(age)
                theirs.append(top1(analog, images, labels))
            their_seconds += time.process_time() - start
            print_row([name, spread(json.loads(ours.output)["top1_trials"]), spread(theirs)])

    each = 1e3 / (len(AGES) * options.trials * len(images))
    print(f"\nCPU ms an image: cimc {our_seconds * each:.2f}, AIHWKit {their_seconds * each:.2f}")


if __name__ == "__main__":
    main()
