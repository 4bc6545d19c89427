"""A newcomer's slips get an error or one warning, and sound commands get neither."""

import numpy as np
import pytest
from small_models import conv, echo, parse, uniform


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


def test_values_that_the_model_clips_itself_give_no_warning(cimc):
    model = parse(
        "g (float[1, 3, 6, 5] x) => (float[1, 4, 4, 3] y) { t = Relu(x) y = Conv(t, w) }",
        w=uniform(4, 3, 3, 3),
    )
    data = cimc.file({"x": uniform(8, 3, 6, 5)})
    assert not warnings(cimc, "run", cimc.compile(model, data).program, "--input", data)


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
    assert "no work for the accelerator" in text and "samples/s" not in text
    text = cimc("compile", demo.model, "--calib", demo.calib, "--target", "pcm-64", *out)
    assert "for the ideal chip" in text
