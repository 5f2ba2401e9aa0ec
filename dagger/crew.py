"""A run's workers: one in this process, or several in processes of their own."""

import _thread
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol

import cloudpickle

from dagger.errors import DaggerError, WorkerLost
from dagger.worker import Job, Pulse, Worker

BEAT = 0.2  # s between a busy worker's signs of life
GRACE = 3.0  # s that a worker gets to close its envs
START_UP = 60.0  # s on top of the timeout, for imports and the first env


class Crew(Protocol):
    def call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call a `Worker` method on the first `len(arguments)` workers at once."""

    def close(self) -> None: ...


def crew_for(job: Job, pulse: Pulse) -> Crew:
    if job.config.workers == 1:
        return Alone(job, pulse)
    if job.source.is_instance:
        raise DaggerError("Each worker makes its own env: pass an id or a function, not an env that is made.")
    sent = job._replace(config=job.config.model_copy(update={"on_round": None}))
    return Processes(lambda index, line: Worker(sent, index, line.pulse), job.config.workers, pulse, job.config.timeout)


class Alone:
    def __init__(self, job: Job, pulse: Pulse) -> None:
        self._worker = Worker(job, 0, pulse)

    def call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        return [getattr(self._worker, method)(*arguments[0])]

    def close(self) -> None:
        self._worker.close()


class Processes:
    """loky's processes do not run the user's script again, and cloudpickle carries what it defined."""

    def __init__(
        self, make: Callable[[int, "Line"], Any], count: int, pulse: Pulse, timeout: float, answer: Any = None
    ) -> None:
        """`make` is called in each process, and gives what has the methods. `answer` serves their `Line.ask`."""
        from loky.backend import get_context

        self._answer = answer
        try:
            packed = cloudpickle.dumps(make)
        except Exception as error:
            raise DaggerError(
                f"The env or expert cannot be sent to workers ({error}). Pass a class or a function that makes "
                "what it needs once it is there, or use workers=1."
            ) from error
        context, self._pulse, self._timeout = get_context("loky"), pulse, timeout
        self._processes: list[Any] = []
        self._lines: list[Connection] = []
        self._leashes: list[Connection] = []
        # Workers that each took every core would only get in each other's way.
        threads = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
        for index in range(count):
            (line, far_line), (far_leash, leash) = context.Pipe(), context.Pipe(duplex=False)
            process = context.Process(target=_serve, args=(far_line, far_leash, packed, index), env=threads)
            process.start()
            far_line.close()
            far_leash.close()
            self._processes.append(process)
            self._lines.append(line)
            self._leashes.append(leash)

    def call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        for line, given in zip(self._lines, arguments, strict=False):
            with suppress(OSError):  # a dead worker is reported below
                line.send_bytes(cloudpickle.dumps((method, given)))
        patience = self._timeout + (START_UP if method == "open" else 0)
        heard, results = dict.fromkeys(range(len(arguments)), time.monotonic()), {}
        while heard:
            ready = wait([self._lines[index] for index in heard], BEAT)
            for index in list(heard):
                if self._lines[index] in ready or not self._processes[index].is_alive():
                    kind, value = self._receive(index)
                    heard[index] = time.monotonic()
                    if kind == "pulse":
                        self._pulse(value)
                    elif kind == "ask":
                        self._lines[index].send_bytes(cloudpickle.dumps(self._answer(*value)))
                    else:
                        results[index] = value
                        del heard[index]
                elif time.monotonic() - heard[index] > patience:
                    raise WorkerLost(
                        f"Worker {index} timed out: its env or expert took no step for {patience:g} s. "
                        "If they are just that slow, raise timeout."
                    )
        return [results[index] for index in sorted(results)]

    def _receive(self, index: int) -> tuple[str, Any]:
        try:
            if not self._lines[index].poll():
                raise EOFError
            kind, value = cloudpickle.loads(self._lines[index].recv_bytes())
        except (EOFError, OSError):
            self._processes[index].join(GRACE)
            code = self._processes[index].exitcode
            how = f"signal {-code}" if code and code < 0 else f"exit status {code}"
            raise WorkerLost(f"Worker {index} died with {how}. Its env or expert crashed, or memory ran out.") from None
        if kind == "error":
            error, where = value
            raise error from WorkerTraceback(f"in worker {index}\n{where}")
        return kind, value

    def close(self) -> None:
        for connection in self._leashes + self._lines:
            connection.close()
        deadline = time.monotonic() + GRACE + 1
        for process in self._processes:
            while process.is_alive() and time.monotonic() < deadline:
                time.sleep(0.005)
            if process.is_alive():
                os.kill(process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            process.join()


class WorkerTraceback(Exception):
    """Where in a worker the error that follows was raised."""


class Line:
    """A worker's way to the main process, during a call."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self.labels, self._sent = connection, 0, time.monotonic()

    def pulse(self, gained: int) -> None:
        self.labels += gained
        if time.monotonic() - self._sent > BEAT:
            self._connection.send_bytes(cloudpickle.dumps(("pulse", self.labels)))
            self.labels, self._sent = 0, time.monotonic()

    def ask(self, *arguments: Any) -> Any:
        self._connection.send_bytes(cloudpickle.dumps(("ask", arguments)))
        return cloudpickle.loads(self._connection.recv_bytes())


def _serve(line: Connection, leash: Connection, packed: bytes, index: int) -> None:
    """A worker process. It stops when the main process lets go of the leash, or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit())
    multiprocessing.set_start_method(None, force=True)  # an env's own processes start as they would in a script
    workers: list[Worker] = []
    closing = threading.Event()
    threading.Thread(target=_heel, args=(leash, workers, closing), daemon=True).start()
    back = Line(line)
    try:
        with suppress(EOFError, ConnectionError):
            while True:
                request = line.recv_bytes()
                try:
                    workers[:] = workers or [cloudpickle.loads(packed)(index, back)]
                    method, arguments = cloudpickle.loads(request)
                    reply = "result", getattr(workers[0], method)(*arguments)
                except Exception as error:
                    reply = "error", (_portable(error), traceback.format_exc())
                back.labels = 0
                line.send_bytes(cloudpickle.dumps(reply))
    finally:
        closing.set()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for worker in workers:
            worker.close()


def _heel(leash: Connection, workers: list[Worker], closing: threading.Event) -> None:
    with suppress(EOFError, OSError):
        leash.recv_bytes()
    for worker in workers:
        worker.rescue()
    if not closing.wait(0.05):
        _thread.interrupt_main(signal.SIGTERM)
    time.sleep(GRACE)
    os._exit(1)


def _portable(error: Exception) -> Exception:
    """The error itself, unless it cannot cross to another process."""
    try:
        cloudpickle.loads(cloudpickle.dumps(error))
    except Exception:
        stand_in = RuntimeError(f"{type(error).__name__}: {error}")
        stand_in.__notes__ = getattr(error, "__notes__", [])
        return stand_in
    return error
