"""Times compiling and simulating beside ONNX Runtime's quantizer and its int8 inference.

Each FOLDER holds model.onnx and calib.npz. A sample's time is the difference between a long run and
a short one, so it leaves out loading and decoding; "first sample" is a whole run with those.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from command import Usage, cimc, print_row

FEW = 2


@dataclass
class Native:
    quantize_seconds: float
    sample_seconds: float


def measure_native(folder: Path, work: Path, samples: int, repeats: int) -> Native:
    """Also writes the inputs. It has a process of its own, since a child's peak memory starts from
    its parent's."""
    import onnxruntime
    from baseline import quantize_static

    with np.load(folder / "calib.npz") as archive:
        arrays = dict(archive)
    count = min(len(array) for array in arrays.values())
    for size in (1, FEW, FEW + samples):
        np.savez(work / f"{size}.npz", **{k: v[np.arange(size) % count] for k, v in arrays.items()})
    feeds = [{k: v[i : i + 1] for k, v in arrays.items()} for i in range(count)]

    def quantize() -> None:
        quantize_static(folder / "model.onnx", work / "int8.onnx", feeds)

    quantize_seconds = min(timeit.repeat(quantize, number=1, repeat=repeats))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(work / "int8.onnx", options)
    times = timeit.repeat(
        lambda: session.run(None, feeds[0]), timer=time.thread_time, number=10, repeat=repeats + 1
    )
    return Native(quantize_seconds, min(times) / 10)


class Benchmark:
    def __init__(self, folder: Path, work: Path, options: argparse.Namespace) -> None:
        self.folder, self.work, self.options = folder, work, options
        self.program = work / "model.cim"

    def best(self, *arguments: object) -> Usage:
        runs = [cimc(*arguments) for _ in range(self.options.repeats)]
        return min(runs, key=lambda usage: usage.seconds)

    def compile(self) -> Usage:
        files = [self.folder / "model.onnx", "--calib", self.folder / "calib.npz"]
        return self.best("compile", *files, "-o", self.program, "--target", self.options.target)

    def run(self, samples: int, threads: int) -> Usage:
        files = [self.program, "--input", self.work / f"{samples}.npz", "-o", self.work / "y.npz"]
        return self.best("run", *files, "--threads", threads)

    def sample_seconds(self, threads: int) -> float:
        long, short = self.run(FEW + self.options.samples, threads), self.run(FEW, threads)
        return float((long.seconds - short.seconds) / self.options.samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--target", default="sram-edge", help="an analog one runs with its noise")
    parser.add_argument("--samples", type=int, default=48)
    parser.add_argument("--repeats", type=int, default=3, help="each time is the best of these")
    options = parser.parse_args()

    headings = ["model", "compile, s", "quantize_static, s", "ratio", "compile, MB"]
    headings += ["sample, ms", "native int8, ms", "ratio", "two threads", "first sample, s"]
    print_row([*headings, "run, MB", "timing alone, s"], heading=True)
    compiling, simulating = [], []
    for folder in options.folders:
        with tempfile.TemporaryDirectory() as scratch:
            work = Path(scratch)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                job = pool.submit(measure_native, folder, work, options.samples, options.repeats)
                native = job.result()
            benchmark = Benchmark(folder, work, options)
            compiled = benchmark.compile()
            one, two = benchmark.sample_seconds(1), benchmark.sample_seconds(2)
            first, timing = benchmark.run(1, 2), benchmark.best("run", benchmark.program)
        compiling.append(compiled.seconds / native.quantize_seconds)
        simulating.append(one / native.sample_seconds)
        row = [folder.name, f"{compiled.seconds:.2f}", f"{native.quantize_seconds:.2f}"]
        row += [f"{compiling[-1]:.2f}", f"{compiled.peak_mb:.0f}", f"{1e3 * one:.1f}"]
        row += [f"{1e3 * native.sample_seconds:.1f}", f"{simulating[-1]:.2f}", f"{one / two:.2f}x"]
        print_row([*row, f"{first.seconds:.2f}", f"{first.peak_mb:.0f}", f"{timing.seconds:.2f}"])
    print(
        f"\nGeometric means: compiling takes {statistics.geometric_mean(compiling):.2f}x the time "
        f"of quantize_static, a sample {statistics.geometric_mean(simulating):.2f}x native int8."
    )


if __name__ == "__main__":
    main()
