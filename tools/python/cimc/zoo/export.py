"""From a PyTorch network to an ONNX file and samples, checked against PyTorch's own outputs."""

import importlib
import logging
import runpy
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .._core import Error
from .manifest import Network
from .reference import decibels, run_onnx

CALIBRATION_SAMPLES = 2
LEAST_EXPORT_DB = 60


def export(network: Network, folder: Path) -> None:
    torch.manual_seed(0)
    samples = _samples(network.shape, CALIBRATION_SAMPLES + 1)
    calibration, test = samples[:CALIBRATION_SAMPLES], samples[CALIBRATION_SAMPLES:]
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        model = _build(network)
        if network.pretrained:
            _load_weights(model, network.pretrained)
        else:
            _seed_weights(model, calibration)
        results = model.eval()(test)
        outputs = [results] if isinstance(results, torch.Tensor) else list(results)
        expected = {f"output{index}": tensor.numpy() for index, tensor in enumerate(outputs)}
        _write_onnx(model, test, list(expected), network.exporter, folder / "model.onnx")

    actual = run_onnx(folder / "model.onnx", [{"input": test.numpy()}])
    agreement = min(decibels([expected], actual).values())
    if agreement < LEAST_EXPORT_DB:
        cause = f"the exported model agrees with PyTorch to only {agreement:.0f} dB"
        raise Error(f"{network.function}: {cause}; try the other `exporter`")
    np.savez(folder / "calib.npz", input=calibration.numpy())
    np.savez(folder / "test.npz", input=test.numpy())
    np.savez(folder / "expected.npz", **expected)


def _samples(shape: list[int], count: int) -> Any:
    """Noise with structure at several scales, as pictures and spectrograms have."""
    samples = torch.zeros(count, *shape[1:])
    for cell in (1, 4, 16, 64):
        coarse = torch.randn(count, shape[1], *(-(-size // cell) for size in shape[2:]))
        for axis, size in enumerate(shape[2:], 2):
            coarse = coarse.index_select(axis, torch.arange(size) // cell)
        samples += coarse / 2
    return samples


def _build(network: Network) -> Any:
    try:
        if isinstance(network.module, Path):
            function = runpy.run_path(str(network.module))[network.function]
        else:
            function = getattr(importlib.import_module(network.module), network.function)
    except (ImportError, KeyError, AttributeError) as error:
        where = f"{network.module}:{network.function}"
        raise Error(f"{where}: it cannot be loaded ({error}); check `network`") from error
    return function(**network.arguments)


def _seed_weights(model: Any, samples: Any) -> None:
    """Fresh networks have zero biases, blocks that are switched off, and signals that fade layer by
    layer. All of those would hide a wrong result."""
    for parameter in model.parameters():
        if parameter.min() == parameter.max():
            parameter += 0.1 * torch.randn_like(parameter)
    norms = [module for module in model.modules() if hasattr(module, "running_mean")]
    model.eval()
    for norm in norms:
        norm.momentum = None  # Its statistics become those of the samples.
        norm.train()
        if getattr(norm, "bias", None) is not None:
            norm.bias += 1  # With half of all units off, a deep random network amplifies noise.
    if norms:
        model(samples)


def _load_weights(model: Any, repository: str) -> None:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model.load_state_dict(load_file(hf_hub_download(repository, "model.safetensors")))


def _write_onnx(model: Any, sample: Any, outputs: list[str], exporter: str, path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    dynamo = exporter == "dynamo"
    torch.onnx.export(
        model,
        (sample,),
        path,
        input_names=["input"],
        output_names=outputs,
        opset_version=20 if dynamo else 17,
        dynamo=dynamo,
        verbose=False,
    )
