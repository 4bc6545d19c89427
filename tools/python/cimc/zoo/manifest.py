"""The TOML file that lists a zoo's models."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._core import Error
from ..options import PlanOptions, native_plan
from ..target import Target, targets

FORMAT = 1
_NUMBER = (int, float)
_MANIFEST_KEYS = {"format": int, "targets": list, "tolerance": _NUMBER, "models": dict}
_SHARED_KEYS = {"targets": list, "options": dict, "on_host": list}
_FILE_KEYS = {"onnx": str, "calibration": str, "inputs": str, "shapes": dict, "constants": dict}
_NETWORK_KEYS = {
    "network": str,
    "arguments": dict,
    "shape": list,
    "exporter": str,
    "pretrained": str,
}


@dataclass(frozen=True)
class ModelFiles:
    onnx: Path
    calibration: Path | None
    inputs: Path
    shapes: dict[str, list[int]]
    expected: Path | None = None  # The float outputs for `inputs`, where they are known.
    constants: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Network:
    """A PyTorch model to export."""

    module: str | Path
    function: str
    arguments: dict[str, Any]
    shape: list[int]
    exporter: str
    pretrained: str | None  # A Hugging Face repository.


@dataclass(frozen=True)
class Entry:
    name: str
    source: ModelFiles | Network
    targets: list[Target]
    plan: PlanOptions
    on_host: list[str]


@dataclass(frozen=True)
class Manifest:
    entries: list[Entry]
    tolerance: float  # By what fraction a cost may rise.


def read_manifest(path: Path) -> Manifest:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise Error(f"{path}: {error}; correct it, and save it as UTF-8") from error
    check_format(path, table.get("format"), FORMAT)
    _check_keys(str(path), table, _MANIFEST_KEYS, required=["models"])
    usual = table.get("targets", targets())
    entries = [_entry(path, name, model, usual) for name, model in table["models"].items()]
    return Manifest(entries, table.get("tolerance", 0))


def check_format(path: Path, found: object, known: int) -> None:
    """Earlier formats are read too."""
    if found not in range(1, known + 1):
        remedy = "use a newer cimc" if isinstance(found, int) else f"set `format` to {known}"
        raise Error(f"{path}: its format is {found!r}, and this cimc reads {known}; {remedy}")


def _entry(path: Path, name: str, table: Any, usual_targets: list[str]) -> Entry:
    where, folder = f"{path}: models.{name}", path.parent
    source: ModelFiles | Network
    if not isinstance(table, dict):
        raise Error(f"{where}: it is not a table; write [models.{name}] above its keys")
    if "network" in table:
        _check_keys(where, table, _SHARED_KEYS | _NETWORK_KEYS, required=["shape"])
        source = _network(where, folder, table)
    else:
        _check_keys(where, table, _SHARED_KEYS | _FILE_KEYS, required=["onnx", "inputs"])
        calibration = folder / table["calibration"] if "calibration" in table else None
        onnx, inputs = folder / table["onnx"], folder / table["inputs"]
        source = ModelFiles(
            onnx, calibration, inputs, table.get("shapes", {}), constants=table.get("constants", {})
        )
    names = map(str, table.get("targets", usual_targets))
    chips = [Target(name if name in targets() else folder / name) for name in names]
    if not chips or len({chip.name for chip in chips}) < len(chips):
        raise Error(f"{where}: it has no targets, or two with one name; give each its own `name`")
    plan = table.get("options", {})
    native_plan(plan)
    return Entry(name, source, chips, plan, list(map(str, table.get("on_host", []))))


def _network(where: str, folder: Path, table: dict[str, Any]) -> Network:
    module, _, function = table["network"].rpartition(":")
    if not module:
        raise Error(f"{where}: `network` has no colon; write MODULE:FUNCTION or FILE.py:FUNCTION")
    exporter = table.get("exporter", "torchscript")
    if exporter not in ("torchscript", "dynamo"):
        raise Error(f"{where}: there is no exporter {exporter!r}; use torchscript or dynamo")
    return Network(
        folder / module if module.endswith(".py") else module,
        function,
        table.get("arguments", {}),
        table["shape"],
        exporter,
        table.get("pretrained"),
    )


def _check_keys(
    where: str, table: dict[str, Any], types: dict[str, Any], required: list[str]
) -> None:
    for key, value in table.items():
        if key not in types:
            raise Error(f"{where}: `{key}` is not a key here; use {', '.join(types)}")
        if not isinstance(value, types[key]):
            wanted = {dict: "a table", list: "a list", str: "a string"}.get(types[key], "a number")
            raise Error(f"{where}: `{key}` cannot be {value!r}; give {wanted}")
    for key in required:
        if not table.get(key):
            raise Error(f"{where}: `{key}` is missing; add it")
