"""Outcomes as a table, and as JUnit XML."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from .._commands import format_table, whole_file
from .check import Outcome
from .records import FIGURES


def to_table(outcomes: Sequence[Outcome]) -> str:
    rows = [["model", "target", "result", *FIGURES]]
    for outcome in outcomes:
        result = "FAILED" if outcome.failure else "exact" if outcome.figures else "does not fit"
        cells = [_cell(outcome, name) for name in FIGURES]
        rows.append([outcome.model, outcome.target, result, *cells])
    return format_table(rows, text_columns=3)


def _cell(outcome: Outcome, name: str) -> str:
    if not outcome.figures:
        return ""
    value, change = outcome.figures[name], outcome.changes.get(name)
    text = f"{value:,.0f}" if isinstance(value, int) or value >= 1000 else f"{value:.4g}"
    return f"{text} ({change})" if change else text


def tally(outcomes: Sequence[Outcome]) -> tuple[int, int, int]:
    """How many passed, failed, and were skipped because they do not fit."""
    failed = sum(bool(outcome.failure) for outcome in outcomes)
    skipped = sum(not (outcome.failure or outcome.figures) for outcome in outcomes)
    return len(outcomes) - failed - skipped, failed, skipped


def write_junit(outcomes: Sequence[Outcome], path: Path) -> None:
    def add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
        # XML cannot hold control characters, even escaped.
        texts = {
            key: "".join(c if c.isprintable() else " " for c in str(value))
            for key, value in attributes.items()
        }
        return ElementTree.SubElement(parent, tag, texts)

    _, failed, skipped = tally(outcomes)
    root = ElementTree.Element("testsuites")
    suite = add(
        root, "testsuite", name="zoo", tests=len(outcomes), failures=failed, skipped=skipped
    )
    for outcome in outcomes:
        seconds = f"{outcome.seconds:.3f}"
        case = add(suite, "testcase", classname=outcome.model, name=outcome.target, time=seconds)
        if outcome.failure:
            add(case, "failure", message=outcome.failure)
        elif outcome.refusal:
            add(case, "skipped", message=outcome.refusal)
    ElementTree.indent(root)
    with whole_file(path) as partial:
        ElementTree.ElementTree(root).write(partial, "utf-8", xml_declaration=True)
