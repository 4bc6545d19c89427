"""What needs PyTorch: living in one process with it, the tutorial, and the zoo's exports."""

import re
import subprocess
import sys

import pytest
import torch

import cimc
from cimc.zoo import export
from cimc.zoo.manifest import Network

USE_ALL = """
import sys
model, samples = onnx.load(sys.argv[1]), torch.rand(2, 1, 28, 28)
onnx.checker.check_model(model, full_check=True)
quantized = cimc.quantize(model, samples)
session = onnxruntime.InferenceSession(quantized.export_onnx())
[want] = session.run(None, {"image": samples[:1].numpy()})
assert abs(quantized.compile().run(samples[0])["scores"] - want).max() < 0.1 * abs(want).max()
"""
PACKAGES = ["cimc", "onnx", "onnxruntime", "torch"]
# Between them, these put each package first, and every pair in both orders.
ORDERS = [PACKAGES[i:] + PACKAGES[:i] for i in range(len(PACKAGES))]


@pytest.mark.parametrize("order", ORDERS, ids=" ".join)
def test_the_packages_work_together_in_any_order(demo, order):
    subprocess.run(
        [sys.executable, "-c", f"import {', '.join(order)}{USE_ALL}", demo.model], check=True
    )


def test_the_tutorial_runs(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (root / "docs/tutorial.md").read_text(), re.DOTALL)
    variables = {}
    exec("\n".join(blocks), variables)

    assert variables["snr_db"] > 20
    assert "<html" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "chips.png").read_bytes().startswith(b"\x89PNG")
    rows, sizes = variables["smallest"], variables["grid"]["sram.kib"]
    measured = [row for row in rows if row["status"] == "ok"]
    assert min(row["area_mm2"] for row in measured) < rows.best["area_mm2"]  # Too slow.
    assert variables["program"].statistics["samples_per_second"] >= 30
    assert sum(row["pareto"] for row in measured) >= 3
    assert min(measured, key=lambda row: row["energy_uj"])["sram.kib"] in sizes[1:-1]
    assert variables["frugal"].best["sram.kib"] in sizes[1:-1]
    assert variables["frugal"].reused == len(rows)


def small_network(root):
    return Network(root / "models/networks.py", "UNet", {}, [1, 3, 16, 16], "torchscript", None)


def test_exports_are_seeded(root, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        export.export(small_network(root), tmp_path / name)
    assert (tmp_path / "a/model.onnx").read_bytes() == (tmp_path / "b/model.onnx").read_bytes()


def test_an_export_that_differs_from_pytorch_is_refused(root, tmp_path, monkeypatch):
    real = torch.onnx.export

    def export_with_a_wrong_bias(model, *args, **options):
        model.head.bias += 0.1
        real(model, *args, **options)

    monkeypatch.setattr(torch.onnx, "export", export_with_a_wrong_bias)
    with pytest.raises(cimc.Error, match="agrees with PyTorch to only"):
        export.export(small_network(root), tmp_path)
