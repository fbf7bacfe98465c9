"""Training, by recipe or on batches of your own."""

import enum
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar

from impasto import _arrays, _native
from impasto._device import open_device
from impasto._model import FilePath, ModelSource, as_model, native_options

Choice = TypeVar("Choice", bound=enum.Enum)


def _chosen(choices: type[Choice], name: str) -> Choice:
    if (choice := choices.__members__.get(name.replace("-", "_"))) is None:
        raise _native.Error(f"{name!r} is none of {', '.join(choices.__members__)}")
    return choice


def train(
    recipe: Literal["classify", "upscale", "pix2pix"],
    data: FilePath,
    output: FilePath,
    *,
    start: ModelSource | None = None,
    pairs: Literal["auto", "side-by-side", "edges"] = "auto",
    progress: Callable[[_native.Progress], object] = lambda progress: None,
    device: str = "auto",
    threads: int = 0,
    **options: Any,
) -> _native.Progress:
    """As `impasto train`, whose options these are; `start` is its `--from`.

    `progress` is called after each step. If it raises an exception, as Ctrl-C makes it do, the run ends with
    a checkpoint, from which the same call resumes.
    """
    job = _native.Job()
    job.recipe, job.pairs = _chosen(_native.Recipe, recipe), _chosen(_native.Pairs, pairs)
    job.data, job.output = Path(data), Path(output)
    if start is not None:
        job.start = as_model(start)._native
    for name in [name for name in options if hasattr(job, name)]:
        if (value := options.pop(name)) is not None:
            setattr(job, name, value)
    return _native.train(job, native_options(options), open_device(device, threads), progress)


class Trainer:
    """Trains a model of one input by its first output, with Adam."""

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
            _chosen(_native.Loss, loss),
            rate,
            [("precision", precision)],
        )

    def step(self, batch: Any, target: Any) -> float:
        """Gives the loss before the step."""
        arrays = _arrays.dense(batch), _arrays.dense(target)
        for array in arrays:
            _arrays.wait_for(array)
        with self._lock:
            return self._native.step(*arrays)

    def save(self, file: FilePath) -> None:
        with self._lock:
            self._native.save(Path(file))
