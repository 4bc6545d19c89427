"""What loops, phases, pipelines and `--steady` gain, with every bit of the output unchanged."""

import re

import numpy as np
import pytest
from net import Net


def timed(cimc, model, *options):
    return cimc.compile(model, None, "--timing-only", *options).stats


def stack(size, depth=4, channels=32):
    n = Net("stack")
    x = n.conv(n.input(3, 8, 8), (3, 3), cin=3, cout=channels, pads=[1] * 4)
    for _ in range(depth - 1):
        x = n.conv(n.op("Relu", x), (3, 3), cin=channels, cout=channels, pads=[1] * 4)
    for dimension in n.graph.input[0].type.tensor_type.shape.dim[2:]:
        dimension.dim_value = size
    return n.model(x)


def dilated(dilation, size=40, channels=32):
    n = Net("dilated")
    window = {"dilations": [dilation] * 2, "pads": [dilation] * 4}
    return n, n.model(
        n.conv(n.input(channels, size, size), (3, 3), cin=channels, cout=32, **window)
    )


def pools(*kernels, stride=1, kind="MaxPool"):
    """Pools side by side, on channels whose scales and zero points differ."""
    n = Net("pools")
    x = n.input(8, 20, 20)
    x = n.op("Concat", n.conv(x, cin=8, cout=48), n.op("Relu", n.conv(x, cin=8, cout=16)), axis=1)
    windows = [{"kernel_shape": [k, k], "pads": [k // 2] * 4} for k in kernels]
    pooled = [n.op(kind, x, strides=[stride] * 2, **window) for window in windows]
    return n, n.model(n.conv(n.op("Concat", *pooled, axis=1), cin=64 * len(kernels)))


def two_segments():
    n = Net("segments")
    x = n.conv(n.op("Relu", n.conv(n.input(16, 12, 12), (3, 3), cin=16, cout=64)), cin=64, cout=64)
    return n, n.model(n.conv(n.op("Softmax", x, axis=1), (3, 3), cin=64, cout=96))


def test_code_does_not_grow_with_the_pixels(cimc):
    small, large = (timed(cimc, stack(size), "--set", "sram.kib=64") for size in (256, 768))
    assert large["cycles"] > 8 * small["cycles"]
    assert large["code_bytes"] < 2 * small["code_bytes"]


@pytest.mark.parametrize("target", ["sram-edge", "pcm-64"])
def test_code_does_not_grow_with_the_batch(cimc, target):
    few, many = (timed(cimc, stack(32), "--target", target, "--batch", n) for n in (16, 128))
    assert many["code_bytes"] < 2 * few["code_bytes"]


@pytest.mark.parametrize("dilation", [2, 12, 36])
def test_a_dilated_kernel_costs_little_more_than_a_dense_one(cimc, dilation):
    n, model = dilated(dilation)
    built = cimc.compile(model, n.calibration)
    built.assert_exact(n.calibration)
    assert built.stats["cycles"] < 1.5 * timed(cimc, dilated(1)[1])["cycles"]


@pytest.mark.parametrize(("dilation", "channels", "way"), [(2, 4, "phase"), (19, 256, "tap")])
def test_a_dilated_kernel_runs_by_phase_or_by_tap(cimc, dilation, channels, way):
    n, model = dilated(dilation, 20, channels)
    built = cimc.compile(model, n.calibration, "--set", "array.bias_rows=2")
    built.assert_exact(n.calibration)
    assert way in built.stats["layers"][0]["mapping"]


@pytest.mark.parametrize("weight_kib", [8, 256])
def test_a_steady_program_gives_the_same_values_and_fetches_only_features(cimc, weight_kib):
    n, model = two_segments()
    room = "--set", f"weight_buffer.kib={weight_kib}"
    cold, steady = (cimc.compile(model, n.calibration, *room, *o) for o in ([], ["--steady"]))
    np.testing.assert_equal(steady.assert_exact(n.calibration), cold.run(n.calibration))
    assert steady.stats["segments"] == 2
    assert steady.stats["dram_bytes"]["weights"] == steady.stats["dram_bytes"]["program"] == 0
    assert steady.stats["cycles"] < cold.stats["cycles"]
    assert "prologue" in cimc("dump", steady.program, "--asm")
    assert "prologue" not in cimc("dump", cold.program, "--asm")


def test_a_steady_program_fetches_only_the_weights_that_have_no_room(cimc):
    n, model = two_segments()
    small = "--set", "weight_buffer.kib=32", "--set", "cores.count=1", "--set", "cores.arrays=1"
    cold, steady = (cimc.compile(model, n.calibration, *small, *o) for o in ([], ["--steady"]))
    steady.assert_exact(n.calibration)
    assert 0 < steady.stats["dram_bytes"]["weights"] < cold.stats["dram_bytes"]["weights"]


def test_samples_follow_each_other_through_a_pipeline(cimc):
    model = stack(8, depth=12, channels=64)
    one, many = (timed(cimc, model, "--target", "pcm-64", "--batch", n) for n in (1, 16))
    assert one["dram_bytes"]["weights"] == 0
    assert many["cycles"] < 0.6 * 16 * one["cycles"]


def test_a_staggered_pool_works_while_the_arrays_do(cimc):
    n = Net("pooled")
    x = n.conv(n.input(8, 64, 64), (5, 5), cin=8, cout=64, pads=[2] * 4)
    x = n.op("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    x = n.op("Relu", n.conv(x, (5, 5), cin=64, cout=64, pads=[2] * 4))
    model, slow = n.model(n.conv(x, cin=64)), ("--set", "cores.vector_lanes=16")
    command = "compile", cimc.file(model), "-o", cimc.path(".cim"), "--timing-only", "-v"
    assert "staggered" in cimc.attempt(*command, *slow).stderr
    built = cimc.compile(model, n.calibration, *slow)
    built.assert_exact({"x": n.samples["x"][:1]})
    in_turn = timed(cimc, model, *slow, "--schedule", "threshold", "--size-threshold", 1 << 30)
    assert built.stats["cycles"] < 0.9 * in_turn["cycles"]


def pool_windows(cimc, built):
    return re.findall(r"(?:max|sum) (\d+x\d+)", cimc("dump", built.program, "--graph"))


def test_large_max_pools_run_along_one_axis_at_a_time(cimc):
    n, model = pools(5, 13)
    built = cimc.compile(model, n.calibration)
    assert built.decibels(n.calibration) > 25
    assert sorted(pool_windows(cimc, built)) == ["13x1", "1x13", "1x5", "5x1"]
    report = cimc.json("check", built.source, built.program, "--input", cimc.file(n.calibration))
    assert [row["name"] for row in report["layers"]] == [r["name"] for r in built.stats["layers"]]


@pytest.mark.parametrize(("kernel", "stride", "kind"), [(3, 2, "MaxPool"), (13, 1, "AveragePool")])
def test_small_windows_and_averages_stay_whole(cimc, kernel, stride, kind):
    model = pools(kernel, stride=stride, kind=kind)[1]
    built = cimc.compile(model, None, "--timing-only")
    assert pool_windows(cimc, built) == [f"{kernel}x{kernel}"]
