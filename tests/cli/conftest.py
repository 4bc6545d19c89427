"""Fixtures for tests that drive the real binary, which is $CIMC or build/bin/cimc.

def test_a_conv_is_exact(cimc):
    built = cimc.compile(model, {"x": calibration_samples}, "--mapping", "sdk")
    outputs = built.assert_exact({"x": test_samples})
"""

import itertools
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime as ort
import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("CIMC", ROOT / "build/bin/cimc")).resolve()

ort.set_default_logger_severity(4)


def load_arrays(path):
    with np.load(path) as archive:
        return dict(archive)


def reference(model, inputs):
    """ONNX Runtime's outputs. `model` is a path or a proto, `inputs` a dict or an .npz."""
    arrays = inputs if isinstance(inputs, dict) else load_arrays(inputs)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    # ONNX Runtime's rewrites change bits, and one wrongly folds a zero Pad into MaxPool.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = ort.InferenceSession(source, options)
    batches = {
        i.name: i.shape[0] if isinstance(i.shape[0], int) else 1 for i in session.get_inputs()
    }
    runs = min(len(arrays[name]) // batch for name, batch in batches.items())
    results = [
        session.run(None, {k: arrays[k][i * n : (i + 1) * n] for k, n in batches.items()})
        for i in range(runs)
    ]
    return {
        output.name: np.concatenate([np.atleast_1d(result[i]) for result in results])
        for i, output in enumerate(session.get_outputs())
    }


def decibels(want, got):
    """The signal-to-noise ratio of the worst output: infinite where all are equal."""
    ratios = []
    for name, signal in want.items():
        assert (got[name].shape, got[name].dtype) == (signal.shape, signal.dtype), name
        wide = signal.astype(np.float64)
        noise = np.sum((wide - got[name]) ** 2)
        assert np.isfinite(noise), name
        ratios.append(10 * np.log10(np.sum(wide**2) / noise) if noise else np.inf)
    return min(ratios)


class Cimc:
    """The binary, with a scratch folder."""

    binary = BINARY
    load_arrays = staticmethod(load_arrays)
    reference = staticmethod(reference)
    decibels = staticmethod(decibels)

    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count()

    def path(self, suffix):
        """A new name in the scratch folder."""
        return self.folder / f"file{next(self._numbers)}{suffix}"

    def file(self, content):
        """Saves a model or a dict of arrays. A path stays as it is."""
        if isinstance(content, onnx.ModelProto):
            onnx.save(content, path := self.path(".onnx"))
        elif isinstance(content, dict):
            np.savez(path := self.path(".npz"), **content)
        else:
            path = Path(content)
        return path

    def attempt(self, *args, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [BINARY, *map(str, args)]
        return subprocess.run(command, text=True, timeout=600, check=False, **pipes | options)

    def __call__(self, *args):
        """The standard output of a command that must succeed."""
        done = self.attempt(*args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *args):
        return json.loads(self(*args, "--json"))

    def error(self, *args, status=1):
        """The message of a command that must be refused."""
        done = self.attempt(*args)
        assert done.returncode == status, done.stderr
        return done.stderr

    def compile(self, model, calibration=None, *options):
        """`model` is a path or a proto; `calibration` is a path, a dict of arrays or None."""
        source, program = self.file(model), self.path(".cim")
        args = ["compile", source, "-o", program, *options]
        if calibration is not None:
            args += ["--calib", self.file(calibration)]
        exported = None if "--timing-only" in options else self.path(".onnx")
        if exported:
            args += ["--emit-onnx", exported]
        return Compiled(self, source, program, exported, self.json(*args))


@dataclass
class Compiled:
    cimc: Cimc
    source: Path
    program: Path
    exported: Path | None
    stats: dict

    def run(self, inputs, *options):
        """The simulator's outputs, by name."""
        out = self.cimc.path(".npz")
        self.cimc("run", self.program, "--input", self.cimc.file(inputs), "-o", out, *options)
        return load_arrays(out)

    def assert_exact(self, inputs):
        """The ideal simulator's outputs, once they equal ONNX Runtime's on the exported model."""
        got = self.run(inputs, "--ideal")
        assert decibels(reference(self.exported, inputs), got) == np.inf
        return got

    def decibels(self, inputs):
        """The exact outputs' worst signal-to-noise ratio against the source model."""
        return decibels(reference(self.source, inputs), self.assert_exact(inputs))


@pytest.fixture
def cimc(tmp_path):
    return Cimc(tmp_path)


@pytest.fixture(scope="session")
def session_cimc(tmp_path_factory):
    """The same, for fixtures that outlive a test."""
    return Cimc(tmp_path_factory.mktemp("session"))


@pytest.fixture(scope="session")
def digital(session_cimc, demo):
    """The demo model on sram-edge."""
    return session_cimc.compile(demo.model, demo.calib)


@pytest.fixture(scope="session")
def analog(session_cimc, demo):
    """The demo model on pcm-64."""
    return session_cimc.compile(demo.model, demo.calib, "--target", "pcm-64")


@pytest.fixture(scope="session")
def few(session_cimc, demo):
    """The first 40 of the demo's test samples, and their labels."""
    images = load_arrays(demo.test)["image"][:40]
    classes = np.loadtxt(demo.labels, int)[:40]
    np.savetxt(labels := session_cimc.path(".txt"), classes, "%d")
    data = session_cimc.file({"image": images})
    return SimpleNamespace(images=images, classes=classes, data=data, labels=labels)
