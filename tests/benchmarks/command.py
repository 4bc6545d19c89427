"""Runs the cimc binary, which is $CIMC or build/bin/cimc, and measures what that takes."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

BINARY = Path(os.environ.get("CIMC", Path(__file__).resolve().parents[2] / "build/bin/cimc"))


@dataclass
class Usage:
    output: str
    seconds: float
    cpu_seconds: float
    peak_mb: float


def cimc(*arguments: object) -> Usage:
    start = time.perf_counter()
    with subprocess.Popen([BINARY, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"cimc {arguments[0]} exited with status {process.returncode}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Usage(output, time.perf_counter() - start, cpu_seconds, usage.ru_maxrss / 1024)


def print_row(cells: Sequence[str], heading: bool = False) -> None:
    """One row of a Markdown table."""
    print("|", " | ".join(cells), "|", flush=True)
    if heading:
        print("|---" + "|--:" * (len(cells) - 1) + "|")
