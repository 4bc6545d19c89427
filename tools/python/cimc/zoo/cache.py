"""Exported networks, kept outside the project so that each is made once."""

import hashlib
import importlib.metadata
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from .._commands import digest_of
from .._core import Error
from .manifest import ModelFiles, Network


def default_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("CIMC_CACHE") or home / "cimc") / "zoo"


def exported(network: Network, cache: Path) -> ModelFiles:
    folder = cache / _key(network)
    if not folder.exists():
        from .export import export  # PyTorch takes seconds to import.

        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            export(network, Path(scratch))
            try:
                Path(scratch).rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise another run was first.
                    raise
    model, calibration, inputs = folder / "model.onnx", folder / "calib.npz", folder / "test.npz"
    return ModelFiles(model, calibration, inputs, {}, folder / "expected.npz")


def _key(network: Network) -> str:
    """Changes with all that an export depends on."""
    try:
        torch_version = importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError as error:
        remedy = "install it, or list an ONNX file in its place"
        raise Error(f"{network.function}: exporting it needs PyTorch; {remedy}") from error
    if isinstance(network.module, Path):
        network = replace(network, module=digest_of(network.module))
    parts = (network, torch_version, digest_of(Path(__file__).with_name("export.py")))
    return f"{network.function}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:12]}"
