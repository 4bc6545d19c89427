"""Each way to install, used from an empty folder. They build the project, and take minutes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

USE_MODULE = """
import cimc, numpy, sys
assert cimc.__file__.startswith(sys.prefix), cimc.__file__
scores = cimc.compile("model.onnx", "calib.npz").run("test.npz")["scores"]
assert (scores.argmax(1) == numpy.loadtxt("labels.txt")).mean() > 0.9
"""
MANIFEST = """
format = 1
models.demo = { onnx = "model.onnx", calibration = "calib.npz", inputs = "calib.npz" }
"""
CLIENT_CMAKE = """
cmake_minimum_required(VERSION 3.28)
project(client CXX)
find_package(cimc 0.1 REQUIRED)
add_executable(client client.cpp)
target_link_libraries(client PRIVATE cimc::driver)
"""
CLIENT = """
#include <tools/driver.h>

#include <iostream>

int main() {
  const auto model = cimc::QuantizedModel::from("model.onnx", {.calibration = "calib.npz"});
  std::cout << model.compile(cimc::load_target("sram-edge")).statistics().cycles;
}
"""


@pytest.fixture(autouse=True)
def empty_folder(demo, tmp_path, monkeypatch):
    shutil.copytree(demo.model.parent, tmp_path / "work")
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.delenv("PYTHONPATH", raising=False)


def run(*command, **environment):
    done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def run_installed(prefix, name, *args):
    """With no environment at all, so that nothing of the checkout is within reach."""
    return subprocess.check_output([prefix / "bin" / name, *args], env={}, text=True)


def check_command(prefix):
    args = ["compile", "model.onnx", "--calib", "calib.npz", "-o", "demo.cim", "--json"]
    cycles = json.loads(run_installed(prefix, "cimc", *args))["cycles"]
    assert (
        json.loads(run_installed(prefix, "cimc", "run", "demo.cim", "--json"))["cycles"] == cycles
    )
    Path("images").mkdir()
    Image.new("L", (28, 28)).save("images/black.png")
    run_installed(prefix, "cimc", "run", "demo.cim", "--input", "images")
    return cycles


def check_python(prefix):
    run_installed(prefix, "python", "-c", USE_MODULE)
    args = ["model.onnx", "--set", "sram.kib=16,64", "-o", "sweep.csv"]
    assert "2 ok" in run_installed(prefix, "cimc-sweep", *args)
    Path("zoo.toml").write_text(MANIFEST)
    run_installed(prefix, "cimc-zoo", "--update")
    assert "3 passed" in run_installed(prefix, "cimc-zoo")


def test_cmake(root, tmp_path):
    prefix = tmp_path / "prefix"
    run("cmake", "--install", root / "build", "--prefix", prefix)
    cycles = check_command(prefix)
    Path("CMakeLists.txt").write_text(CLIENT_CMAKE)
    Path("client.cpp").write_text(CLIENT)
    run("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix};{sys.prefix}")
    run("cmake", "--build", "build")
    assert run("build/client") == str(cycles)


def test_pip(root, tmp_path):
    """Installs the last commit. The venv stands on the conda environment, and leaves it clean."""
    prefix, scratch = tmp_path / "venv", tmp_path / "scratch"
    scratch.mkdir()
    run(sys.executable, "-m", "venv", "--system-site-packages", prefix)
    cache = {"CMAKE_CXX_COMPILER_LAUNCHER": "ccache", "CCACHE_BASEDIR": scratch, "TMPDIR": scratch}
    cache["CXX"] = shutil.which("c++")
    run(prefix / "bin/pip", "install", f"git+{root.as_uri()}", **cache)
    check_command(prefix)
    check_python(prefix)


def test_conda(root, tmp_path):
    prefix, channel = tmp_path / "prefix", tmp_path / "channel"
    channel.mkdir()
    recipe = ["--recipe", root / "packaging", "--output-dir", channel]
    run("rattler-build", "build", *recipe, "-c", "conda-forge")
    managers = ["micromamba", "mamba", "conda", f"{os.environ['CIMC_CACHE']}/micromamba"]
    manager = next(filter(shutil.which, managers))
    channels = ["--override-channels", "-c", channel.as_uri(), "-c", "conda-forge"]
    run(manager, "create", "-q", "-y", "-p", prefix, *channels, "cimc")
    check_command(prefix)
    check_python(prefix)
