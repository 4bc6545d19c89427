"""cimc-zoo."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path

from .._commands import check_outputs, exit_with
from .._core import Error
from .cache import default_folder
from .check import Outcome, check
from .manifest import Entry, Manifest, Network, read_manifest
from .records import compare, read_records, update_records
from .report import tally, to_table, write_junit

EXAMPLES = """\
examples:
  cimc-zoo --manifest zoo.toml --update          record the results, in zoo.results.json
  cimc-zoo --manifest zoo.toml --junit zoo.xml   compare with them
  cimc-zoo --manifest zoo.toml resnet18 --target pcm-64"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cimc-zoo",
        description="Checks that a list of models is bit-exact, and costs no more than recorded.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="only these")
    add("--manifest", type=Path, default="zoo.toml", metavar="FILE", help="default: %(default)s")
    add("--target", action="append", metavar="NAME", help="only this one; repeatable")
    add("--junit", type=Path, metavar="FILE", help="also write JUnit XML")
    add("--cache", type=Path, default=default_folder(), metavar="DIR", help="for exported networks")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--update", action="store_true", help="record the results, if all are exact")
    add("--pretrained", action="store_true", help="take weights from Hugging Face where listed")
    return parser


def _select(manifest: Manifest, args: argparse.Namespace) -> list[Entry]:
    models = [entry.name for entry in manifest.entries]
    targets = [target.name for entry in manifest.entries for target in entry.targets]
    for chosen, known in ((args.models, models), (args.target or [], targets)):
        for name in set(chosen) - set(known):
            remedy = f"choose from {', '.join(dict.fromkeys(known))}"
            raise Error(f"{args.manifest}: it does not list {name!r}; {remedy}")

    def narrowed(entry: Entry) -> Entry:
        source = entry.source
        if isinstance(source, Network) and not args.pretrained:
            source = replace(source, pretrained=None)
        chips = [target for target in entry.targets if target.name in (args.target or targets)]
        return replace(entry, source=source, targets=chips)

    return [narrowed(entry) for entry in manifest.entries if entry.name in (args.models or models)]


def _run(args: argparse.Namespace) -> int:
    manifest = read_manifest(args.manifest)
    records_path = args.manifest.with_suffix(".results.json")
    records = read_records(records_path)
    inputs = [args.manifest, *(part for e in manifest.entries for part in astuple(e.source))]
    check_outputs([records_path] if args.update else [], inputs)
    check_outputs([args.junit] if args.junit else [], [*inputs, records_path])

    outcomes: list[Outcome] = []
    for entry in _select(manifest, args):
        own = list(check(entry, args.cache))
        print(f"{entry.name}: {sum(o.seconds for o in own):.1f} s", file=sys.stderr)
        as_recorded = not getattr(entry.source, "pretrained", None)
        for outcome in own:
            compare(outcome, records, manifest.tolerance, judge_noise=as_recorded)
            if args.update:
                outcome.regressions.clear()
        outcomes += own
    if not any(outcome.figures or outcome.failure for outcome in outcomes):
        print("cimc-zoo: no model fits any target", file=sys.stderr)

    passed, failed, skipped = tally(outcomes)
    print(to_table(outcomes), end="\n\n")
    for outcome in outcomes:
        if outcome.failure:
            print(f"{outcome.model} on {outcome.target}: {outcome.failure}")
    if args.junit:
        write_junit(outcomes, args.junit)
    if args.update:
        if not failed:
            update_records(records_path, manifest, outcomes)
        print(f"{'Left as it was' if failed else 'Updated'}: {records_path}")
    print(f"zoo: {passed} passed, {failed} failed, {skipped} skipped")
    return 1 if failed else 0


def main(arguments: Sequence[str] | None = None) -> None:
    exit_with("cimc-zoo", lambda: _run(_parser().parse_args(arguments)))
