"""A fault leaves old outputs whole, and no partial file."""

import os
import resource
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest


@pytest.fixture
def out(tmp_path):
    """A folder with one old output."""
    (folder := tmp_path / "out").mkdir()
    (folder / "old").write_text("old")
    return folder


def assert_untouched(folder):
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"old": "old"}


@pytest.fixture
def writers(cimc, demo, digital):
    """Commands that lack only the path of an output."""
    (source := cimc.path(".s")).write_text(cimc("dump", digital.program, "--asm"))
    return [
        ["compile", demo.model, "--calib", demo.calib, "-o"],
        ["run", digital.program, "--input", demo.calib, "-o"],
        ["run", digital.program, "--trace"],
        ["report", digital.program, "-o"],
        ["asm", source, "-o"],
    ]


def limit_files_to(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("room", [0, 2600])
def test_a_full_disk(cimc, writers, out, room):
    for command in writers:
        done = cimc.attempt(*command, out / "old", preexec_fn=limit_files_to(room))
        assert (done.returncode, "old: cannot be written" in done.stderr) == (1, True), done.stderr
        assert_untouched(out)


def test_a_folder_that_cannot_be_written(cimc, writers, out):
    for command in writers:
        for path in (out / "missing/file", out / "old/file", out):
            assert f"{path}: cannot be written" in cimc.error(*command, path)
    assert_untouched(out)


def test_no_output_is_replaced_unless_all_can_be(cimc, demo, out):
    command = ["compile", demo.model, "--calib", demo.calib, "-o", out / "old"]
    assert "No space left" in cimc.error(*command, "--emit-onnx", "/dev/full")
    assert_untouched(out)


def test_a_late_bad_sample_leaves_no_output(cimc, digital, few, out):
    images = few.images.copy()
    images[-1] = np.nan
    run = ["run", digital.program, "--input", cimc.file({"image": images}), "-o", out / "old"]
    assert "NaN" in cimc.error(*run, "--vectors", out / "vectors")
    assert_untouched(out)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt(cimc, demo, out, stop):
    os.mkfifo(endless := cimc.path(".npz"))  # Opening it waits for a writer that never comes.
    child = subprocess.Popen(
        [cimc.binary, "compile", demo.model, "--calib", endless, "-o", out / "old"],
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    )
    while len(list(out.iterdir())) < 2 and child.poll() is None:
        time.sleep(0.005)
    child.send_signal(stop)
    assert child.wait(60) == -stop
    assert_untouched(out)


def test_a_closed_pipe_ends_quietly_with_whole_outputs(cimc, demo, digital, out):
    read, write = os.pipe()
    os.close(read)
    done = cimc.attempt(
        "compile", demo.model, "--calib", demo.calib, "-o", out / "old", stdout=write
    )
    os.close(write)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, "")
    assert [path.read_bytes() for path in out.iterdir()] == [digital.program.read_bytes()]


def test_results_that_cannot_be_printed_are_an_error(cimc, digital):
    with open("/dev/full", "w") as full:
        done = cimc.attempt("run", digital.program, stdout=full)
    assert (done.returncode, "standard output" in done.stderr) == (1, True)


def test_an_output_that_names_an_input_is_refused(cimc, demo, digital, few, tmp_path):
    (folder := tmp_path / "data").mkdir()
    model, data, program, target = (tmp_path / n for n in ("m.onnx", "data/x.npz", "p", "t.toml"))
    before = {
        model: demo.model.read_bytes(),
        data: few.data.read_bytes(),
        program: digital.program.read_bytes(),
        target: cimc("targets", "sram-edge").encode(),
    }
    for path, content in before.items():
        path.write_bytes(content)
    (link := tmp_path / "link").symlink_to(model)
    compile_to = ["compile", model, "--calib", folder, "--target", target, "-o"]
    for command in (
        [*compile_to, link],
        [*compile_to, folder / "../data/x.npz"],
        [*compile_to, target],
        [*compile_to, cimc.path(".cim"), "--emit-onnx", model],
        ["run", program, "--input", data, "-o", data],
        ["run", program, "--trace", program],
        ["report", program, "-o", program],
        ["asm", target, "-o", target],
    ):
        assert "is an input of this command" in cimc.error(*command)
    assert {path: path.read_bytes() for path in before} == before
    same = tmp_path / "same"
    assert "two outputs" in cimc.error(*compile_to, same, "--emit-onnx", tmp_path / "data/../same")


def test_an_output_that_names_the_models_weight_file_is_refused(cimc, demo, tmp_path):
    model, weights = tmp_path / "net.onnx", tmp_path / "net.data"
    onnx.save(onnx.load(demo.model), model, save_as_external_data=True, location=weights.name)
    before = weights.read_bytes()
    assert "is an input" in cimc.error("compile", model, "--timing-only", "-o", weights)
    assert weights.read_bytes() == before


def test_an_output_keeps_its_link_and_its_permissions(cimc, digital, out):
    (out / "old").chmod(0o600)
    (out / "link").symlink_to("old")
    cimc("report", digital.program, "-o", out / "link")
    assert (out / "link").is_symlink()
    assert (out / "old").stat().st_mode & 0o777 == 0o600
    assert (out / "old").read_text().startswith("<!doctype html>")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_what_powershell_saves_of_our_output_reads_the_same(cimc, digital, encoding):
    (target := cimc.path(".toml")).write_text(cimc("targets", "pcm-64"), encoding, newline="\r\n")
    assert cimc.json("targets", target) == cimc.json("targets", "pcm-64")
    text = cimc("dump", digital.program, "--asm")
    (source := cimc.path(".s")).write_text(text, encoding, newline="\r\n")
    cimc("asm", source, "-o", again := cimc.path(".cim"))
    assert cimc("dump", again, "--asm") == text
