"""Writes a sitting to disk from a thread of its own, so that no step waits for the disk."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dagger.data.parts import PartWriter
from dagger.data.recorder import Recorder
from dagger.process import uninterrupted
from dagger.rollout import Tick

EVERY = 0.3  # s between writes
MOST = 0.9  # s that a step may wait for the disk before driving must stop: a kill loses less than a second


@dataclass
class Page:
    """One round's part."""

    recorder: Recorder
    writer: PartWriter
    log: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0  # of the driver's time
    errors: int = 0
    saved: threading.Event = field(default_factory=threading.Event)  # whole, once the page is turned
    added: list[float] = field(default_factory=list)  # when each step that is still unsaved was
    written: tuple[int, int] = (0, 0)  # entries of the log, and whole seconds


class Scribe:
    def __init__(self, folder: Path, sitting: int, round: int, recorder: Callable[[int], Recorder]) -> None:
        self._open: Callable[[int], Page] = lambda round: Page(recorder(round), PartWriter(folder, round, 0, sitting))
        self.page, self.round = self._open(round), round
        self._pages, self._wake, self._done = [self.page], threading.Event(), False
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def add(self, tick: Tick, seconds: float | None) -> None:
        self.page.added.append(time.monotonic())
        self.page.recorder.add(tick, seconds)

    def turn(self) -> Page:
        """Begin the next round, and return the last one's page."""
        last, self.round = self.page, self.round + 1
        self.page = self._open(self.round)
        self._pages.append(self.page)
        self._wake.set()
        return last

    @property
    def behind(self) -> bool:
        if self._failure:
            raise self._failure
        return any(time.monotonic() - added > MOST for page in self._pages.copy() for added in page.added[:1])

    def close(self) -> None:
        with uninterrupted():
            self._done = True
            self._wake.set()
            self._thread.join()
        if self._failure:
            raise self._failure

    def _serve(self) -> None:
        try:
            while self._pages:
                began, done, page = time.monotonic(), self._done, self._pages[0]
                last = done or len(self._pages) > 1
                self._write(page, last)
                if last:
                    page.writer.close()
                    self._pages.pop(0).saved.set()
                else:
                    self._wake.wait(began + EVERY - time.monotonic())
                    self._wake.clear()
        except BaseException as error:
            self._failure = error

    def _write(self, page: Page, last: bool) -> None:
        count, log, seconds = len(page.recorder.entries), page.log.copy(), page.seconds
        if count or page.written != (len(log), int(seconds)) or (last and log):
            notes = {"arrangement": [], "errors": page.errors, "log": log, "driver_seconds": seconds}
            page.writer.commit(page.recorder.tables(count) if count else {}, notes)
            del page.recorder.entries[:count], page.added[:count]
            page.written = len(log), int(seconds)
