"""Adapts NumPy arrays and PyTorch tensors for the engine, without ever importing PyTorch."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np


def is_torch(array: object) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def contiguous(array: Any) -> Any:
    """Returns a contiguous array in native byte order, and copies only if it must.

    A CUDA tensor stays a PyTorch tensor. Anything else becomes a NumPy array.
    """
    if is_torch(array):
        return array.detach().contiguous() if array.is_cuda else contiguous(array.detach().numpy())
    array = np.asarray(array)
    return np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])


def like(example: object, array: Any) -> Any:
    """Converts `array` to a PyTorch tensor if `example` is one."""
    return sys.modules["torch"].as_tensor(array) if is_torch(example) else array


def empty_on_device_of(example: Any, shape: Sequence[int], dtype: str | None = None) -> Any:
    """Allocates an array on the device of `example` (from `contiguous`), by default with its dtype."""
    if not is_torch(example):
        return np.empty(shape, dtype or example.dtype)
    return example.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype) if dtype else None)


def current_stream(array: Any) -> int | None:
    """Returns PyTorch's current CUDA stream on the tensor's GPU, or None for a NumPy array."""
    return (
        int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream) if is_torch(array) else None
    )


def rank_of(array: Any) -> int:
    return int(np.ndim(array))


def synchronize(array: Any) -> None:
    """Synchronises PyTorch's current stream on the tensor's GPU. It does nothing for a NumPy array."""
    if is_torch(array):
        sys.modules["torch"].cuda.current_stream(array.device).synchronize()
