"""A model under study, and its measurement at one design point."""

import hashlib
import os
import pickle
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _core
from .._commands import digest_of
from ..data import Data, FilePath, Preprocessing, is_one_item
from ..model import Constants, Model, QuantizedModel, Shapes, quantize, source_of
from .figures import Row, figures_of
from .grid import Point


@dataclass
class Subject:
    """A model with its data. Without `calibration` it is compiled for timing only. With `inputs`
    and `labels`, each point is also simulated, analog effects included, for its top-1."""

    model: Model
    calibration: Data | None = None
    inputs: Data | None = None
    labels: FilePath | ArrayLike | None = None
    shapes: Shapes | None = None
    preprocessing: Preprocessing | None = None
    constants: Constants | None = None
    on_host: Sequence[str] = ()
    score: str = ""  # The output for top-1, where several fit the labels.

    def __post_init__(self) -> None:
        if (self.inputs is None) != (self.labels is None):
            raise _core.Error("sweep: top-1 needs both inputs and labels; give both or neither")
        if isinstance(self.on_host, str):
            self.on_host = [self.on_host]
        self._lock = threading.Lock()
        self._quantized: QuantizedModel | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker in a cluster gets the recipe, and quantizes for itself."""
        return Subject, tuple(self._recipe())

    def _recipe(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def files(self) -> list[FilePath]:
        parts = (self.model, self.calibration, self.inputs, self.labels)
        return [part for part in parts if isinstance(part, str | os.PathLike)]

    def settled(self) -> "Subject":
        """A copy that can be read many times and from any folder."""
        return replace(
            self,
            model=_settled(source_of(self.model)[0]),
            calibration=_settled(self.calibration),
            inputs=_settled(self.inputs),
            labels=_settled(self.labels),
        )

    def digest(self) -> str:
        """Changes with the model, its data, and the build of cimc."""
        files = [_core.__file__, *self.files()]
        if isinstance(self.model, Path):
            files += _core.weight_files(self.model)
        contents = [digest_of(path) for path in files]
        rest = [part for part in self._recipe() if not isinstance(part, Path)]
        return hashlib.sha256(pickle.dumps((contents, rest))).hexdigest()

    def quantized(self) -> QuantizedModel:
        with self._lock:
            if self._quantized is None:
                self._quantized = quantize(
                    self.model,
                    self.calibration,
                    shapes=self.shapes,
                    constants=self.constants,
                    on_host=self.on_host,
                    preprocessing=self.preprocessing,
                    timing_only=self.calibration is None and self.inputs is None,
                )
            return self._quantized


def evaluate(subject: Subject, point: Point) -> Row:
    """Faults of the point are results. Faults of the model or its data are raised."""
    if isinstance(point.target, str):
        return {"status": "infeasible", "reason": point.target}
    model = subject.quantized()
    try:
        program = None if subject.inputs is None else model.compile(point.target, **point.plan)
        statistics = program.statistics if program else model.measure(point.target, **point.plan)
    except _core.Error as error:
        return {"status": "infeasible", "reason": str(error)}
    except _core.InternalError as error:
        return {"status": "failed", "reason": str(error)}
    row: Row = {"status": "ok"} | figures_of(statistics)
    if program and subject.inputs is not None and subject.labels is not None:
        row["top1"] = program.top1(subject.inputs, subject.labels, score=subject.score)
    return row


def _settled(data: Any) -> Any:
    if isinstance(data, str | os.PathLike):
        return Path(data).absolute()
    if data is None or isinstance(data, bytes | int | float):
        return data
    if isinstance(data, Mapping):
        return {name: np.asarray(array) for name, array in data.items()}
    return np.asarray(data) if is_one_item(data) else [_settled(item) for item in data]
