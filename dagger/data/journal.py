"""Keeps a worker's labels on disk, with what it needs to go on from there."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from dagger import spaces
from dagger.data.parts import PartWriter
from dagger.data.recorder import Recorder
from dagger.process import uninterrupted
from dagger.rollout import Tick

EVERY = 2.0  # s between checkpoints
STUCK = 5.0  # s after which another thread saves what a blocked step would hold back
BUFFER = 32_000_000  # bytes


class Journal:
    """A checkpoint can only be taken between steps. Labels saved at any other moment lie `behind` the last
    one: `behind` lists the room that each of their ticks had, so that a resumed worker can retrace them.
    """

    def __init__(
        self,
        recorder: Recorder,
        writer: PartWriter,
        place: dict[str, Any],
        notes: Callable[[], dict[str, Any]],
    ) -> None:
        """`place` holds the `checkpoint`, `behind`, `digest` and `newest_episode` of the data so far."""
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
        entries, place, tables = self._recorder.entries, self.place.copy(), {}
        if count := len(entries):
            tables, (last, _) = self._recorder.tables(count), entries[count - 1]
            place["behind"] = place["behind"] + self._rooms[:count]
            place["digest"] = spaces.digest(last.next_obs)
            place["newest_episode"] = max(place["newest_episode"], int(last.rows.number.max()))
        if checkpoint is not None:
            place |= {"checkpoint": checkpoint, "behind": []}
            self._checked_at = time.monotonic()
        self._writer.commit(tables, self._notes() | place)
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
