"""Loads models."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from impasto import _native

FilePath: TypeAlias = str | os.PathLike[str]


class TensorInfo(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int | None, ...]  # A dynamic dimension is None.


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
