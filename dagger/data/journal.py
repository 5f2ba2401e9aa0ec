"""Keeps a worker's labels on disk, with what it needs to go on from there."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, Self

from dagger import spaces
from dagger.data.parts import PartWriter
from dagger.data.recorder import Recorder
from dagger.process import uninterrupted
from dagger.rollout import Tick

EVERY = 2.0  # s between checkpoints
STUCK = 5.0  # s after which another thread saves what a blocked step would hold back
BUFFER = 32_000_000  # bytes


class Place(NamedTuple):
    """Where a worker's data ends. A checkpoint can only be taken between steps, so labels saved at any other
    moment lie behind the last one, and a resumed worker retraces them.
    """

    checkpoint: dict[str, Any] | None
    behind: list[int]  # the room that each tick since the checkpoint had
    digest: str  # of the observation after the last tick
    newest_episode: int
    held: dict[str, Any]  # answers for the tick after that


class Journal:
    def __init__(
        self, recorder: Recorder, writer: PartWriter, place: Place, notes: Callable[[], dict[str, Any]]
    ) -> None:
        self._recorder, self._writer, self.place, self._notes = recorder, writer, place, notes
        self._rooms: list[int] = []
        self._saved_at = self._checked_at = time.monotonic()
        self._lock, self._done = threading.Lock(), threading.Event()
        self._failure: BaseException | None = None

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        if error[0] is not None:
            self.rescue()
        with self._lock, suppress(OSError):  # all that counts is already flushed
            self._failure = self._failure or ValueError("The journal is closed.")
            self._writer.close()

    def add(self, tick: Tick, room: int) -> bool:
        """Returns whether a checkpoint is due."""
        self._rooms.append(room)
        self._recorder.add(tick)
        full = len(self._rooms) * self._recorder.tick_bytes > BUFFER
        return full or time.monotonic() - self._checked_at > EVERY

    def commit(self, checkpoint: Any = None) -> None:
        with uninterrupted(), self._lock:
            if self._failure:  # the streams may end in half a batch
                raise self._failure
            try:
                self._commit(checkpoint)
            except BaseException as error:
                self._failure = error
                raise

    def _commit(self, checkpoint: Any) -> None:
        entries, place, tables = self._recorder.entries, self.place, {}
        if count := len(entries):
            tables, (last, *_) = self._recorder.tables(count), entries[count - 1]
            newest = max(place.newest_episode, int(last.rows.number.max()))
            place = Place(
                place.checkpoint, place.behind + self._rooms[:count], spaces.digest(last.next_obs), newest, {}
            )
        if checkpoint is not None:
            place, self._checked_at = place._replace(checkpoint=checkpoint, behind=[]), time.monotonic()
        self._writer.commit(tables, place._asdict() | self._notes())
        del entries[:count], self._rooms[:count]
        self.place, self._saved_at = place, time.monotonic()

    def rescue(self) -> None:
        """Save what can be saved, from any thread. The next commit reports a failure."""
        if not self._failure:
            with suppress(Exception):
                self.commit()

    def _watch(self) -> None:
        while not self._done.wait(1.0):
            if time.monotonic() - self._saved_at > STUCK:
                self.rescue()
