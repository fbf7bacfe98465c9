"""Times engines in turns. Each has a process of its own, which is stopped while another is timed."""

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
from bench.engines import ENGINES, Figures, Setup


def serve(name: str, setup: Setup, connection: Connection) -> None:
    kind = ENGINES[name]
    if setup.avx2:
        os.environ.update(kind.avx2_environment or {})
    if kind.library == "openvino":  # Its converter reports its use once imported, so that import is failed.
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    try:
        if kind.library:  # Slow, so done while the other engines get ready.
            importlib.import_module(kind.library)
        engine = kind(connection.recv(), setup)
        connection.send(engine.outputs())
        while True:
            connection.send(engine.time(connection.recv()))
    except Exception as error:
        connection.send(RuntimeError(f"{name}: {error}"))


class Worker:
    """Is sent a case and answers with its outputs; then is sent numbers of runs and answers with figures."""

    def __init__(self, name: str, setup: Setup) -> None:
        self.name = name
        self.pauses = setup.device == "cpu"  # A pool's threads go on spinning after a frame.
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(name, setup, theirs))
        self.process.start()
        theirs.close()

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
    """Fills a compiler's cache on disk, for all cases at once.

    These processes are thrown away: while they shared the GPU, cuDNN may have chosen the wrong kernels.
    """
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(name, setup))) for _ in cases]
        for worker, case in zip(workers, cases, strict=True):
            worker.send(case)
        for worker in workers:
            with suppress(RuntimeError):  # The race meets the same failure, and reports it.
                worker.receive()


def medians(rounds: list[Figures]) -> Figures:
    """Each time's median over the rounds; the other figures do not change."""
    times = [key for key, value in rounds[0].items() if key.endswith("_ms") and value is not None]
    return rounds[0] | {key: statistics.median(figures[key] for figures in rounds) for key in times}


def race(case: Case, names: Iterable[str], setup: Setup, rounds: int, runs: int) -> dict[str, Figures]:
    """Each engine's figures, with its "error" against ONNX Runtime's fp32 result."""
    with ExitStack() as stack:
        workers = {name: stack.enter_context(closing(Worker(name, setup))) for name in names}
        expected = case.expected()
        errors = {name: relative_error(worker.ask(case), expected) for name, worker in workers.items()}
        turns = [{name: worker.ask(runs) for name, worker in workers.items()} for _ in range(rounds)]
    return {name: medians([turn[name] for turn in turns]) | {"error": errors[name]} for name in workers}
