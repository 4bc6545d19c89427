"""compile, run, check, targets and ops."""

import json
import os
import pty
import re
import shlex
import subprocess

import numpy as np
import onnx
import pytest
import small_models
from small_models import uniform

COMMANDS = ["compile", "run", "check", "dump", "asm", "diff", "report", "targets", "ops"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_parse(cimc, command):
    examples = cimc(command, "--help").split("Examples:\n")[1].replace("\\\n", "")
    calls = re.findall(r"cimc ([^>&\n]*)", examples)
    assert calls
    for call in calls:
        assert cimc.attempt(*shlex.split(call), cwd=cimc.folder).returncode in (0, 1), call


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "compile"),
        ("compil", "compil"),
        ("compile m.onnx", "--output is required"),
        ("compile m.onnx -o p --mapping best", "auto, im2col, sdk, block"),
        ("compile m.onnx -o p --batch 0", "--batch"),
        ("compile m.onnx -o p --shape x=1,,3", "--shape"),
        ("compile m.onnx -o p --std 0", "--std"),
        ("compile m.onnx -o p --timing-only --emit-onnx q", "excludes"),
        ("run p -o out.npz", "--input"),
        ("run p --seed -1", "--seed"),
        ("run p --age 3weeks", "--age"),
        ("run p --input x --trials 3", "--labels"),
        ("dump p --code --asm", "excludes"),
    ],
)
def test_bad_usage_has_status_2(cimc, line, words):
    assert words in cimc.error(*line.split(), status=2)


@pytest.mark.parametrize("program", ["digital", "analog"])
def test_the_statistics_add_up(request, program):
    stats = request.getfixturevalue(program).stats
    for parts in (stats["groups"], stats["layers"]):
        for key in ("cycles", "activations", "energy_uj"):
            assert sum(part[key] for part in parts) == pytest.approx(stats[key])
        assert sum(part["macs"] for part in parts) == stats["macs"]["on_arrays"]
        assert sum(p["dram_bytes"]["features"] for p in parts) == stats["dram_bytes"]["features"]
    assert [n for g in stats["groups"] for n in g["layers"]] == [x["name"] for x in stats["layers"]]
    assert sum(stats["energy_breakdown_uj"].values()) == pytest.approx(stats["energy_uj"])
    assert stats["samples_per_second"] * stats["latency_ms"] == pytest.approx(1000)
    assert 0 < stats["bounds"]["cycles"] <= stats["cycles"]
    assert 0 < stats["bounds"]["activations"] <= stats["activations"]
    assert stats["bounds"]["feature_bytes"] == 28 * 28 + 10
    assert 0 < stats["utilisation"] <= 1
    for part in stats["groups"] + stats["layers"]:
        assert part["working_cycles"] >= max(part["cycles"], part["bound_cycles"])
        assert part["utilisation"] <= 1
    assert all(0 < use["peak_bytes"] <= use["capacity_bytes"] for use in stats["memories"].values())
    assert all(bool(layer["mapping"]) == (layer["macs"] > 0) for layer in stats["layers"])


@pytest.mark.parametrize(
    ("setting", "limit"),
    [("dram.bytes_per_cycle=1", "dram"), ("array.activation_cycles=5000", "arrays")],
)
def test_the_limit_is_the_resource_that_was_made_slow(cimc, demo, setting, limit):
    stats = cimc.compile(demo.model, None, "--timing-only", "--set", setting).stats
    assert stats["limit"] == limit
    assert 0.5 < stats["limit_busy"] <= 1


def test_the_summary_has_the_figures_and_a_line_for_each_group_and_layer(cimc, demo, digital):
    text = cimc("compile", demo.model, "--calib", demo.calib, "-o", cimc.path(".cim"), "--layers")
    stats = digital.stats
    assert f"{stats['cycles']:,} cycles" in text
    assert f"{stats['output_snr_db']['scores']:.1f} dB on scores" in text
    assert len(re.findall(r"^ +\d+  (stream|pingpong) ", text, re.M)) == len(stats["groups"])
    assert all(layer["mapping"] in text for layer in stats["layers"])


def test_the_reported_noise_of_a_single_sample_is_its_own(cimc):
    sample = {"x": uniform(1, 3, 6, 5)}
    built = cimc.compile(small_models.conv(), sample)
    assert built.stats["output_snr_db"]["y"] == pytest.approx(built.decibels(sample), abs=0.01)


def test_run_repeats_the_figures_of_compile(cimc, digital):
    unmeasured = {"output_snr_db": {}, "output_variation_db": {}, "held_out_samples": 0}
    assert cimc.json("run", digital.program) == digital.stats | unmeasured


@pytest.mark.parametrize("program", ["digital", "analog"])
def test_the_program_does_not_depend_on_the_threads(request, cimc, demo, program):
    built = request.getfixturevalue(program)
    again = cimc.compile(
        demo.model, demo.calib, "--threads", "1", "--target", built.stats["target"]
    )
    assert again.program.read_bytes() == built.program.read_bytes()


def test_a_batch_gives_the_same_values_and_more_samples_a_second(cimc, demo, digital, few):
    batched = cimc.compile(demo.model, demo.calib, "--batch", "3")
    assert batched.stats["samples_per_second"] > digital.stats["samples_per_second"]
    assert cimc.decibels(digital.run(few.data), batched.run(few.data)) == np.inf


def test_timing_only_gives_the_cycles_but_no_values(cimc, demo, digital, few):
    built = cimc.compile(demo.model, None, "--timing-only")
    assert built.stats["cycles"] == pytest.approx(digital.stats["cycles"], rel=0.02)
    assert "--timing-only" in cimc.error("run", built.program, "--input", few.data)
    assert "--calib" in cimc.error("compile", demo.model, "-o", built.program)


def test_a_model_that_cannot_fit_is_refused_before_calibration(cimc, demo):
    tiny = ["--target", "pcm-64", "--set", "cores.count=1", "--set", "cores.arrays=1"]
    tiny += ["--set", "array.cols=64", "--set", "array.block_cols=64"]
    command = ["compile", demo.model, "--calib", demo.calib, "-o", cimc.path(".cim"), "--verbose"]
    log = cimc.error(*command, *tiny)
    assert ("importing" in log, "calibrating" in log, "fit" in log) == (True, False, True)


def test_host_steps_are_named_and_strict_refuses_them(cimc):
    built = cimc.compile(small_models.with_host_step(), None, "--timing-only")
    (op,) = built.stats["host_ops"]
    assert (op["node"], op["op"]) == ("softmax1", "Softmax")
    assert op["reason"] in cimc("dump", built.program)
    strict = ["compile", built.source, "--timing-only", "--strict", "-o", cimc.path(".cim")]
    assert "softmax1" in cimc.error(*strict)


def test_progress_shows_only_on_a_terminal(cimc, digital, few):
    run = ["run", digital.program, "--input", few.data]
    assert cimc.attempt(*run).stderr == ""
    assert "ms  simulating" in cimc.attempt(*run, "--verbose").stderr
    ours, theirs = pty.openpty()
    cimc.attempt(*run, stderr=theirs, stdout=subprocess.DEVNULL)
    assert b"simulating" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)


def test_saved_tensors_are_those_of_the_source_model(cimc, demo, digital, few):
    saved = digital.run(few.data, "--save-tensor", "*")
    probe = onnx.load(demo.model)
    twins = {name for node in probe.graph.node for name in node.output} & set(saved) - {"scores"}
    assert len(twins) >= 6
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in twins)
    assert cimc.decibels(cimc.reference(probe, few.data), saved) > 20

    codes = digital.run(few.data, "--save-tensor", "0", "--codes")
    (name,) = set(codes) - {"scores"}
    real = saved[name.removesuffix(".codes")].transpose(0, 2, 3, 1)
    assert codes[name].dtype == np.uint8
    assert np.corrcoef(codes[name][..., 0].ravel(), real[..., 0].ravel())[0, 1] > 0.999999
    run = ["run", digital.program, "--input", few.data, "-o", cimc.path(".npz")]
    assert "names no layer" in cimc.error(*run, "--save-tensor", "nothing")


def test_trials_are_the_chips_from_the_seed_up(cimc, analog, few):
    run = ["run", analog.program, "--input", few.data, "--labels", few.labels]
    run += ["--set", "analog.programming_scale=5"]
    result = cimc.json(*run, "--seed", "4", "--trials", "5")
    alone = [cimc.json(*run, "--seed", seed)["top1"] for seed in range(4, 9)]
    assert result["top1_trials"] == alone
    assert result["top1"] == pytest.approx(np.mean(alone))
    assert result["top1_deviation"] == pytest.approx(np.std(alone, ddof=1)) != 0
    assert "--trials" in cimc.error(*run, "--trials", "3", "--ideal")


def test_analog_options_reach_the_chip(cimc, digital, analog, few):
    ideal = analog.run(few.data, "--ideal")
    fresh = cimc.decibels(ideal, analog.run(few.data))
    assert cimc.decibels(ideal, analog.run(few.data, "--set", "analog.adc_bits=3")) < fresh - 3
    aged = analog.run(few.data, "--age", "30d")
    assert cimc.decibels(ideal, aged) < fresh
    assert cimc.decibels(aged, analog.run(few.data, "--age", 30 * 86400)) == np.inf
    for program, setting, words in (
        (analog, "sram.kib=64", "cimc compile"),
        (analog, "analog.cell_bits=2", "cimc compile"),
        (analog, "analog.adc_bit=2", "adc_bit"),
        (digital, "analog.adc_bits=4", "digital"),
    ):
        assert words in cimc.error("run", program.program, "--input", few.data, "--set", setting)
        assert words in cimc.error("run", program.program, "--set", setting)


def test_check_agrees_with_onnx_runtime(cimc, demo, digital, few):
    arguments = ["check", demo.model, digital.program, "--input", few.data, "--labels", few.labels]
    result = cimc.json(*arguments)
    scores = cimc.reference(demo.model, few.data)["scores"]
    assert result["samples"] == 40
    assert result["float_top1"] == np.mean(scores.argmax(1) == few.classes)
    assert result["output_snr_db"]["scores"] == pytest.approx(digital.decibels(few.data), abs=0.01)
    assert all(20 < layer["snr_db"] < 70 for layer in result["layers"])
    assert "analog" not in result
    assert f"{100 * result['top1']:.2f}%" in cimc(*arguments)


def test_check_points_at_the_layer_that_loses_most(cimc):
    outlier = uniform(4, 4, 1, 1)
    outlier[:, 0], outlier[:, 1] = 300, -300  # The twin channels cancel, but their noise does not.
    first = uniform(4, 3, 3, 3)
    first[1] = first[0] * 1.001
    model = small_models.parse(
        """g (float[1, 3, 6, 5] x) => (float[1, 4, 4, 3] y) {
            a = Conv(x, first) b = Relu(a) c = Conv(b, outlier) d = Relu(c) y = Conv(d, last)
        }""",
        first=first,
        outlier=outlier,
        last=uniform(4, 4, 1, 1),
    )
    built = cimc.compile(model, data := cimc.file({"x": uniform(16, 3, 6, 5)}))
    result = cimc.json("check", built.source, built.program, "--input", data)
    assert result["worst_layers"][0] == "conv2"


def test_check_names_the_analog_effect_that_costs_most(cimc, demo, analog, few):
    check = ["check", demo.model, analog.program, "--input", cimc.file({"image": few.images[:2]})]
    for effect, setting in (("adc", "adc_bits=3"), ("stuck_cells", "stuck_on=0.1")):
        result = cimc.json(*check, "--set", f"analog.{setting}")
        assert result["analog"]["effects"][0]["name"] == effect
        assert result["analog"]["output_snr_db"]["scores"] < result["output_snr_db"]["scores"]
    on_arrays = {layer["name"] for layer in analog.stats["layers"] if layer["macs"]}
    assert {layer["name"] for layer in result["analog"]["layers"]} == on_arrays
    assert "read_noise" in cimc(*check)


def test_check_is_not_misled_by_a_host_that_saturates_int8_products(cimc):
    model = small_models.parse(
        """g (float[1, 16, 4, 4] x) => (float[1, 4, 4, 4] y) {
            q = QuantizeLinear(x, fine, zero)
            r = QLinearConv(q, fine, zero, w, fine, signed_zero, coarse, zero)
            y = DequantizeLinear(r, coarse, zero)
        }""",
        w=np.full((4, 16, 1, 1), 127, np.int8),
        fine=np.array(1 / 255, np.float32),
        coarse=np.array(1 / 31, np.float32),
        zero=np.array(0, np.uint8),
        signed_zero=np.array(0, np.int8),
    )
    built, data = cimc.compile(model), cimc.file({"x": 0.9 + uniform(2, 16, 4, 4) / 10})
    snr = cimc.json("check", built.source, built.program, "--input", data)["output_snr_db"]["y"]
    assert snr is None or snr > 40


def test_check_refuses_another_model(cimc, digital, few):
    other = cimc.file(small_models.conv())
    assert "compiled from" in cimc.error("check", other, digital.program, "--input", few.data)


def test_a_printed_target_reads_back(cimc):
    names = [target["name"] for target in cimc.json("targets")["targets"]]
    assert names == [line.split()[0] for line in cimc("targets").splitlines()[1:]]
    assert set(names) == {"sram-edge", "flash-tiny", "pcm-64", "metis"}
    (mine := cimc.path(".toml")).write_text(cimc("targets", "pcm-64", "--set", "cores.count=9"))
    assert cimc.json("targets", mine) == cimc.json("targets", "pcm-64", "--set", "cores.count=9")


def test_ops_lists_the_same_in_each_form(cimc):
    operators = [row["op"] for row in cimc.json("ops")["operators"]]
    assert "Conv" in operators
    assert all(op in cimc("ops") for op in operators[:3])
    assert len(cimc("ops", "--markdown").splitlines()) == len(operators) + 2


def test_check_notices_other_weights_but_not_other_storage(cimc):
    model, data = small_models.conv(), cimc.file({"x": uniform(4, 3, 6, 5)})
    program = cimc.compile(model, data).program

    def check(path):
        done = cimc.attempt("check", path, program, "--input", data, "--json")
        assert json.loads(done.stdout)["other_model"] == ("was not compiled from" in done.stderr)
        return done.stderr

    retrained = small_models.conv()
    weights = uniform(4, 3, 3, 3)
    weights[3, 2, 2, 2] += 0.01
    retrained.graph.initializer[0].raw_data = weights.tobytes()
    assert "was not compiled from" in check(cimc.file(retrained))
    model.doc_string = "Saved again."
    onnx.save(model, moved := cimc.path(".onnx"), save_as_external_data=True, size_threshold=0)
    assert check(moved) == ""
    wider = cimc.file(small_models.conv("1, 3, 6, 6"))
    assert "compiled from" in cimc.error("check", wider, program, "--input", data)


def test_check_tells_other_names_and_a_dynamic_batch_from_other_weights(cimc):
    model, data = small_models.with_host_step(), cimc.file({"x": uniform(4, 3, 6, 5)})
    check = [cimc.compile(model, data, "--batch", 2).program, "--input", data, "--json"]
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
    assert cimc.attempt("check", cimc.file(model), *check).stderr == ""
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = "renamed"
    done = cimc.attempt("check", cimc.file(model), *check)
    assert "names some tensors otherwise" in done.stderr
    assert not json.loads(done.stdout)["other_model"]


@pytest.mark.parametrize(("age", "text"), [("30d", "30 d"), ("5400", "1.5 h"), ("0.5s", "0.5 s")])
def test_the_age_is_printed_in_a_fitting_unit(cimc, analog, few, age, text):
    data = cimc.file({"image": few.images[:1]})
    assert f"age {text})" in cimc("run", analog.program, "--input", data, "--age", age)
