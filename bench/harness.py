"""Times engines in interleaved rounds. Each has its own process, and on the CPU idle ones are suspended."""

import importlib
import multiprocessing
import os
import signal
import statistics
import sys
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from typing import Any

from bench.cases import Case, relative_error
from bench.engines import ENGINES, Measurements, Setup


def serve(name: str, setup: Setup, connection: Connection) -> None:
    kind = ENGINES[name]
    if setup.avx2:
        os.environ.update(kind.avx2_environment or {})
    # OpenVINO's converter sends telemetry when it is imported, so that import is blocked.
    if kind.library == "openvino":
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    try:
        if kind.library:  # The import is slow, so it overlaps with the other engines' start-up.
            importlib.import_module(kind.library)
        engine = kind(connection.recv(), setup)
        connection.send(engine.outputs())
        while True:
            connection.send(engine.time(connection.recv()))
    except Exception as error:
        connection.send(RuntimeError(f"{name}: {error}"))


class Worker:
    """An engine's process. It answers a case with its outputs, and then each run count with measurements."""

    def __init__(self, name: str, setup: Setup) -> None:
        self.name = name
        self.pauses = setup.device == "cpu"  # A thread pool keeps spinning after a frame.
        context = multiprocessing.get_context("spawn")
        self.connection, child_end = context.Pipe()
        self.process = context.Process(target=serve, args=(name, setup, child_end))
        self.process.start()
        child_end.close()

    def signal(self, number: signal.Signals) -> None:
        if self.pauses and self.process.pid is not None:
            os.kill(self.process.pid, number)

    def send(self, request: Case | int) -> None:
        self.signal(signal.SIGCONT)
        with suppress(ConnectionError):  # The process has ended, and `receive` tells why.
            self.connection.send(request)

    def receive(self) -> Any:
        try:
            answer = self.connection.recv()
        except (EOFError, ConnectionError):
            answer = RuntimeError(f"{self.name} ended without an answer")
        if isinstance(answer, Exception):
            raise answer
        self.signal(signal.SIGSTOP)
        return answer

    def ask(self, request: Case | int) -> Any:
        self.send(request)
        return self.receive()

    def close(self) -> None:
        self.process.kill()
        self.process.join()


def precompile(name: str, cases: list[Case], setup: Setup) -> None:
    """Fills a compiler's disk cache, for all cases in parallel.

    These processes are then discarded, since cuDNN's autotuning is unreliable while they share the GPU.
    """
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(name, setup))) for _ in cases]
        for worker, case in zip(workers, cases, strict=True):
            worker.send(case)
        for worker in workers:
            with suppress(RuntimeError):  # The benchmark hits the same failure, and reports it.
                worker.receive()


def medians(rounds: list[Measurements]) -> Measurements:
    """Returns each time's median over the rounds. The other values are the same in every round."""
    times = [key for key, value in rounds[0].items() if key.endswith("_ms") and value is not None]
    return rounds[0] | {key: statistics.median(measurements[key] for measurements in rounds) for key in times}


def benchmark(
    case: Case, names: Iterable[str], setup: Setup, rounds: int, runs: int
) -> dict[str, Measurements]:
    """Returns each engine's measurements, with its "error" against ONNX Runtime's fp32 result."""
    with ExitStack() as stack:
        workers = {name: stack.enter_context(closing(Worker(name, setup))) for name in names}
        expected = case.expected()
        errors = {name: relative_error(worker.ask(case), expected) for name, worker in workers.items()}
        results = [{name: worker.ask(runs) for name, worker in workers.items()} for _ in range(rounds)]
    return {name: medians([result[name] for result in results]) | {"error": errors[name]} for name in workers}
