"""Compares the outputs' signal-to-noise ratio with that of ONNX Runtime's quantizer.

Each FOLDER holds a float32 model.onnx, calib.npz and test.npz.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np
import onnx
from baseline import quantize_static
from command import cimc, print_row

from cimc.zoo.reference import decibels, run_onnx

PER_CHANNEL_OPSET = 13


def feeds(path: Path) -> list[dict[str, np.ndarray]]:
    with np.load(path) as archive:
        arrays = dict(archive)
    count = min(map(len, arrays.values()))
    return [{name: x[i : i + 1] for name, x in arrays.items()} for i in range(count)]


def measure(folder: Path, work: Path) -> list[float]:
    """The mean over the outputs, for cimc and for ONNX Runtime."""
    source, ours, theirs = folder / "model.onnx", work / "ours.onnx", work / "theirs.onnx"
    calibration, test = folder / "calib.npz", feeds(folder / "test.npz")
    cimc("compile", source, "--calib", calibration, "-o", work / "a.cim", "--emit-onnx", ours, "-q")
    model = onnx.load(source)
    if any(not opset.domain and opset.version < PER_CHANNEL_OPSET for opset in model.opset_import):
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    onnx.save(model, theirs)
    quantize_static(theirs, theirs, feeds(calibration))
    want = run_onnx(source, test)
    return [statistics.mean(decibels(want, run_onnx(m, test)).values()) for m in (ours, theirs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    print_row(["Trained model", "cimc", "ONNX Runtime"], heading=True)
    gains = []
    for folder in parser.parse_args().folders:
        with tempfile.TemporaryDirectory() as work:
            ours, theirs = measure(folder, Path(work))
        print_row([folder.name, f"{ours:.1f}", f"{theirs:.1f}"])
        gains.append(ours - theirs)
    print(f"\nmean gain {statistics.mean(gains):.1f} dB, median {statistics.median(gains):.1f} dB")


if __name__ == "__main__":
    main()
