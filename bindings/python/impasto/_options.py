"""Converts keyword options for the native module."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from impasto import _native
from impasto._model import Model, as_model

NativeValue: TypeAlias = list[float] | str | _native.Model | tuple[str, NDArray[Any]]


def _copied_array(name: str, value: Any) -> NDArray[Any]:
    array = np.array(
        np.asarray(value.detach().cpu() if hasattr(value, "detach") else value), order="C", ndmin=1
    )
    if array.dtype.kind not in "buif":
        raise _native.Error(f"{name} cannot be {value!r}")
    is_grey_picture = array.ndim == 2 and array.dtype in (np.uint8, np.uint16)
    return array[..., None] if is_grey_picture else array


def _assignments(name: str, value: Any) -> dict[str, str | NDArray[Any]]:
    """Reads a mapping, "KEY=VALUE", a list of such texts, or numbers that alternate keys and values."""
    if not isinstance(value, Mapping):
        items = np.ravel(value).tolist()
        if all(isinstance(item, str) and "=" in item for item in items):
            value = dict(item.split("=", 1) for item in items)
        elif len(items) % 2 == 0 and all(isinstance(item, int | float) for item in items):
            value = {f"{key:g}": number for key, number in zip(items[::2], items[1::2], strict=True)}
        else:
            raise _native.Error(f"{name} takes a mapping, not {value!r}")
    return {
        str(key): str(os.fspath(each))
        if isinstance(each, str | os.PathLike)
        else _copied_array(f"{name} {key}", each)
        for key, each in value.items()
    }


def _canonical_value(name: str, value: Any) -> Any:
    if _native.is_assignment(name):
        return _assignments(name, value)
    if _native.is_model_list(name):
        return tuple(as_model(each) for each in (value if isinstance(value, list | tuple) else [value]))
    if isinstance(value, Model | bytes):
        return as_model(value)
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if value is False and not _native.is_switch(name):
        # As the number 0, it would turn an effect such as feedback on.
        raise _native.Error(f"{name} is no switch, so it cannot be False; leave it out, or give None")
    return [float(number) for number in _copied_array(name, value).ravel()]


def canonical_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options that are not None, each in one form, and sharing no memory with the caller's."""
    return {name: _canonical_value(name, value) for name, value in options.items() if value is not None}


def native_options(canonical: Mapping[str, Any]) -> list[tuple[str, NativeValue]]:
    """Converts canonical options to (name, value) pairs, one for each entry of a mapping or a list."""
    pairs: list[tuple[str, NativeValue]] = []
    for name, value in canonical.items():
        if isinstance(value, dict):
            pairs += [
                (name, f"{key}={each}" if isinstance(each, str) else (key, each))
                for key, each in value.items()
            ]
        elif isinstance(value, tuple):
            pairs += [(name, model._native) for model in value]
        else:
            pairs.append((name, value._native if isinstance(value, Model) else value))
    return pairs
