"""Times engines in interleaved rounds. Each has its own process, and on the CPU idle ones are suspended."""

import importlib
import multiprocessing
import os
import signal
import statistics
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from typing import Any

from bench.cases import Array, Case, relative_error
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
        connection.send(None)
        while True:
            runs = connection.recv()
            connection.send(engine.outputs() if runs is None else engine.time(runs))
    except Exception as error:
        connection.send(RuntimeError(f"{name}: {error}"))


class Worker:
    """An engine's process. It loads a case, and then answers None with outputs and a run count with times."""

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

    def send(self, request: Case | int | None) -> None:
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

    def ask(self, request: Case | int | None) -> Any:
        self.send(request)
        return self.receive()

    def close(self) -> None:
        self.process.kill()
        self.process.join()


def medians(rounds: list[Measurements]) -> Measurements:
    """Returns each time's median over the rounds. The other values are the same in every round."""
    times = [key for key, value in rounds[0].items() if key.endswith("_ms") and value is not None]
    return rounds[0] | {key: statistics.median(measurements[key] for measurements in rounds) for key in times}


class Race:
    """Several engines on one case. Races can load side by side, which saves minutes of compiling."""

    def __init__(self, case: Case, names: Iterable[str], setup: Setup) -> None:
        self.case = case
        self.workers = {name: Worker(name, setup) for name in names}
        self.expected: list[Array] = []
        self.failure: RuntimeError | None = None

    def start_loading(self) -> None:
        for worker in self.workers.values():
            worker.send(self.case)

    def finish_loading(self) -> None:
        """Waits for every engine. A failure is kept for `run`, so that it does not stop the other races."""
        try:
            self.expected = self.case.expected()
        except RuntimeError as error:
            self.failure = error
        for worker in self.workers.values():
            try:
                worker.receive()
            except RuntimeError as error:
                self.failure = error

    def run(self, rounds: int, runs: int) -> dict[str, Measurements]:
        """Returns each engine's measurements, with its "error" against ONNX Runtime's fp32 result."""
        if self.failure:
            raise self.failure
        workers = self.workers.items()
        errors = {name: relative_error(worker.ask(None), self.expected) for name, worker in workers}
        results = [{name: worker.ask(runs) for name, worker in workers} for _ in range(rounds)]
        return {name: medians([each[name] for each in results]) | {"error": errors[name]} for name in errors}

    def close(self) -> None:
        for worker in self.workers.values():
            worker.close()


def loaded_races(cases: list[Case], names: list[str], setup: Setup, at_once: int) -> Iterator[Race]:
    """Yields a race for each case. Up to `at_once` of them load together, and none while one runs."""
    for first in range(0, len(cases), at_once):
        with ExitStack() as stack:
            races = [
                stack.enter_context(closing(Race(case, names, setup))) for case in cases[first:][:at_once]
            ]
            for race in races:
                race.start_loading()
            for race in races:
                race.finish_loading()
            for race in races:
                yield race
                race.close()
