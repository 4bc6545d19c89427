"""A newcomer's slips get an error or one warning, and sound commands get neither."""

import numpy as np
import pytest
from small_models import conv, echo, parse, two_inputs, uniform


def warnings(cimc, *args):
    done = cimc.attempt(*args)
    assert done.returncode == 0, done.stderr
    return done.stderr.splitlines()


def test_an_output_named_as_another_format_is_refused(cimc, demo, digital, few):
    compile_to = ["compile", demo.model, "--calib", demo.calib, "-o"]
    for command, wrong, right in (
        (compile_to, ".onnx", ".cim"),
        ([*compile_to, cimc.path(".cim"), "--emit-onnx"], ".cim", ".onnx"),
        (["run", digital.program, "--input", few.data, "-o"], ".csv", ".npz"),
        (["run", digital.program, "--trace"], ".npz", ".json"),
        (["report", digital.program, "-o"], ".PDF", ".html"),
    ):
        (old := cimc.path(wrong)).write_text("old")
        assert f"name it {old.with_suffix(right)}" in cimc.error(*command, old)
        assert old.read_text() == "old"
        cimc(*command, cimc.path(".v2"))


def test_assembly_with_any_line_ends_or_nothing(cimc, digital):
    text = "# A comment.\n" + cimc("dump", digital.program, "--asm")
    source, out = cimc.path(".s"), cimc.path(".cim")
    for end in ("\r", "\r\n"):
        source.write_text(text, newline=end)
        cimc("asm", source, "-o", out)
        assert out.read_bytes() == digital.program.read_bytes()
    for text, words in (("", "empty"), ("# Only this.\n", "empty"), ("batch 1", "assembly.md")):
        source.write_text(text)
        assert words in cimc.error("asm", source, "-o", out)


@pytest.mark.parametrize("target", ["sram-edge", "pcm-64"])
def test_wrongly_scaled_data_warns_once(cimc, target):
    x = np.abs(uniform(8, 3, 6, 5))
    built = cimc.compile(conv(), {"x": x}, "--target", target)
    for command in (["run", built.program], ["check", built.source, built.program]):
        assert not warnings(cimc, *command, "--input", cimc.file({"x": 1.2 * x}))
        [line] = warnings(cimc, *command, "--input", cimc.file({"x": 255 * x + 2}))
        assert "input 'x': 100%" in line and "calibrated range is 0" in line


def test_clipping_is_counted_over_all_samples(cimc):
    x = uniform(40, 3, 6, 5)
    built = cimc.compile(conv(), {"x": x})
    x[[17, 39]] *= 255
    for command in (["run", built.program], ["check", built.source, built.program]):
        [line] = warnings(cimc, *command, "--input", cimc.file({"x": x}))
        assert "2 of 40 samples (first sample 17)" in line


@pytest.mark.parametrize(
    "start",
    [
        "t = Relu(x)",
        "p = MaxPool<kernel_shape = [1, 2], pads = [0, 0, 0, 1]>(x) t = Relu(p)",
        "r = Relu(x) t = Mul(r, two)",
        "p = MaxPool<kernel_shape = [2, 1]>(x) q = MaxPool<kernel_shape = [2, 1]>(p) t = Relu(q)",
    ],
)
def test_values_that_the_model_clips_itself_give_no_warning(cimc, start):
    model = parse(
        f"g (float[1, 3, 6, 5] x) => (float[1, 4, ?, 3] y) {{ {start} y = Conv(t, w) }}",
        w=uniform(4, 3, 3, 3),
        two=np.array(2, np.float32),
    )
    data = cimc.file({"x": uniform(8, 3, 6, 5)})
    assert not warnings(cimc, "run", cimc.compile(model, data).program, "--input", data)


def test_a_relu_after_weights_does_not_hide_wrongly_scaled_data(cimc):
    model = parse(
        "g (float[1, 3, 6, 5] x) => (float[1, 4, 4, 3] y) { t = Conv(x, w) y = Relu(t) }",
        w=uniform(4, 3, 3, 3),
    )
    x = uniform(8, 3, 6, 5)
    program = cimc.compile(model, {"x": x}).program
    [line] = warnings(cimc, "run", program, "--input", cimc.file({"x": 255 * x}))
    assert "is clipped" in line


def test_skipped_files_are_counted(cimc, digital, few, tmp_path):
    (folder := tmp_path / "data").mkdir()
    np.save(folder / "0.npy", few.images[0])
    (folder / "labels.txt").touch()
    assert not warnings(cimc, "run", digital.program, "--input", folder)
    for name in ("1.bmp", "2.webp", ".hidden"):
        (folder / name).touch()
    [line] = warnings(cimc, "run", digital.program, "--input", folder)
    assert "skipped 2 files, such as 1.bmp" in line


def test_options_without_effect_warn(cimc, digital, analog, few):
    run = ["run", analog.program, "--input", few.data, "--age", "1d", "--set"]
    for key in ("programming_error", "read_noise", "drift_exponent"):
        [line] = warnings(cimc, *run, f"analog.{key}=0.1")
        assert f"{key}=0.1 has no effect on the pcm device" in line
        assert not warnings(cimc, *run, f"analog.{key}=0.1", "--set", "analog.device=generic")
    assert not warnings(cimc, *run, "analog.read_noise_scale=2")
    [line] = warnings(cimc, "run", digital.program, "--age", "1d")
    assert "digital" in line


def test_messages_say_what_is_meant(cimc, demo):
    assert "s, min, h, d or y" in cimc.error("run", "p", "--age", "1w", status=2)
    assert "commas" in cimc.error("compile", "m", "-o", "p", "--shape", "1x1x56x56", status=2)
    out = ["-o", cimc.path(".cim")]
    text = cimc("compile", cimc.file(echo("1, 4, 4")), "--timing-only", *out)
    assert "samples/s, with no work for the accelerator" in text
    text = cimc("compile", demo.model, "--calib", demo.calib, "--target", "pcm-64", *out)
    assert "for the ideal chip" in text
    text = cimc("compile", demo.model, "--calib", demo.calib, *out)
    assert "signal/noise" in text and "ideal" not in text


def test_constant_calibration_data_warns(cimc):
    x, model = uniform(8, 3, 6, 5), cimc.file(two_inputs())

    def compile_with(a, b):
        data = cimc.file({"a": a, "b": b})
        return warnings(cimc, "compile", model, "--calib", data, "-o", cimc.path(".cim"))

    other = uniform(8, 4, 4, 3)
    assert not compile_with(x, other)
    [line] = compile_with(x[:1], other[:1])
    assert "only 1 calibration sample," in line
    [line] = compile_with(np.zeros_like(x), other)
    assert "input 'a' is 0 throughout" in line
    [line] = compile_with(x[[0] * 8], other[[0] * 8])
    assert "all 8 calibration samples are the same" in line


@pytest.mark.parametrize("axis", ["rows", "cols"])
def test_resizing_the_arrays_alone_names_the_block(cimc, axis):
    command = ["compile", cimc.file(conv()), "--timing-only", "-o", cimc.path(".cim"), "--set"]
    size, block = f"array.{axis}", f"array.block_{axis}"
    assert f"set {block} to 64" in cimc.error(*command, f"{size}=64")
    [line] = warnings(cimc, *command, f"{size}=512")
    assert f"{size} is 512, but {block} stays" in line
    assert not warnings(cimc, *command, f"{size}=512", "--set", f"{block}=64")
    assert not warnings(cimc, *command, "sram.kib=64", "--target", "flash-tiny")


def test_check_on_a_program_without_values_gives_advice_that_it_can_follow(cimc):
    built, data = cimc.compile(conv(), None, "--timing-only"), cimc.file({"x": uniform(1, 3, 6, 5)})
    message = cimc.error("check", built.source, built.program, "--input", data)
    assert "--calib" in message and "leave out" not in message
