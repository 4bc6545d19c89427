"""cimc-sweep."""

import argparse
import contextlib
import sys
from collections import Counter
from pathlib import Path

from .._commands import check_outputs, exit_with, format_table
from .._core import Error
from ..options import PlanOptions
from ..target import Setting
from .explore import sweep
from .subject import Row, Subject

EXAMPLES = """\
examples:
  cimc-sweep net.onnx --set sram.kib=128,256,512 --set cores.count=2,4,8 -o sweep.csv
  cimc-sweep a.onnx b.onnx --set array.rows+array.block_rows=128,256 --mapping im2col,auto -o m.csv
  cimc-sweep net.onnx --target pcm-64 --set analog.adc_bits=5,6,7,8 --calib calib.npz \\
      --input test.npz --labels labels.txt --axes analog.adc_bits,top1 -o adc.csv

Run an interrupted sweep again, and it goes on where it stopped."""


def _value(text: str) -> Setting:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return text.strip()


def _values(text: str) -> list[Setting]:
    return [_value(part) for part in text.split(",")]


def _assignment(text: str) -> tuple[str, list[Setting]]:
    name, equals, values = text.rpartition("=")
    if not (name and equals and values):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=A,B,...")
    return name, _values(values)


def _shape(text: str) -> tuple[str, list[int]]:
    name, dimensions = _assignment(text)
    if not all(isinstance(size, int) for size in dimensions):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form INPUT=1,3,224,224")
    return name, list(map(int, dimensions))


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cimc-sweep",
        description="Measures models at each point of a grid, and writes a CSV and a Pareto plot.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL.onnx")
    add("-o", "--output", required=True, type=Path, metavar="OUT.csv")
    add("--plot", type=Path, metavar="FILE", help="a .png, .svg or .pdf (default: OUT.png)")
    add("--axes", default="latency_ms,energy_uj", metavar="X,Y", help="default: %(default)s")
    add("--jobs", type=_positive, metavar="N", help="points at a time (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")

    add = parser.add_argument_group("grid").add_argument
    add("--target", action="append", metavar="NAME|FILE", help="repeatable (default: sram-edge)")
    add("--set", action="append", default=[], type=_assignment, metavar="KEY[+KEY]=A,B,...")
    for name in PlanOptions.__annotations__:
        add(f"--{name.replace('_', '-')}", type=_values, metavar="A,B,...", help="as in compile")

    group = parser.add_argument_group("data", "Only top-1 needs any. Give it once, or per model.")
    add = group.add_argument
    add("--calib", action="append", metavar="DATA")
    add("--input", action="append", metavar="DATA")
    add("--labels", action="append", metavar="FILE")
    add("--shape", action="append", default=[], type=_shape, metavar="INPUT=1,3,224,224")
    add("--constant", action="append", default=[], type=_assignment, metavar="INPUT=NUMBER")
    add("--on-host", action="append", default=[], metavar="PATTERN", help="as in compile")
    return parser


def _subjects(args: argparse.Namespace) -> list[Subject]:
    def for_each_model(option: str) -> list[str | None]:
        given: list[str | None] = getattr(args, option) or [None]
        if len(given) not in (1, len(args.models)):
            cause = f"it is given {len(given)} times for {len(args.models)} models"
            raise Error(f"--{option}: {cause}; give it once, or once for each")
        return given * (len(args.models) // len(given))

    columns = zip(args.models, *map(for_each_model, ("calib", "input", "labels")), strict=True)
    shared = {"shapes": dict(args.shape), "constants": dict(args.constant), "on_host": args.on_host}
    return [Subject(m, c, i, labels, **shared) for m, c, i, labels in columns]


def _print_front(rows: list[Row], columns: list[str]) -> None:
    def cell(value: object) -> str:
        return f"{value:.5g}" if isinstance(value, float) else str(value)

    front = [[cell(row[name]) for name in columns] for row in rows if row["pareto"]]
    if front:
        print(format_table([columns, *front], text_columns=2), end="\n\n")


def _run(args: argparse.Namespace) -> int:
    grid = dict(args.set)
    if len(grid) < len(args.set):
        raise Error(
            "--set: a key is given twice; list all its values in one, as in sram.kib=64,128"
        )
    grid |= {name: values for name in PlanOptions.__annotations__ if (values := vars(args)[name])}
    check_outputs([args.output], [])
    plot = args.plot or args.output.with_suffix(".png")
    axes = tuple(args.axes.split(","))
    rows = sweep(
        _subjects(args),
        grid,
        targets=args.target or ["sram-edge"],
        output=args.output,
        plot=plot,
        axes=axes,
        jobs=args.jobs,
        scheduler=args.scheduler,
    )
    _print_front(rows, list(dict.fromkeys(["model", "target", *grid, *axes])))
    counts = Counter(row["status"] for row in rows)
    print(f"{len(rows)} points: {', '.join(f'{n} {status}' for status, n in counts.items())}")
    print(f"Wrote {args.output} and {plot}")
    for row in rows:
        if row["status"] == "failed":
            print(f"cimc-sweep: {row['model']}: {row['reason']}", file=sys.stderr)
    return 1 if counts["failed"] else 0


def main() -> None:
    exit_with("cimc-sweep", lambda: _run(_parser().parse_args()))
