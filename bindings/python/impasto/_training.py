"""Trains models, with a recipe or on the caller's own batches."""

import enum
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar

from impasto import _arrays, _native
from impasto._device import open_device
from impasto._model import FilePath, ModelSource, as_model
from impasto._options import canonical_options, native_options

Choice = TypeVar("Choice", bound=enum.Enum)


def _parse_choice(choices: type[Choice], name: str) -> Choice:
    if (choice := choices.__members__.get(name.replace("-", "_"))) is None:
        raise _native.Error(f"{name!r} is none of {', '.join(choices.__members__)}")
    return choice


def train(
    recipe: Literal["classify", "upscale", "pix2pix", "style"],
    data: FilePath,
    output: FilePath,
    *,
    start: ModelSource | None = None,
    pairs: Literal["auto", "side-by-side", "edges", "next-frame"] = "auto",
    progress: Callable[[_native.Progress], object] = lambda progress: None,
    device: str = "auto",
    threads: int = 0,
    **options: Any,
) -> _native.Progress:
    """Trains a model as `impasto train` does, with the same options. `start` stands for `--from`.

    `progress` is called after each step. If it raises an exception, as it does on Ctrl-C, the run saves a
    checkpoint and ends. The same call then resumes from that checkpoint.
    """
    job = _native.Job()
    job.recipe, job.pairs = _parse_choice(_native.Recipe, recipe), _parse_choice(_native.Pairs, pairs)
    job.data, job.output = Path(data), Path(output)
    if start is not None:
        job.start = as_model(start)._native
    for name in [name for name in options if hasattr(job, name)]:
        if (value := options.pop(name)) is not None:
            setattr(job, name, value)
    return _native.train(
        job, native_options(canonical_options(options)), open_device(device, threads), progress
    )


class Trainer:
    """Trains a single-input model with Adam. The loss is on the first output; `rate` is the learning rate."""

    def __init__(
        self,
        model: ModelSource,
        *,
        loss: Literal["squared", "l1", "cross-entropy"] = "squared",
        rate: float = 1e-3,
        precision: str = "auto",
        device: str = "auto",
        threads: int = 0,
    ) -> None:
        self._lock = threading.Lock()
        self._native = _native.Trainer(
            as_model(model)._native,
            open_device(device, threads),
            _parse_choice(_native.Loss, loss),
            rate,
            [("precision", precision)],
        )

    def step(self, batch: Any, target: Any) -> float:
        """Runs one optimiser step, and returns the loss from before the weight update."""
        arrays = _arrays.contiguous(batch), _arrays.contiguous(target)
        for array in arrays:
            _arrays.synchronize(array)
        with self._lock:
            return self._native.step(*arrays)

    def save(self, file: FilePath) -> None:
        with self._lock:
            self._native.save(Path(file))
