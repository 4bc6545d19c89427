"""Sweeps, through the function and the command."""

import contextlib
import csv
import shutil
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest

import cimc
from cimc.sweep import Subject, subject, sweep, workers
from cimc.sweep.question import mark_front

GRID = {"sram.kib": [4, 64], "cores.count": [1, 4]}


def python(*args):
    return [sys.executable, "-m", *map(str, args)]


def command(*args):
    return subprocess.run(python("cimc.sweep", *args), capture_output=True, text=True)


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def count_calls(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *a, **k: calls.append(a) or real(*a, **k))
    return calls


def test_each_point_equals_a_compile_and_the_model_is_quantized_once(demo, monkeypatch):
    quantizations = count_calls(monkeypatch, subject, "quantize")
    rows = sweep(Subject(demo.model, demo.calib), GRID | {"schedule": ["auto", "layerwise"]})
    assert len(rows) == 8 and len(quantizations) == 1
    quantized = cimc.quantize(demo.model, demo.calib)
    for row in rows:
        target = cimc.Target("sram-edge", {key: row[key] for key in GRID})
        want = quantized.compile(target, schedule=row["schedule"]).statistics
        for name in ("cycles", "energy_uj", "area_mm2", "power_mw"):
            assert row[name] == want[name]


def test_an_infeasible_point_is_recorded_with_its_reason(demo):
    grid = {"cores.count+cores.arrays": [1, 8], "array.block_rows": [256, 512]}
    small, impossible, large, _ = sweep(demo.model, grid, targets=["pcm-64"])
    assert small["status"] == "infeasible" and "cells" in small["reason"]
    assert impossible["status"] == "infeasible" and "block_rows" in impossible["reason"]
    assert large["status"] == "ok" and large["pareto"]


def test_top1_follows_the_analog_settings(demo):
    images, labels = np.load(demo.test)["image"][:40], np.loadtxt(demo.labels)[:40]
    model = Subject(demo.model, demo.calib, iter(images), labels)
    coarse, fine = sweep(model, {"analog.adc_bits": [2, 8]}, targets=["pcm-64"])
    assert coarse["top1"] < 0.7 < fine["top1"]
    assert coarse["energy_uj"] < fine["energy_uj"]


def test_an_interrupted_sweep_resumes(demo, tmp_path, monkeypatch):
    output, real = tmp_path / "sweep.csv", workers.evaluate

    def interrupt(model, point):
        if point.values["sram.kib"] == 64:
            time.sleep(0.2)
            raise KeyboardInterrupt
        return real(model, point)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(workers, "evaluate", interrupt)
        sweep(demo.model, GRID, output=output, jobs=1)
    assert not output.exists()
    with open(f"{output}.journal", "a") as journal:
        journal.write('\n{"cut sh')

    want = sweep(demo.model, GRID)
    evaluations = count_calls(monkeypatch, workers, "evaluate")
    for reused in (2, 4):
        rows = sweep(demo.model, GRID, output=output)
        assert (rows, rows.reused, len(evaluations)) == (want, reused, 2)


def test_a_change_in_any_weight_file_is_noticed(demo, tmp_path):
    model, output = tmp_path / "model.onnx", tmp_path / "out.csv"
    onnx.save(
        onnx.load(demo.model), model, save_as_external_data=True, all_tensors_to_one_file=False
    )
    assert [sweep(model, {}, output=output).reused for _ in range(2)] == [0, 1]
    weights = tmp_path / "classifier.weight"
    (-np.fromfile(weights, np.float32)).tofile(weights)
    assert "1 ok; 0 reused" in command(model, "-o", output).stdout
    assert "1 ok; 1 reused" in command(model, "-o", output).stdout


def test_a_journal_of_the_first_release_is_kept_but_not_trusted(root, demo, tmp_path):
    old = (root / "tests/fixtures/sweep-1.csv.journal").read_text()
    (journal := tmp_path / "out.csv.journal").write_text(old)
    rows = sweep(demo.model, GRID, output=tmp_path / "out.csv")
    assert rows == sweep(demo.model, GRID) and rows.reused == 0
    assert journal.read_text().startswith(old + "\n")


def test_a_changed_target_file_is_measured_again(demo, tmp_path):
    cycles = []
    for cores in (1, 4):
        (tmp_path / "chip.toml").write_text(cimc.Target(settings={"cores.count": cores}).to_toml())
        [row] = sweep(demo.model, {}, targets=[tmp_path / "chip.toml"], output=tmp_path / "s.csv")
        cycles.append(row["cycles"])
    assert cycles[0] > cycles[1]


def test_the_front_holds_the_points_that_nothing_beats():
    points = [(1, 0.5), (1, 0.4), (2, 0.5), (2, 0.9), (2, 0.9), (3, 0.8)]
    rows = [{"status": "ok", "cycles": cycles, "top1": top1} for cycles, top1 in points]
    mark_front(rows, ("cycles", "top1"))
    assert [row["pareto"] for row in rows] == [True, False, False, True, True, False]


def test_the_command_writes_a_csv_and_a_plot_and_names_stay_text(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = '=$\\bad{$,".onnx'
    shutil.copy(demo.model, name)
    done = command(name, "--set", "sram.kib=4,64", "--mapping", "im2col,auto", "-o", "out.csv")
    assert done.returncode == 0, done.stderr
    rows = read_csv(tmp_path / "out.csv")
    assert [(row["sram.kib"], row["mapping"]) for row in rows[:2]] == [
        ("4", "im2col"),
        ("4", "auto"),
    ]
    assert {row["model"] for row in rows} == {f"'{name}"}
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "sram.kb=4,8"], "sram.kb"),
        (["--schedule", "auto,best"], "best"),
        (["--axes", "cycles,watts"], "watts"),
        (["--require", "area_mm2"], "in quotes for the shell"),
        (["--require", "area_mm2<1,5"], "not a limit"),
        (["--require", "area<10"], "area_mm2"),
        (["--maximize", "top1"], "no such figure"),
        (["--minimize", "edp", "--maximize", "utilisation"], "there are two"),
        (["--frame-rate", "0"], "above 0"),
        (["--winner", "best.toml"], "needs a goal"),
        (["--set", "sram.kb=1,2,3,4,5,6", "--search", "5"], "sram.kb"),
        (["--calib", "missing.npz"], "missing.npz"),
        (["-o", "model.onnx"], "also an input"),
        (["-o", "no/folder.csv"], "cannot be written"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(demo, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo.model, tmp_path)
    done = command("model.onnx", "-o", "out.csv", *options)
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


@contextlib.contextmanager
def process(*args):
    with subprocess.Popen(python(*args)) as child:
        try:
            yield child
        finally:
            child.kill()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_cluster_finishes_although_a_worker_is_killed(demo, tmp_path):
    from distributed import Client

    sizes, output, journal = range(8, 68), tmp_path / "out.csv", tmp_path / "out.csv.journal"
    place = ["--host", "127.0.0.1", "--scheduler-file", tmp_path / "scheduler.json"]
    place += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["dask", "worker", *place, "--nthreads", "1", "--no-nanny"]
    with (
        process("dask", "scheduler", *place, "--port", "0"),
        process(*worker) as victim,
        process(*worker),
        Client(scheduler_file=tmp_path / "scheduler.json", timeout=120) as client,
    ):
        client.wait_for_workers(2, timeout=120)
        options = ["--set", f"sram.kib={','.join(map(str, sizes))}", "--calib", demo.calib]
        options += ["--scheduler", client.scheduler.address, "-o", output]
        with process("cimc.sweep", demo.model, *options) as sweeping:
            wait_for(lambda: journal.exists() or sweeping.poll() is not None)
            victim.kill()
            assert len(journal.read_text().splitlines()) < len(sizes)
            assert sweeping.wait(120) == 0
        search = {"search": 12, "minimize": "energy_uj"}
        searched = sweep(
            demo.model, {"sram.kib": sizes}, scheduler=client.scheduler.address, **search
        )
    assert searched == sweep(demo.model, {"sram.kib": sizes}, **search)
    want = sweep(Subject(demo.model, demo.calib), {"sram.kib": sizes})
    assert [int(row["cycles"]) for row in read_csv(output)] == [row["cycles"] for row in want]
