"""Fixtures for all Python tests."""

from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def demo(root):
    """The files of the demo model."""
    folder = root / "models/demo"
    return SimpleNamespace(
        model=folder / "model.onnx",
        calib=folder / "calib.npz",
        test=folder / "test.npz",
        labels=folder / "labels.txt",
    )
