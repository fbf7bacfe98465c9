"""NumPy's arrays and PyTorch's tensors, as the engine takes them. PyTorch is never imported here."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np


def is_torch(array: object) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def dense(array: Any) -> Any:
    """The same memory, unless it has gaps or another byte order. What is on the host becomes NumPy's."""
    if is_torch(array):
        return array.detach().contiguous() if array.is_cuda else dense(array.detach().numpy())
    array = np.asarray(array)
    return np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])


def like(example: object, array: Any) -> Any:
    """As a tensor, if the example is one."""
    return sys.modules["torch"].as_tensor(array) if is_torch(example) else array


def empty_beside(example: Any, shape: Sequence[int], dtype: str | None = None) -> Any:
    """On the device of a dense array, and by default of its type."""
    if not is_torch(example):
        return np.empty(shape, dtype or example.dtype)
    return example.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype) if dtype else None)


def current_stream(array: Any) -> int | None:
    """Of the GPU that a dense array is on."""
    return (
        int(sys.modules["torch"].cuda.current_stream(array.device).cuda_stream) if is_torch(array) else None
    )


def rank_of(array: Any) -> int:
    return int(np.ndim(array))


def wait_for(array: Any) -> None:
    """Until PyTorch has written a dense array."""
    if is_torch(array):
        sys.modules["torch"].cuda.current_stream(array.device).synchronize()
