"""The Python module."""

import json
import pickle
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest
from onnx import helper

import cimc
from cimc.zoo.reference import first_difference, run_onnx


@pytest.fixture(scope="module")
def images(demo):
    return np.load(demo.test)["image"]


@pytest.fixture(scope="module")
def quantized(demo):
    return cimc.quantize(demo.model, demo.calib)


@pytest.fixture(scope="module")
def program(quantized):
    return quantized.compile()


def saved(program, folder):
    program.save(folder / "saved.cim")
    return (folder / "saved.cim").read_bytes()


def test_the_demo_model_is_small_and_keeps_its_accuracy(demo, program, images):
    assert demo.model.stat().st_size < 500_000
    labels = np.loadtxt(demo.labels)
    top1 = np.mean(program.run(images)["scores"].argmax(1) == labels)
    assert program.top1(demo.test, demo.labels) == program.top1(images, labels) == top1 > 0.9


def test_outputs_equal_the_exported_model(quantized, program, images):
    samples = [{"image": image[None]} for image in images[:5]]
    want = run_onnx(quantized.export_onnx(), samples)
    assert first_difference(want, program.run_each(samples)) is None


def test_the_command_line_gives_the_same_program_and_statistics(demo, tmp_path):
    command = ["cimc", "compile", demo.model, "--calib", demo.calib, "-o", tmp_path / "cli.cim"]
    options = ["--set", "sram.kib=16", "--schedule", "layerwise", "--batch", "2", "--json"]
    printed = json.loads(subprocess.check_output(command + options))
    target = cimc.Target("sram-edge", {"sram.kib": 16})
    program = cimc.compile(demo.model, demo.calib, target=target, schedule="layerwise", batch=2)
    assert saved(program, tmp_path) == (tmp_path / "cli.cim").read_bytes()
    assert set(cimc.Statistics.__annotations__) <= set(program.statistics)
    assert program.statistics.items() <= printed.items()


@pytest.mark.parametrize(
    "form",
    [
        lambda x: {"image": x},
        lambda x: list(x),
        lambda x: (image[None] for image in x),
        lambda x: [{"image": x[:3]}, {"image": x[3:]}],
        lambda x: x.astype(">f8"),
        lambda x: np.asfortranarray(x),
        lambda x: x.tolist(),
    ],
    ids=["dict", "no batch axis", "generator", "batches", "big-endian", "fortran", "lists"],
)
def test_samples_come_in_any_form(program, images, form):
    want = program.run(images[:4])["scores"]
    assert want.shape == (4, 10) and want.dtype == np.float32
    np.testing.assert_array_equal(program.run(form(images[:4]))["scores"], want)


def test_a_proto_and_a_generator_give_what_the_files_give(demo, program, images):
    calibration = iter(np.load(demo.calib)["image"])
    other = cimc.compile(onnx.load(demo.model), calibration)
    np.testing.assert_array_equal(
        other.run(images[:4])["scores"], program.run(images[:4])["scores"]
    )


def test_a_saved_program_loads(program, images, tmp_path):
    program.save(tmp_path / "demo.cim")
    loaded = cimc.load(tmp_path / "demo.cim")
    assert loaded.inputs == [("image", np.float32, (1, 1, 28, 28))]
    assert loaded.statistics["cycles"] == program.statistics["cycles"]
    np.testing.assert_array_equal(loaded.run(images[0])["scores"], program.run(images[0])["scores"])


def test_measure_and_timing_only_agree_with_compile(demo, quantized, program, images):
    timing = cimc.compile(demo.model, timing_only=True)
    for key in ("cycles", "energy_uj", "dram_bytes", "code_bytes"):
        assert quantized.measure()[key] == program.statistics[key]
    for key in ("cycles", "energy_uj"):  # Made-up scales give tables of a slightly different size.
        assert timing.statistics[key] == pytest.approx(program.statistics[key], rel=0.01)
    with pytest.raises(cimc.Error, match="timing"):
        timing.run(images[0])


def test_analog_options_reach_the_simulator(quantized, program, images):
    analog = quantized.compile("pcm-64")
    options = [{}, {"seed": 1}, {"age_seconds": 1e7}, {"settings": {"analog.adc_bits": 5}}]
    results = [analog.run(images[:2], **each)["scores"].tobytes() for each in options]
    assert len(set(results)) == len(options)
    ideal = analog.run(images[:2], ideal=True)["scores"]
    np.testing.assert_array_equal(ideal, program.run(images[:2])["scores"])


def test_outputs_of_varying_shape_need_run_each():
    x, y = (helper.make_tensor_value_info(*a) for a in (("x", 1, [1, 4]), ("y", 7, [2, "n"])))
    graph = helper.make_graph([helper.make_node("NonZero", ["x"], ["y"])], "find", [x], [y])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    samples = np.float32([[0, 0, 0, 0], [1, 0, 2, 0]])
    program = cimc.compile(model, samples)
    assert [result["y"].shape for result in program.run_each(samples)] == [(2, 0), (2, 2)]
    with pytest.raises(cimc.Error, match="run_each"):
        program.run(samples)


def test_errors_carry_the_command_lines_message(tmp_path):
    (tmp_path / "bad.cim").write_bytes(b"not a program")
    with pytest.raises(cimc.Error) as raised:
        cimc.load(tmp_path / "bad.cim")
    done = subprocess.run(["cimc", "run", tmp_path / "bad.cim"], capture_output=True, text=True)
    assert "bad.cim" in str(raised.value) and str(raised.value) in done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schedule": "fastest"}, "auto, threshold, layerwise"),
        ({"shedule": "auto"}, "no such option"),
        ({"batch": 0}, "at least 1"),
        ({"steady": "no"}, "true or false"),
        ({"target": "nonesuch"}, "nonesuch"),
    ],
)
def test_bad_options_are_refused(demo, options, message):
    with pytest.raises(cimc.Error, match=message):
        cimc.compile(demo.model, demo.calib, **options)


def test_a_steady_program_fetches_no_weights(demo):
    quantized = cimc.quantize(demo.model, demo.calib)
    cold, steady = (quantized.measure(steady=flag, objective="edp") for flag in (False, True))
    assert steady["dram_bytes"]["weights"] == 0 < cold["dram_bytes"]["weights"]


def test_bad_samples_are_refused(program, images):
    for samples in ([], [(images[:2], np.arange(2))], ["cat.jpg"], images[:, :, :5]):
        with pytest.raises(cimc.Error):
            program.run(samples)


def test_an_exception_in_the_samples_passes_through(demo, program, images):
    def samples():
        yield from images[:9]
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        program.run(samples())
    with pytest.raises(ZeroDivisionError):
        cimc.quantize(demo.model, samples())


def test_other_threads_run_during_a_compile(quantized):
    # With so long an interval, only a released GIL lets this thread on before the other one ends.
    interval, finished = sys.getswitchinterval(), []
    target = cimc.Target()._native

    def compile_many():
        for _ in range(20):
            quantized._native.compile(target, cimc._core.PlanOptions())
        finished.append(True)

    sys.setswitchinterval(100)
    try:
        (worker := threading.Thread(target=compile_many)).start()
        overlapped = not finished
    finally:
        sys.setswitchinterval(interval)
    worker.join()
    assert overlapped and finished


def test_targets_take_settings_and_survive_pickling():
    target = cimc.Target(cimc.Target("pcm-64", {"sram.kib": 64}), {"cores.count": 3})
    copy = pickle.loads(pickle.dumps(target))
    assert (copy.name, copy["sram.kib"], copy["cores"]["count"]) == ("pcm-64", 64, 3)


def test_a_target_gives_derived_keys_and_derives_them_anew():
    target = cimc.Target("sram-edge")
    faster = cimc.Target(target, {"clock_mhz": 1600})
    assert faster["array.activation_cycles"] == 2 * target["array"]["activation_cycles"]
    assert faster.costs()["area_mm2"] > target.costs()["area_mm2"]


def test_the_stub_matches_the_module(root):
    stub = (root / "tools/python/cimc/_core.pyi").read_text()
    for name, value in vars(cimc._core).items():
        if not name.startswith("_"):
            assert f" {name}" in stub
            if type(value).__name__.startswith("nb_type"):
                assert [m for m in vars(value) if m[0] != "_" and f" {m}" not in stub] == []


def test_ctrl_c_ends_an_endless_run(demo):
    script = f"""
import cimc, itertools, numpy, signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
program = cimc.compile({str(demo.model)!r}, {str(demo.calib)!r})
signal.setitimer(signal.ITIMER_REAL, 0.2)
program.run(itertools.repeat(numpy.zeros((1, 28, 28))))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert b"KeyboardInterrupt" in done.stderr


def test_constants_and_on_host():
    text = """<ir_version: 8, opset_import: ["" : 17]>
    scaled (float[1, 4] x, float[4] gain) => (float[1, 4] y) { t = Mul(x, gain) y = Relu(t) }"""
    x = np.random.default_rng(0).uniform(-1, 1, (16, 4)).astype(np.float32)
    gain = [1, -2, 3, 0.5]
    program = cimc.compile(onnx.parser.parse_model(text), x, constants={"gain": gain}, on_host="*")
    assert [op["op"] for op in program.statistics["host_ops"]] == ["Mul", "Relu"]
    assert np.array_equal(program.run(x)["y"], np.maximum(x * np.float32(gain), 0))
    assert program.run({"x": x, "gain": np.float32(gain)})["y"].shape == x.shape
    with pytest.raises(cimc.Error, match="has 2 for 'gain', which --constant fixed at -2"):
        program.run({"x": x, "gain": np.abs(gain)})
    with pytest.raises(cimc.Error, match="which --constant fixed at 7"):
        cimc.quantize(onnx.parser.parse_model(text), {"x": x, "gain": x}, constants={"gain": 7})
