"""Loads models, and converts keyword options for the native module."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from impasto import _native

FilePath: TypeAlias = str | os.PathLike[str]
NativeValue: TypeAlias = list[float] | str | tuple[str, NDArray[Any]]


class TensorInfo(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int | None, ...]  # A dynamic dimension is None.


def _native_array(value: Any) -> NDArray[Any]:
    array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    is_grey_picture = array.ndim == 2 and array.dtype in (np.uint8, np.uint16)
    return np.ascontiguousarray(array[..., None] if is_grey_picture else array)


def native_options(options: Mapping[str, Any]) -> list[tuple[str, NativeValue]]:
    """Converts options to (name, value) pairs. A mapping, as for `set`, gives one pair for each entry."""
    converted: list[tuple[str, NativeValue]] = []
    for name, value in options.items():
        if isinstance(value, Mapping):
            for key, each in value.items():
                is_text = isinstance(each, str | os.PathLike)
                converted.append(
                    (name, f"{key}={os.fspath(each)}" if is_text else (str(key), _native_array(each)))
                )
        elif isinstance(value, str | os.PathLike):
            converted.append((name, str(os.fspath(value))))
        elif value is not None:
            converted.append((name, [float(number) for number in np.ravel(value)]))
    return converted


def _tensor_infos(tensors: Iterable[tuple[str, str, list[int]]]) -> list[TensorInfo]:
    return [
        TensorInfo(name, dtype, tuple(None if n < 0 else n for n in shape)) for name, dtype, shape in tensors
    ]


class Model:
    """A network and its weights, from an ONNX or .pict file, its bytes, or the name of a bundled model.

    A model is immutable, so threads may share it. Its pickle includes all weights, even external ones.
    """

    def __init__(self, source: FilePath | bytes) -> None:
        self._file: Path | None = None
        self._bytes = source if isinstance(source, bytes) else _native.bundled_model(os.fspath(source))
        if isinstance(source, bytes) or self._bytes:
            self._native = _native.Model.from_bytes(self._bytes)
        else:
            self._file = Path(source).absolute()
            self._native, self._bytes = _native.Model.load(Path(source)), self._file.read_bytes()
        self.inputs = _tensor_infos(self._native.inputs)
        self.outputs = _tensor_infos(self._native.outputs)
        self.metadata = self._native.metadata

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._self_contained_bytes(),)

    def _self_contained_bytes(self) -> bytes:
        try:
            _native.Model.from_bytes(self._bytes)
            return self._bytes
        except _native.Error:
            assert self._file, "bytes that have loaded once need no side files"
        with tempfile.TemporaryDirectory() as folder:
            _native.convert(self._file, whole := Path(folder, "whole.onnx"))
            return whole.read_bytes()


ModelSource: TypeAlias = Model | FilePath | bytes


def as_model(source: ModelSource) -> Model:
    return source if isinstance(source, Model) else Model(source)
