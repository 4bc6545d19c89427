"""Finished points, kept as they come so that a sweep can resume."""

import contextlib
import hashlib
import json
from pathlib import Path

from .figures import MEASURED, Row
from .grid import Point


def key_of(subject_digest: str, point: Point) -> str:
    """Stands for all that a result depends on, so that a stale one is never used."""
    target = point.target if isinstance(point.target, str) else point.target.to_toml()
    parts = [subject_digest, target, point.plan, MEASURED]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class Journal:
    """One line of JSON for each point. Without a path, it lives in memory."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self.results: dict[str, Row] = {}
        if path and path.exists():
            for line in path.read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):  # A line that a kill cut short.
                    self.results |= json.loads(line)

    def add(self, key: str, result: Row) -> None:
        self.results[key] = result
        if self._path and result["status"] != "failed":
            with self._path.open("a") as file:
                file.write("\n" + json.dumps({key: result}))
