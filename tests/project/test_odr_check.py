"""The check for types that share a name, on a project of two files."""

import subprocess

import pytest

PROJECT = """
cmake_minimum_required(VERSION 3.28)
project(two CXX)
include("{root}/cmake/OdrCheck.cmake")
add_library(a STATIC a.cpp)
add_library(b STATIC b.cpp)
cimc_odr_check(a b)
"""


@pytest.mark.parametrize(
    ("fields", "clash"), [("long begin, end", True), ("float begin, end", False)]
)
def test_one_name_for_two_types_fails_the_build(root, tmp_path, fields, clash):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(root=root))
    for name, own in (("a", "float begin, end"), ("b", fields)):
        source = f"struct Span {{ {own}; }}; bool {name}(Span s) {{ return s.begin < s.end; }}"
        (tmp_path / f"{name}.cpp").write_text(source)
    subprocess.run(["cmake", "-G", "Ninja", "."], cwd=tmp_path, check=True)
    done = subprocess.run(["ninja", "odr_check"], cwd=tmp_path, capture_output=True, text=True)
    assert bool(done.returncode) == ("One Definition Rule" in done.stdout) == clash
