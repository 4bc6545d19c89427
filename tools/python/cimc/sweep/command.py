"""cimc-sweep."""

import argparse
import contextlib
import sys
from collections import Counter
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from .._commands import check_outputs, exit_with, format_table
from .._core import Error
from ..options import PlanOptions
from ..target import Setting
from .explore import sweep
from .figures import Combination, Row
from .question import DEFAULT_AXES, Limit
from .results import Results
from .subject import Subject

EXAMPLES = """\
examples:
  cimc-sweep net.onnx --set sram.kib=128,256,512 --set cores.count=2,4,8 -o sweep.csv
  cimc-sweep net.onnx --set sram.kib=128,256,512 --set cores.count=1,2,4 \\
      --frame-rate 30 --require 'area_mm2<10' --minimize power_mw -o sweep.csv
  cimc-sweep a.onnx b.onnx --set array.rows+array.block_rows=128,256 --mapping im2col,auto -o m.csv
  cimc-sweep net.onnx --target pcm-64 --set analog.adc_bits=5,6,7,8 --calib calib.npz \\
      --input test.npz --labels labels.txt --axes energy_uj,top1 -o adc.csv

Run an interrupted sweep again, and it goes on where it stopped."""


def _value(text: str) -> Setting:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return text.strip()


def _values(text: str) -> list[Setting]:
    return [_value(part) for part in text.split(",")]


def _flags(text: str) -> list[Setting]:
    known = {"false": False, "true": True}
    return [known.get(str(value).lower(), value) for value in _values(text)]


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


def _constant(text: str) -> tuple[str, ArrayLike]:
    name, _, value = text.rpartition("=")
    try:
        if name and value.endswith(".npy"):
            return name, np.load(value)
        if name and value.lower() in ("true", "false"):
            return name, value.lower() == "true"
        if name:
            return name, [float(part) for part in value.split(",")]
    except (OSError, ValueError, EOFError) as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from error
    raise argparse.ArgumentTypeError(f"{text!r} is not of the form INPUT=VALUE, as in sr=16000")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cimc-sweep",
        description="Measures models on a grid of designs, finds the Pareto front and the best.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL.onnx")
    add("-o", "--output", required=True, type=Path, metavar="OUT.csv")
    add("--plot", type=Path, metavar="FILE", help="a .png, .svg or .pdf (default: OUT.png)")
    add("--winner", type=Path, metavar="FILE", help="the best target (default: OUT.best.toml)")
    add("--jobs", type=_positive, metavar="N", help="points at a time (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")

    add = parser.add_argument_group("question").add_argument
    add("--require", action="append", default=[], metavar="LIMIT", help="as in 'area_mm2<10'")
    add("--minimize", metavar="COLUMN", help="as in area_mm2, power_mw, energy_uj or edp")
    add("--maximize", metavar="COLUMN", help="as in samples_per_second or top1")
    add("--frame-rate", type=float, metavar="N", help="require N samples/s; give power_mw at N")
    add("--combine", choices=get_args(Combination), help="judge a point by all models together")
    add("--axes", default=",".join(DEFAULT_AXES), metavar="X,Y,...", help="default: %(default)s")

    add = parser.add_argument_group("grid").add_argument
    add("--target", action="append", metavar="NAME|FILE", help="repeatable (default: sram-edge)")
    add("--set", action="append", default=[], type=_assignment, metavar="KEY[+KEY]=A,B,...")
    for name, kind in PlanOptions.__annotations__.items():
        option = f"--{name.replace('_', '-')}"
        if kind is bool:
            add(option, type=_flags, nargs="?", const=[True], metavar="false,true", help="or alone")
        else:
            add(option, type=_values, metavar="A,B,...", help="as in compile")
    add("--search", type=_positive, metavar="N", help="measure only N points, which Optuna picks")
    add("--seed", type=int, default=0, metavar="N", help="for the search (default: 0)")

    group = parser.add_argument_group("data", "Only top-1 needs any. Give it once, or per model.")
    add = group.add_argument
    add("--calib", action="append", metavar="DATA")
    add("--input", action="append", metavar="DATA")
    add("--labels", action="append", metavar="FILE")
    add("--score", default="", metavar="OUTPUT", help="as in run")
    add("--shape", action="append", default=[], type=_shape, metavar="INPUT=1,3,224,224")
    add("--constant", action="append", default=[], type=_constant, metavar="INPUT=VALUE")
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
    return [Subject(m, c, i, labels, score=args.score, **shared) for m, c, i, labels in columns]


def _print_rows(title: str, rows: list[Row], columns: list[str]) -> None:
    def cell(value: object) -> str:
        text = f"{value:.5g}" if isinstance(value, float) else str(value)
        return text if text.isprintable() else repr(text)

    if rows:
        cells = [[cell(row[name]) for name in columns] for row in rows]
        print(title, format_table([columns, *cells], text_columns=2), sep="\n", end="\n\n")


def _print_answer(results: Results, args: argparse.Namespace, columns: list[str]) -> None:
    goal = args.minimize or args.maximize
    at_rate = ["samples_per_second", "power_mw"] if args.frame_rate else []
    limited = [Limit.parse(text).column for text in args.require]
    columns = list(dict.fromkeys([*columns, *at_rate, *limited, *filter(None, [goal])]))
    _print_rows("Pareto front:", [row for row in results if row["pareto"]], columns)
    best = [row for row in results if row["best"]]
    _print_rows(f"{'Least' if args.minimize else 'Most'} {goal}:", best, columns)
    _print_rows("Nearest to the limits:", [*filter(None, [results.nearest])], columns)


def _run(args: argparse.Namespace) -> int:
    grid = dict(args.set)
    if len(grid) < len(args.set):
        raise Error(
            "--set: a key is given twice; list all its values in one, as in sram.kib=64,128"
        )
    grid |= {name: values for name in PlanOptions.__annotations__ if (values := vars(args)[name])}
    check_outputs([args.output], [])
    plot = args.plot or args.output.with_suffix(".png")
    axes = [axis.strip() for axis in args.axes.split(",")]
    has_goal = bool(args.minimize or args.maximize)
    winner = args.winner or (args.output.with_suffix(".best.toml") if has_goal else None)
    results = sweep(
        _subjects(args),
        grid,
        targets=args.target or ["sram-edge"],
        require=args.require,
        minimize=args.minimize,
        maximize=args.maximize,
        frame_rate=args.frame_rate,
        combine=args.combine,
        axes=axes,
        search=args.search,
        seed=args.seed,
        output=args.output,
        plot=plot,
        winner=winner,
        jobs=args.jobs,
        scheduler=args.scheduler,
    )
    _print_answer(results, args, ["model", "target", *grid, *axes])
    rows = [row for row in results if row["model"] in args.models]
    counts = Counter(row["status"] for row in rows)
    whole = results.points * len(args.models)
    print(
        f"{len(rows)}{f' of {whole}' if len(rows) < whole else ''} points:",
        f"{', '.join(f'{n} {status}' for status, n in counts.items())};",
        f"{results.reused} reused from the journal",
    )
    print(f"Wrote {args.output}{f', {winner}' if results.best else ''} and {plot}")
    for row in rows:
        if row["status"] == "failed":
            print(f"cimc-sweep: {row['model']}: {row['reason']}", file=sys.stderr)
    verdicts = [row for row in results if row["model"] == results[-1]["model"]]
    asked = has_goal or args.require or args.frame_rate
    unanswered = asked and not any(row["within_limits"] for row in verdicts)
    if unanswered:
        reason = (results.nearest or verdicts[-1])["reason"]
        print(f"cimc-sweep: no point will do ({reason}); widen the grid", file=sys.stderr)
    return 1 if counts["failed"] or unanswered else 0


def main() -> None:
    exit_with("cimc-sweep", lambda: _run(_parser().parse_args()))
