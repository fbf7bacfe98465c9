"""Runs models on frames and on tensors."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

from impasto import _arrays, _native
from impasto._device import open_device
from impasto._model import ModelSource, as_model
from impasto._options import canonical_options, native_options

Array = TypeVar("Array")
Engine = TypeVar("Engine", _native.Filter, _native.Session)


class _EngineWrapper(Generic[Engine]):
    """The base of `Filter` and `Session`. A lock serialises calls from several threads.

    Work on PyTorch CUDA tensors is queued on PyTorch's current stream, and the call returns at once. If that
    work fails, a later call or `wait` raises the error.
    """

    def __init__(
        self, kind: type[Engine], model: ModelSource, device: str, threads: int, options: dict[str, Any]
    ) -> None:
        self.model = as_model(model)
        self._kind: type[Engine] = kind
        self._device_options: dict[str, Any] = {"device": device, "threads": threads}
        self._options = canonical_options(options)
        self._device = open_device(device, threads)
        self._lock = threading.Lock()
        self._fences: deque[_native.Fence] = deque()
        self._engines: dict[int | None, Engine] = {}  # One engine for each CUDA stream, and for None.
        self._engine_for(None)
        self.notes: list[str] = []  # Messages on what the last call assumed or detected.

    @property
    def device(self) -> str:
        return self._device.name

    def wait(self) -> None:
        """Blocks until all queued work is done."""
        with self._lock:
            while self._fences:
                self._fences.popleft().wait()

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        subclass: Callable[..., Any] = type(self)
        return partial(subclass, **self._device_options, **self._options), (self.model,)

    def _engine_for(self, array: Any) -> Engine:
        while self._fences and self._fences[0].done():
            self._fences.popleft().wait()
        stream = _arrays.current_stream(array)
        if stream not in self._engines:
            if stream is not None and str(array.device) != self.device:
                raise _native.Error(f"a tensor is on {array.device}, but the model runs on {self.device}")
            queue = _native.Queue(self._device) if stream is None else _native.Queue(self._device, stream)
            options = native_options(self._options)
            self._engines[stream] = self._kind(self.model._native, queue, options)
        return self._engines[stream]


class Filter(_EngineWrapper[_native.Filter]):
    """Runs a model on frames of any size, of shape [height, width] or [height, width, channels].

    The dtype is uint8, uint16, float16 or float32. Floats have white at 1. See docs/options.md for the
    options. A list of models is a chain, in which each takes the result of the one before.
    """

    def __init__(
        self,
        model: ModelSource | list[ModelSource],
        *,
        device: str = "auto",
        threads: int = 0,
        **options: Any,
    ) -> None:
        if isinstance(model, list | tuple):
            if not model or options.get("then") is not None:
                raise _native.Error("a list of models has at least one, and takes the place of then")
            options["then"] = model[1:]
            model = model[0]
        super().__init__(_native.Filter, model, device, threads, options)

    def __call__(self, frame: Array) -> Array:
        with self._lock:
            engine, pixels, result = self._prepare(frame)
            if _arrays.is_torch(pixels):
                self._fences.append(engine.enqueue(pixels, result))
            else:
                engine.run(pixels, result)
            self.notes = engine.notes()
        return self._shaped_like(frame, result)

    def in_slices(self, frame: Array, milliseconds: float) -> Iterator[Array | None]:
        """Runs a frame in time slices. Yields None after each slice, and the result after the last."""
        with self._lock:
            engine, pixels, result = self._prepare(frame)
            engine.start(pixels, result)
            self._sliced_result = result  # Keeps the result alive while the engine may write it.
        while True:
            with self._lock:
                if self._sliced_result is not result:
                    raise _native.Error("another frame has taken this one's place")
                if engine.advance(milliseconds):
                    engine.finish()
                    self.notes = engine.notes()
                    break
            yield None
        yield self._shaped_like(frame, result)

    def set(self, **options: Any) -> None:
        """Changes live options, such as `mix`, for the frames that follow."""
        changes = canonical_options(options)
        with self._lock:
            for engine in self._engines.values():
                engine.set(native_options(changes))
            for name, value in changes.items():
                self._options[name] = (
                    self._options.get(name, {}) | value if isinstance(value, dict) else value
                )

    def reset(self) -> None:
        """Clears the state that is kept from earlier frames, such as a recurrent model's."""
        with self._lock:
            for engine in self._engines.values():
                engine.reset()
            self._sliced_result = None

    def _prepare(self, frame: Any) -> tuple[_native.Filter, Any, Any]:
        self._sliced_result = None
        pixels = _arrays.contiguous(frame)
        pixels = pixels[..., None] if pixels.ndim == 2 else pixels
        engine = self._engine_for(pixels)
        return engine, pixels, _arrays.empty_on_device_of(pixels, engine.result_shape(pixels))

    @staticmethod
    def _shaped_like(frame: Array, result: Any) -> Array:
        is_flat = _arrays.rank_of(frame) == 2 and result.shape[2] == 1
        shaped: Array = _arrays.like(frame, result[..., 0] if is_flat else result)
        return shaped


class Session(_EngineWrapper[_native.Session]):
    """Runs a model on raw tensors. Its only options are `precision`, `memory`, `tile` and `no_fuse`."""

    def __init__(self, model: ModelSource, *, device: str = "auto", threads: int = 0, **options: Any) -> None:
        super().__init__(_native.Session, model, device, threads, options)

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        """Runs the model, and returns its outputs in order. They are on the GPU if any input is."""
        arrays = {name: _arrays.contiguous(array) for name, array in inputs.items()}
        on_gpu = next(filter(_arrays.is_torch, arrays.values()), None)
        with self._lock:
            engine = self._engine_for(on_gpu)
            if on_gpu is None:
                example = next(filter(_arrays.is_torch, inputs.values()), None)
                results = [_arrays.like(example, output) for output in engine.run(arrays)]
                self.notes = engine.notes
                return results
            outputs = [
                _arrays.empty_on_device_of(on_gpu, shape, dtype) for _, dtype, shape in engine.prepare(arrays)
            ]
            self.notes = engine.notes
            self._fences.append(engine.submit(arrays, outputs))
            return outputs


def load(
    model: ModelSource | list[ModelSource], *, device: str = "auto", threads: int = 0, **options: Any
) -> Filter:
    """Returns a `Filter` for a model file, its bytes, the name of a bundled model, or a list of those."""
    return Filter(model, device=device, threads=threads, **options)
