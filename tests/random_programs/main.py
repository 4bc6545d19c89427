"""Checks random graphs on random targets, under every schedule and mapping.

Each must match ONNX Runtime on the exported model bit for bit and stay close to the float model, or
be refused because it cannot fit. A failure prints its seed, is shrunk, and is saved.
"""

import argparse
import multiprocessing
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import onnx
from cases import random_case, shrink
from problem import Verdict, judge

import cimc

SECONDS_FOR_A_CASE = 120


def _judge_case(case):
    signal.alarm(SECONDS_FOR_A_CASE)
    try:
        with cimc.thread_limit(1):
            return judge(case.problem())
    finally:
        signal.alarm(0)


class Judge:
    """Judges in a process of its own, so that a crash or a hang is a verdict like any other."""

    def __init__(self):
        self._pool = None

    def __call__(self, case):
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(_judge_case, case).result()
        except BrokenProcessPool:
            self._pool = None
            return Verdict("crash", f"the process died, or took over {SECONDS_FOR_A_CASE} s")


def report(seed, case, verdict, judge_case, folder):
    small = shrink(case, lambda simpler: judge_case(simpler).fault == verdict.fault)
    problem = small.problem()
    problem.save(folder / str(seed))
    print(f"  shrunk, and saved in {folder / str(seed)}: {judge_case(small).detail}")
    print(f"  target: {small.base} {small.settings}\n  plans: {small.plans}")
    print(onnx.printer.to_text(_without_weights(problem.model.graph)), flush=True)


def _without_weights(graph):
    brief = onnx.GraphProto.FromString(graph.SerializeToString())
    for tensor in brief.initializer:
        array = onnx.numpy_helper.to_array(tensor)
        tensor.ClearField("raw_data")
        if array.size <= 8 and array.dtype == "int64":
            tensor.int64_data.extend(array.flat)
    return brief


def main():
    parser = argparse.ArgumentParser(prog="./dev random", description=__doc__)
    add = parser.add_argument
    add("first", nargs="?", type=int, default=0, help="the first seed (default: 0)")
    add("count", nargs="?", type=int, default=1000, help="how many cases (default: 1000)")
    add("--all-plans", action="store_true", help="try all 12 pairs of schedule and mapping, not 4")
    add("--shrink", type=int, default=2, metavar="N", help="failures of each kind (default: 2)")
    add("--save", type=Path, default=Path("build/random"), metavar="DIR", help="for shrunk cases")
    args = parser.parse_args()

    judge_case, start = Judge(), time.perf_counter()
    faults, totals = Counter(), Counter()
    for seed in range(args.first, args.first + args.count):
        case = random_case(seed, args.all_plans)
        verdict = judge_case(case)
        totals.update(exact=verdict.exact, refused=verdict.refused, host=int(verdict.uses_host))
        if verdict.fault:
            faults[verdict.fault] += 1
            print(f"seed {seed}: {verdict.fault}: {verdict.detail}", flush=True)
            if faults[verdict.fault] <= args.shrink:
                report(seed, case, verdict, judge_case, args.save)
    print(
        f"{totals['exact']} programs exact, {totals['refused']} refused,",
        f"{totals['host']} graphs with host steps, in {time.perf_counter() - start:.0f} s",
    )
    for kind, count in faults.most_common():
        print(f"{count:6} {kind}")
    print(f"random: {args.count - faults.total()} passed, {faults.total()} failed")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
