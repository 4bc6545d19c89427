"""What the commands that are written in Python share."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ._core import Error
from .data import FilePath


def exit_with(name: str, command: Callable[[], int]) -> None:
    """Runs a command, and reports bad input as the cimc binary does."""
    try:
        sys.exit(command())
    except (Error, OSError) as error:
        sys.exit(f"{name}: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Gives a name to write to, which replaces `path` if the block succeeds."""
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_outputs(outputs: Sequence[Path], inputs: Iterable[object]) -> None:
    """Refuses, before any work, an output that cannot be written or that would destroy an input."""
    taken = {Path(path).resolve() for path in inputs if isinstance(path, str | os.PathLike)}
    for path in outputs:
        if path.resolve() in taken:
            raise Error(f"{path}: it is also an input or another output; choose another name")
        if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise Error(f"{path}: it cannot be written; name a file in a folder that can")
        taken.add(path.resolve())


def digest_of(path: FilePath) -> str:
    """Stands for the content of a file, or of all the files in a folder."""
    if Path(path).is_dir():
        names = sorted(Path(path).iterdir())
        return hashlib.sha256(str([(p.name, digest_of(p)) for p in names]).encode()).hexdigest()
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def format_table(rows: Sequence[Sequence[str]], text_columns: int) -> str:
    """Aligns the first columns to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )
