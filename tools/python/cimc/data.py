"""Samples in the forms that users have, turned into the two that the driver reads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core

FilePath = str | PathLike[str]
Arrays = dict[str, NDArray[Any]]
Item = ArrayLike | Mapping[str, ArrayLike]
Data = FilePath | Item | Iterable[Item]
"""A file or folder, an array, arrays by input name, or any iterable of the last two."""

_RawArray = tuple[_core.DType, tuple[int, ...], NDArray[Any]]


class Preprocessing(TypedDict, total=False):
    """How an image file becomes an input: resized, cropped, (pixel * scale - mean) / deviation."""

    resize: int
    crop: bool
    bgr: bool
    scale: float
    mean: Sequence[float]
    deviation: Sequence[float]


def is_one_item(data: Data) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "__array__")


def to_native(data: Data) -> FilePath | Iterator[dict[str, _RawArray]]:
    if isinstance(data, str | PathLike):
        return data
    items: Any = [data] if is_one_item(data) else data
    return map(_raw_item, items)


def _raw_item(item: Item) -> dict[str, _RawArray]:
    arrays = item if isinstance(item, Mapping) else {"array": item}
    return {name: _raw_array(name, array) for name, array in arrays.items()}


def _raw_array(name: str, value: ArrayLike) -> _RawArray:
    remedy = "give arrays of numbers, or dicts of them by input name, without labels"
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise _core.Error(f"sample '{name}': its parts differ in shape; {remedy}") from error
    if array.dtype.name not in _core.DType.__members__:
        raise _core.Error(f"sample '{name}': its elements are {array.dtype.name}; {remedy}")
    dense = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    return _core.DType[array.dtype.name], array.shape, dense.reshape(-1).view(np.uint8)
