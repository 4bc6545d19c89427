"""The zoo's command, on a user's own manifest."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import cimc
from cimc.zoo import command

MANIFEST = """\
format = 1
targets = ["sram-edge", "small.toml"]

[models.demo]
onnx = "model.onnx"
calibration = "calib.npz"
inputs = "calib.npz"
"""


class Zoo:
    def __init__(self, folder, capsys):
        self.folder, self.capsys = folder, capsys
        self.manifest, self.records = folder / "zoo.toml", folder / "zoo.results.json"

    def __call__(self, *args):
        """The exit status, or the error's message, and the standard output."""
        junit = self.folder / "zoo.xml"
        with pytest.raises(SystemExit) as raised:
            command.main(["--manifest", str(self.manifest), "--junit", str(junit), *args])
        return raised.value.code, self.capsys.readouterr().out

    def junit(self, tag):
        return [
            node.get("message") for node in ElementTree.parse(self.folder / "zoo.xml").iter(tag)
        ]

    def scale_record(self, name, factor):
        content = json.loads(self.records.read_text())
        content["results"]["demo"]["sram-edge"][name] *= factor
        self.records.write_text(json.dumps(content))


@pytest.fixture
def zoo(demo, tmp_path, capsys):
    """With its results recorded."""
    shutil.copy(demo.model, tmp_path)
    np.savez(tmp_path / "calib.npz", image=np.load(demo.calib)["image"][:4])
    small = cimc.Target("pcm-64", {"cores.count": 1, "cores.arrays": 1})
    (tmp_path / "small.toml").write_text(small.to_toml())
    zoo = Zoo(tmp_path, capsys)
    zoo.manifest.write_text(MANIFEST)
    assert zoo("--update")[0] == 0
    return zoo


def test_an_unchanged_zoo_passes(zoo):
    status, output = zoo()
    assert status == 0 and output.endswith("zoo: 1 passed, 0 failed, 1 skipped\n")
    assert zoo.junit("failure") == [] and "cells" in zoo.junit("skipped")[0]


def test_a_worsened_schedule_fails_until_it_is_recorded(zoo):
    zoo.manifest.write_text(MANIFEST + 'options = { schedule = "layerwise" }\n')
    status, output = zoo()
    assert status == 1 and "FAILED" in output and "(+" in output
    assert "cycles rose" in zoo.junit("failure")[0]
    assert zoo("--update")[0] == 0 and zoo()[0] == 0


def test_a_wrong_output_fails_and_cannot_be_recorded(zoo, monkeypatch):
    model = onnx.load(zoo.folder / "model.onnx")
    tensor = next(t for t in model.graph.initializer if t.name == "classifier.weight")
    weights = onnx.numpy_helper.to_array(tensor).copy()
    weights[3, :9] *= -1
    tensor.raw_data = weights.tobytes()
    miscompiled = cimc.quantize(model, zoo.folder / "calib.npz")
    real = cimc.QuantizedModel.compile
    monkeypatch.setattr(cimc.QuantizedModel, "compile", lambda _, chip: real(miscompiled, chip))

    zoo.scale_record("cycles", 2)
    before = zoo.records.read_bytes()
    assert zoo()[0] == 1 and "output 'scores'" in zoo.junit("failure")[0]
    assert zoo("--update")[0] == 1 and zoo.records.read_bytes() == before


@pytest.mark.parametrize(
    "name", ["cycles", "latency_ms", "energy_uj", "area_mm2", "feature_bytes", "code_bytes"]
)
def test_a_cost_may_fall_but_rise_only_within_the_tolerance(zoo, name):
    zoo.scale_record(name, 1.25)
    status, output = zoo()
    assert status == 0 and "(-20.0%)" in output
    zoo.scale_record(name, 0.78)
    assert zoo()[0] == 1 and f"{name} rose" in zoo.junit("failure")[0]
    zoo.manifest.write_text("tolerance = 0.05\n" + MANIFEST)
    assert zoo()[0] == 0


def test_power_is_recorded_and_shown_but_not_judged(zoo):
    zoo.scale_record("power_mw", 0.5)
    status, output = zoo()
    assert status == 0 and "(+100.0%)" in output


def test_results_of_the_first_release_are_compared_and_upgraded_model_by_model(root, zoo):
    fixtures = root / "tests/fixtures"
    manifest = (fixtures / "zoo-1.toml").read_text().replace("../..", str(root))
    zoo.manifest.write_text(manifest)
    shutil.copy(fixtures / "zoo-1.results.json", zoo.records)
    old = json.loads(zoo.records.read_text())["results"]["demo"]
    zoo.scale_record("cycles", 0.01)
    status, output = zoo()
    assert status == 1 and "cycles rose" in output and "(new)" in output

    assert zoo("--update", "--target", "sram-edge")[0] == 0 and zoo("--target", "sram-edge")[0] == 0
    new = json.loads(zoo.records.read_text())["results"]["demo"]
    assert new["sram-edge"]["area_mm2"] > 0 and new["flash-tiny"] == old["flash-tiny"]


def test_every_place_in_a_batch_is_checked(zoo, monkeypatch):
    real = cimc.Program.run_each

    def swap_the_last_two(program, samples, **options):
        *rest, a, b = real(program, samples, **options)
        return [*rest, b, a]

    zoo.manifest.write_text(MANIFEST + "options = { batch = 6 }\n")
    assert zoo("--update")[0] == 0
    monkeypatch.setattr(cimc.Program, "run_each", swap_the_last_two)
    assert zoo()[0] == 1 and "sample 4" in zoo.junit("failure")[0]


def test_lost_accuracy_fails(zoo):
    zoo.scale_record("snr_db", 2)
    assert zoo()[0] == 1 and "snr_db fell" in zoo.junit("failure")[0]


def test_a_model_that_no_longer_fits_fails(zoo):
    small = (zoo.folder / "small.toml").read_text()
    (zoo.folder / "small.toml").write_text(cimc.Target("pcm-64").to_toml())
    assert zoo("--update", "--target", "pcm-64")[0] == 0
    (zoo.folder / "small.toml").write_text(small)
    assert zoo()[0] == 1
    [failure] = zoo.junit("failure")
    assert "no longer fits" in failure


def test_a_model_without_a_record_fails(zoo):
    zoo.records.unlink()
    assert zoo()[0] == 1 and "--update" in zoo.junit("failure")[0]


def test_a_manifest_with_a_byte_order_mark_and_crlf_reads_the_same(zoo):
    zoo.manifest.write_text(MANIFEST, encoding="utf-8-sig", newline="\r\n")
    assert zoo()[0] == 0


def test_results_of_a_later_format_are_left_alone(zoo):
    zoo.records.write_text('{"format": 3}')
    assert "newer cimc" in zoo("--update")[0]
    assert zoo.records.read_text() == '{"format": 3}'


def test_a_misspelt_key_or_model_is_named(zoo):
    assert "'dmeo'" in zoo("dmeo")[0]
    zoo.manifest.write_text(MANIFEST.replace("calibration", "calibraton"))
    assert "`calibraton` is not a key" in zoo()[0]


def test_constants_and_on_host_reach_the_compiler_and_the_reference(zoo):
    text = """<ir_version: 8, opset_import: ["" : 17]>
    scaled (float[1, 4] x, float[1] gain) => (float[1, 4] y) { t = Mul(x, gain) y = Relu(t) }"""
    onnx.save(onnx.parser.parse_model(text), zoo.folder / "model.onnx")
    np.savez(zoo.folder / "calib.npz", x=np.random.default_rng(0).standard_normal((16, 4)))
    zoo.manifest.write_text(MANIFEST + "constants = { gain = -3 }\n")
    assert zoo("--update")[0] == 0
    record = json.loads(zoo.records.read_text())["results"]["demo"]["sram-edge"]
    assert record["host_ops"] == 0 and record["snr_db"] > 30
    zoo.manifest.write_text(zoo.manifest.read_text() + 'on_host = ["*"]\n')
    assert zoo()[0] == 1 and "host" in zoo.junit("failure")[0]
