"""A compile takes at most three times its float model, and 300 MB."""

import subprocess
import sys

import numpy as np
from net import Net

# A child's peak starts from its parent's size, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def peak_bytes(cimc, model, calibration):
    command = [cimc.binary, "compile", model, "--calib", cimc.file(calibration), "--threads", "16"]
    return int(
        subprocess.check_output([sys.executable, "-c", LAUNCHER, *command, "-o", cimc.path(".cim")])
    )


def test_neither_depth_nor_threads_multiply_the_maps_held(cimc):
    n = Net("deep")
    x = n.conv(n.input(1, 384, 384), cin=1, cout=32)  # Each map has 19 MB.
    for _ in range(12):
        x = n.conv(n.op("Relu", x), cin=32, cout=32, group=32)
    model = cimc.file(n.model(n.op("GlobalAveragePool", x)))
    assert peak_bytes(cimc, model, n.calibration) < 300e6


def test_calibration_takes_large_maps_in_bands(cimc):
    n = Net("large")
    x = n.conv(n.input(1, 1536, 1024), cin=1, cout=64)  # Each map has 400 MB.
    x = n.conv(n.op("Relu", x), (3, 3), cin=64, cout=64, group=64)
    model = cimc.file(n.model(n.conv(n.op("Relu", x), cin=64, cout=1)))
    assert peak_bytes(cimc, model, {"x": n.samples["x"][:2]}) < 800e6


def test_threads_do_not_multiply_what_the_host_holds(cimc):
    n = Net("attention")
    x = n.dense(n.input(2560, 4), 4)
    scores = n.op("Softmax", n.op("MatMul", x, n.transpose(x, 0, 2, 1)))  # Each has 26 MB.
    model = cimc.file(n.model(n.dense(n.op("MatMul", scores, x), 4)))
    assert peak_bytes(cimc, model, n.calibration) < 300e6


def test_calibration_makes_no_copies_of_heavy_weights(cimc):
    n = Net("heavy")
    x = n.input(1024, 2, 2)
    for _ in range(40):
        x = n.op("Conv", x, n.const(np.eye(1024)[..., None, None]))
    model = cimc.file(n.model(x))
    # Reading takes twice the file.
    assert peak_bytes(cimc, model, n.calibration) < 2 * model.stat().st_size + 100e6
