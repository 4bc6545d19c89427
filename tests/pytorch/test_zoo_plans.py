"""What the schedule search promises, on the zoo's networks."""

from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import pytest

import cimc
from cimc.zoo.cache import default_folder, exported
from cimc.zoo.manifest import Network, read_manifest

MANIFEST = read_manifest(Path(__file__).resolve().parents[2] / "models/zoo.toml")
SOURCES = {entry.name: entry.source for entry in MANIFEST.entries if not entry.plan}


def known_miss(reason):
    return pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)


def shapes_of(name):
    source = SOURCES[name]
    if isinstance(source, Network):
        source = exported(replace(source, pretrained=None), default_folder())
    return cimc.quantize(source.onnx, timing_only=True)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((name, "sram-edge") for name in SOURCES),
        *((name, "pcm-64") for name in ("resnet18", "unet", "demo")),
        pytest.param("squeezenet1_1", "pcm-64", marks=known_miss("it is 12% too high")),
        *((name, "flash-tiny") for name in ("keyword_spotter", "dilated_audio", "demo")),
    ],
)
def test_the_cost_model_is_within_10_percent_of_the_simulator(name, target):
    stats = shapes_of(name).measure(target)
    estimate = sum(group["estimated_cycles"] for group in stats["groups"])
    assert estimate == pytest.approx(stats["cycles"], rel=0.1)


@pytest.mark.parametrize("name", ["resnet50", "vgg16", "unet"])
def test_maps_as_large_as_the_sram_stay_on_chip(name):
    stats = shapes_of(name).measure()
    assert stats["dram_bytes"]["features"] <= 1.02 * stats["bounds"]["feature_bytes"]


@pytest.mark.parametrize(
    "name",
    [
        "resnet18",
        "mobilenet_v2",
        "unet",
        pytest.param("super_resolution", marks=known_miss("1 MiB costs 6.5% over 256 KiB")),
    ],
)
def test_more_sram_never_costs_over_5_percent(name):
    model = shapes_of(name)
    targets = [cimc.Target("sram-edge", {"sram.kib": 64 << step}) for step in range(8)]
    cycles = [model.measure(target)["cycles"] for target in targets]
    for count, best_so_far in zip(cycles, accumulate(cycles, min), strict=True):
        assert count <= 1.05 * best_so_far, cycles


@pytest.mark.parametrize("name", ["resnet18", "squeezenet1_1"])
def test_a_resident_pipeline_is_within_3x_of_the_bound(name):
    stats = shapes_of(name).measure("pcm-64")
    assert stats["cycles"] <= 3 * stats["bound_cycles"]


@pytest.mark.parametrize("name", ["resnet18", "squeezenet1_1", "keyword_spotter"])
@pytest.mark.parametrize(("cores", "rows", "kib"), [(1, 1024, 64), (64, 64, 8192), (6, 96, 200)])
def test_auto_is_as_fast_as_the_plain_schedules_away_from_the_presets(name, cores, rows, kib):
    sizes = {"cores.count": cores, "array.rows": rows, "array.block_rows": rows, "sram.kib": kib}
    model, target = shapes_of(name), cimc.Target("sram-edge", sizes)
    auto = model.compile(target).statistics["cycles"]  # Compiling also verifies.
    for kind in ("threshold", "layerwise"):
        assert auto <= 1.02 * model.measure(target, schedule=kind)["cycles"]
