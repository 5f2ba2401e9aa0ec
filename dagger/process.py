"""What a call borrows of the whole process, and gives back."""

import gc
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from dagger.errors import log


@cache
def _pools() -> Any:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """A policy's products are too small to share out, and idle BLAS threads spin on the other cores."""
    return _pools().limit(limits=1, user_api="blas")  # type: ignore[no-any-return]


@contextmanager
def punctual() -> Iterator[None]:
    """The main thread waits neither for a sweep of all that libraries have loaded, nor long for another thread."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(0.0002)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(interval)


@contextmanager
def interruptible(path: Path) -> Iterator[None]:
    """Lets SIGTERM unwind the stack as Ctrl-C does, so that labels are saved and envs closed."""

    def stop(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    ours = threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        log.warning("Interrupted. The labels so far are saved in %s; the same command resumes it.", path)
        raise
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C and SIGTERM wait until the block is over."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    for number in before:
        signal.signal(number, lambda number, frame: caught.append(number))
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
