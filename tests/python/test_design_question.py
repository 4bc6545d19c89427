"""Limits, goals, several models at once, and the search."""

import csv
import math
import random
import subprocess
import sys

import numpy as np
import onnx.parser
import pytest

import cimc
from cimc.sweep import sweep, workers
from cimc.sweep.figures import MEASURED
from cimc.sweep.question import mark_front

GRID = {"sram.kib": [4, 64, 4096], "cores.count": [1, 4]}


def command(*args):
    words = [sys.executable, "-m", "cimc.sweep", *map(str, args)]
    return subprocess.run(words, capture_output=True, text=True)


@pytest.fixture(scope="module")
def plain(demo):
    return sweep(demo.model, GRID)


def test_the_front_equals_a_comparison_of_all_pairs():
    dice, axes = random.Random(0), ("latency_ms", "energy_uj", "area_mm2")
    rows = [{"status": "ok"} | {axis: dice.randrange(12) for axis in axes} for _ in range(200)]
    mark_front(rows, axes)
    places = [[row[axis] for axis in axes] for row in rows]
    for row, place in zip(rows, places, strict=True):
        beaten = any(all(map(int.__le__, p, place)) and p != place for p in places)
        assert row["pareto"] == (not beaten)


def test_the_smallest_chip_is_on_the_default_front(plain):
    assert min(plain, key=lambda row: row["area_mm2"])["pareto"]
    assert not max(plain, key=lambda row: row["area_mm2"])["pareto"]


@pytest.mark.parametrize(("goal", "pick"), [("minimize", min), ("maximize", max)])
def test_the_best_is_within_the_limits(demo, plain, goal, pick):
    low, *_, high = sorted(row["area_mm2"] for row in plain)
    rows = sweep(
        demo.model, GRID, require=[f"area_mm2>{low}", f"area_mm2 < {high}"], **{goal: "area_mm2"}
    )
    within = [row for row in rows if low < row["area_mm2"] < high]
    assert len(within) == 4 and within == [row for row in rows if row["within_limits"]]
    assert [rows.best] == [row for row in rows if row["best"]]
    assert rows.best == pick(within, key=lambda row: row["area_mm2"])
    assert all(
        "misses area_mm2" in r["reason"] and not r["pareto"] for r in rows if r not in within
    )


@pytest.mark.parametrize("batch", [1, 4])
def test_a_second_at_a_frame_rate_costs_its_frames_and_a_second_of_leakage(demo, batch):
    run = cimc.quantize(demo.model, timing_only=True).measure(batch=batch)
    leaked = run["energy_breakdown_uj"]["leakage"]
    microjoules = 500 * (run["energy_uj"] - leaked) / batch + leaked * 1e3 / run["latency_ms"]
    [row] = sweep(demo.model, {"batch": [batch]}, frame_rate=500)
    assert row["power_mw"] == pytest.approx(microjoules / 1e3)
    assert row["busy_power_mw"] == run["power_mw"]
    assert row["edp"] == pytest.approx(run["energy_uj"] / batch * run["latency_ms"])
    assert not sweep(demo.model, {"batch": [batch]}, frame_rate=1e9)[0]["within_limits"]


def test_the_winner_is_a_target_file_that_gives_its_figures(demo, tmp_path):
    grid = ["--set", "sram.kib=4,64,4096", "--schedule", "layerwise", "-o", tmp_path / "out.csv"]
    done = command(demo.model, *grid, "--frame-rate", 30, "--minimize", "edp")
    assert done.returncode == 0 and "Least edp" in done.stdout
    assert "--schedule layerwise" in (winner := tmp_path / "out.best.toml").read_text()
    run = cimc.quantize(demo.model, timing_only=True).measure(winner, schedule="layerwise")
    rows = sweep(demo.model, {"sram.kib": [4, 64, 4096], "schedule": ["layerwise"]})
    assert run["energy_uj"] * run["latency_ms"] == min(row["edp"] for row in rows)

    done = command(demo.model, *grid, "--require", "area_mm2<0.001", "--minimize", "edp")
    assert done.returncode == 1 and "misses area_mm2<0.001" in done.stderr
    assert "Nearest to the limits" in done.stdout and not winner.exists()


def test_the_winner_names_the_options_that_won(demo, tmp_path):
    options = ["--objective", "edp", "--steady", "false,true", "--minimize", "edp"]
    done = command(demo.model, *options, "-o", tmp_path / "out.csv")
    assert done.returncode == 0, done.stderr
    assert "# Compile with --objective edp --steady\n" in (tmp_path / "out.best.toml").read_text()
    assert (
        "true or false" in command(demo.model, "--steady", "yes", "-o", tmp_path / "a.csv").stderr
    )


@pytest.fixture(scope="module")
def pair(demo):
    text = """<ir_version: 8, opset_import: ["" : 17]>
        g (float[1, 8, 64, 64] x) => (float[1, 8, 32, 32] y) {
            y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        }"""
    return {"demo": demo.model, "pool": onnx.parser.parse_model(text)}


@pytest.mark.parametrize(
    ("how", "merge"), [("worst", max), ("sum", sum), ("geomean", lambda x: math.prod(x) ** 0.5)]
)
def test_several_models_get_one_front(pair, how, merge):
    rows = sweep(pair, GRID, combine=how, frame_rate=1000)
    assert [row["model"] for row in rows[::6]] == ["demo", "pool", "all models"]
    for a, b, both in zip(rows[:6], rows[6:12], rows[12:], strict=True):
        assert both["area_mm2"] == a["area_mm2"] == b["area_mm2"]
        for name in ("latency_ms", "energy_uj"):
            assert both[name] == pytest.approx(merge([a[name], b[name]]))
        assert both["samples_per_second"] == pytest.approx(1e3 / both["latency_ms"])
        leaked_twice = a["leakage_mw"] if how == "sum" else 0
        assert both["power_mw"] == pytest.approx(
            merge([a["power_mw"], b["power_mw"]]) - leaked_twice
        )
    assert 0 < sum(row["pareto"] for row in rows[12:]) < 6


def test_a_limit_holds_for_each_model_unless_they_take_turns(pair):
    quick, slow = sorted(sweep(pair, {}), key=lambda row: row["latency_ms"])
    for how, bound, met in [
        ("geomean", 0.999 * slow["latency_ms"], False),
        (None, slow["latency_ms"], True),
        ("sum", slow["latency_ms"], False),
        ("sum", slow["latency_ms"] + quick["latency_ms"], True),
    ]:
        rows = sweep(pair, {}, combine=how, require=f"latency_ms<={bound}", minimize="area_mm2")
        assert rows.best == (rows[-1] if met else None)
    assert "programmed once" in sweep(pair, {}, targets=["pcm-64"], combine="sum")[-1]["reason"]


BOWL = {
    "sram.kib": [64 * step for step in (7, 3, 1, 9, 5, 2, 10, 4, 8, 6)],
    "cores.count": range(1, 11),
    "cores.arrays": range(1, 11),
    "mapping": ["im2col", "sdk"],
}


@pytest.fixture
def bowl(monkeypatch):
    """Figures whose least energy is at 7 cores, but which need 8 to be fast enough."""

    def evaluate(_, point):
        kib, cores, arrays, mapping = (point.values[name] for name in BOWL)
        if arrays == 1:
            return {"status": "infeasible", "reason": "it does not fit"}
        energy = 10 + abs(kib - 256) / 64 + abs(cores - 7) + abs(arrays - 3) + (mapping != "sdk")
        own = {"energy_uj": energy, "samples_per_second": cores, "area_mm2": kib * cores}
        return {"status": "ok"} | dict.fromkeys(MEASURED, 1) | own

    monkeypatch.setattr(workers, "evaluate", evaluate)


def test_a_search_finds_the_best_in_a_tenth_of_the_points_and_resumes(demo, bowl, tmp_path):
    question = {"minimize": "energy_uj", "frame_rate": 8, "output": tmp_path / "out.csv"}
    rows = sweep(demo.model, BOWL, search=200, **question)
    assert len({tuple(row[name] for name in BOWL) for row in rows}) == len(rows) == 200
    assert [rows.best[name] for name in BOWL] == [256, 8, 3, "sdk"]
    again = sweep(demo.model, BOWL, search=200, jobs=1, **question)
    assert again == rows and again.reused == 200


def test_a_search_without_a_goal_takes_a_grid_too_large_to_list(demo, bowl):
    grid = BOWL | {"clock_mhz": range(100, 1100)}
    with pytest.raises(cimc.Error, match="--search"):
        sweep(demo.model, grid)
    rows = sweep(demo.model, grid, search=30)
    assert (len(rows), rows.points) == (30, 2_000_000) and any(row["pareto"] for row in rows)


def test_constants_and_on_host_reach_the_model_and_the_journal(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17]>
    g (float[1, 2] x, float[2, 2] w) => (float[1, 2] y) { y = MatMul(x, w) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")

    def host_ops(*options):
        done = command(tmp_path / "m.onnx", "-o", tmp_path / "s.csv", *options)
        assert "0 reused" in done.stdout, done.stderr
        (row,) = csv.DictReader((tmp_path / "s.csv").read_text().splitlines())
        return int(row["host_ops"])

    np.save(tmp_path / "w.npy", np.eye(2))
    for value in ("1,2,3,4", "true", tmp_path / "w.npy"):
        assert host_ops("--constant", f"w={value}") == 0
    assert host_ops("--constant", "w=1,2,3,4", "--on-host", "*") == 1


def test_targets_that_share_a_name_are_told_apart(demo):
    targets = ["sram-edge", cimc.Target("sram-edge", {"cores.count": 1})]
    rows = sweep(demo.model, {}, targets=targets, minimize="area_mm2")
    assert [row["target"] for row in rows] == ["sram-edge (1)", "sram-edge (2)"]
    assert rows.best is rows[1]


def test_batches_are_compared_by_the_energy_of_a_sample(demo):
    rows = sweep(demo.model, {"batch": [1, 4]}, minimize="sample_energy_uj")
    assert rows.best["batch"] == 4
    assert rows.best["sample_energy_uj"] == pytest.approx(rows.best["energy_uj"] / 4)
