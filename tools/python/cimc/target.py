"""Chips."""

import json
from collections.abc import Mapping
from typing import Any

from . import _core
from .data import FilePath

Setting = bool | int | float | str
Settings = Mapping[str, Setting]


class Target:
    """A built-in target by name, a TOML file or another Target, with settings such as
    `{"sram.kib": 512}` on top."""

    def __init__(self, base: "TargetLike" = "sram-edge", settings: Settings | None = None) -> None:
        self._native: _core.Target
        if isinstance(base, Target):
            self._native = _core.parse_target(base.to_toml(), base.name, spell(settings))
        else:
            self._native = _core.load_target(base, spell(settings))

    @classmethod
    def _wrap(cls, native: _core.Target) -> "Target":
        target = cls.__new__(cls)
        target._native = native
        return target

    @classmethod
    def from_toml(cls, text: str) -> "Target":
        return cls._wrap(_core.parse_target(text, "target text", []))

    @property
    def name(self) -> str:
        return self._native.name

    def to_toml(self) -> str:
        return self._native.to_toml()

    def costs(self) -> dict[str, Any]:
        """What `cimc targets --json` prints: every key, the area, and the costs of one array."""
        costs: dict[str, Any] = json.loads(self._native.to_json())
        return costs

    def __getitem__(self, key: str) -> Any:
        """The given or derived value of a key such as "sram.kib", or a whole section as a dict."""
        values, prefix = self.costs(), key + "."
        section = {k.removeprefix(prefix): v for k, v in values.items() if k.startswith(prefix)}
        return section or values[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return Target.from_toml, (self.to_toml(),)

    def __repr__(self) -> str:
        return f"<cimc.Target {self.name}>"


TargetLike = Target | FilePath


def targets() -> list[str]:
    """The names of the built-in targets."""
    return _core.builtin_targets()


def spell(settings: Settings | None) -> list[str]:
    """The settings as `--set` takes them."""
    return [
        f"{key}={str(value).lower() if isinstance(value, bool) else value}"
        for key, value in (settings or {}).items()
    ]
