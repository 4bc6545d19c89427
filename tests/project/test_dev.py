"""./dev's set-up, against a release folder on disk and a package manager that only keeps a log."""

import hashlib
import os
import shutil
import subprocess

import pytest

MANAGER = b"""#!/bin/sh
echo "$0 $*" >> "$CIMC_CACHE/log"
[ ! -e "$CIMC_CACHE/broken" ] || exit 1
mkdir -p "$5/conda-meta" "$5/bin" && ln -sf /bin/true "$5/bin/python"
"""
TOOLS = "bash cat chmod curl dirname flock grep ln mkdir mv nproc rm sed sha256sum true uname xargs"


class Machine:
    """A checkout on a machine that has no package manager."""

    def __init__(self, root, folder):
        self.folder, self.cache = folder, folder / "cache"
        self.path, self.release = folder / "bin", folder / "release"
        for name in ("dev", "environment.yml", "environment-torch.yml"):
            shutil.copy(root / name, folder)
        self.path.mkdir()
        for tool in TOOLS.split():
            (self.path / tool).symlink_to(shutil.which(tool))
        self.release.mkdir()
        self.asset = self.release / f"micromamba-linux-{os.uname().machine.replace('x86_', '')}"
        self.asset.write_bytes(MANAGER)
        self.asset.with_suffix(".sha256").write_text(hashlib.sha256(MANAGER).hexdigest())

    def dev(self, *args):
        environment = {
            "PATH": self.path,
            "CIMC_CACHE": self.cache,
            "CIMC_MICROMAMBA_RELEASE": self.release.as_uri(),
        }
        command = [self.folder / "dev", *args]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def calls(self):
        log = self.cache / "log"
        return log.read_text().splitlines() if log.exists() else []


@pytest.fixture
def machine(root, tmp_path):
    (tmp_path / "with space").mkdir()
    return Machine(root, tmp_path / "with space")


def test_micromamba_is_downloaded_and_makes_the_environment_once(machine):
    assert machine.dev("exec", "true").returncode == 0
    assert machine.dev("exec", "true").returncode == 0
    [call] = machine.calls()
    assert call.startswith(f"{machine.cache}/micromamba create")
    assert " onnxruntime-cpp=1.24.2=*cpu* " in call


def test_a_download_that_differs_from_its_checksum_is_neither_run_nor_kept(machine):
    machine.asset.write_bytes(MANAGER + b"# changed\n")
    done = machine.dev("exec", "true")
    assert done.returncode == 1 and "checksum" in done.stderr
    assert machine.calls() == [] and list(machine.cache.glob("micromamba*")) == []


def test_a_failed_download_names_the_remedy(machine):
    machine.asset.unlink()
    done = machine.dev("exec", "true")
    assert done.returncode == 1 and "put micromamba, mamba or conda on PATH" in done.stderr


@pytest.mark.parametrize("name", ["micromamba", "mamba", "conda"])
def test_a_manager_on_the_path_is_used(machine, name):
    machine.asset.rename(machine.path / name).chmod(0o755)
    assert machine.dev("exec", "true").returncode == 0
    assert machine.calls()[0].startswith(f"{machine.path / name} create")


def test_a_failed_installation_is_tried_again(machine):
    machine.cache.mkdir()
    (machine.cache / "broken").touch()
    assert machine.dev("exec", "true").returncode != 0
    (machine.cache / "broken").unlink()
    assert machine.dev("exec", "true").returncode == 0
    assert len(machine.calls()) == 2


def test_a_new_package_is_installed_only_on_request(machine):
    machine.dev("setup")
    with (machine.folder / "environment.yml").open("a") as file:
        file.write("  - something-new\n")
    assert "./dev setup" in machine.dev("exec", "true").stderr
    assert len(machine.calls()) == 2
    machine.dev("setup")
    [call] = machine.calls()[2:]
    assert " install " in call and call.endswith("something-new")


def test_an_unknown_command_installs_nothing(machine):
    done = machine.dev("dmeo")
    assert done.returncode == 2 and "Usage" in done.stderr
    assert not machine.cache.exists()
