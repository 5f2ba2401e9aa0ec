"""Which rows are in an episode, where new ones start, and when they end."""

import math
from typing import Any, NamedTuple

import numpy as np

from dagger import memory, spaces
from dagger.config import Task
from dagger.envs.base import Envs, Result
from dagger.envs.outcomes import CUT_OFF, UNKNOWN, Judge
from dagger.errors import DaggerError, log
from dagger.experts.expert import Expert
from dagger.spaces import Array, Obs
from dagger.steps import Choice

LONGEST = 10_000  # steps of an episode in an env that declares no limit


class Episode(NamedTuple):
    number: int
    seed: int
    steps: int
    total_reward: float
    outcome: str
    final_obs: Obs


class Starts(NamedTuple):
    """Episodes are numbered `next`, `next + stride` and so on, below `stop`."""

    first_seed: int
    next: int = 0
    stride: int = 1
    stop: float = math.inf


class Limits(NamedTuple):
    steps: float = math.inf
    patience: float = math.inf  # steps in a row with no reward above `idle_reward`
    idle_reward: float = 0.0


class Rows(NamedTuple):
    """Each row's episode. Arrays are replaced, never changed, so an earlier `Rows` stays true."""

    running: Array
    number: Array
    seed: Array
    steps: Array
    total_reward: Array
    idle: Array
    failed: Array

    @classmethod
    def empty(cls, size: int) -> "Rows":
        return cls(*(np.zeros(size, kind) for kind in (bool, int, int, int, float, int, bool)))

    def episode(self, row: int, outcome: str, obs: Obs) -> Episode:
        last = spaces.each(lambda leaf: np.array(leaf[row]), obs)
        number, seed, steps = int(self.number[row]), int(self.seed[row]), int(self.steps[row])
        return Episode(number, seed, steps, float(self.total_reward[row]), outcome, last)


class Episodes:
    ends_on_failure = False  # even one that the env goes on from

    def __init__(self, envs: Envs, judge: Judge, starts: Starts, limits: Limits) -> None:
        self.envs, self.judge, self.starts, self.limits = envs, judge, starts, limits
        self.demonstrating = False  # there is no policy yet
        self.log: list[dict[str, Any]] = []  # what befell episodes besides their steps
        self.dropped = 0  # labels that were taken back
        self.abandon()

    @classmethod
    def whole(cls, envs: Envs, task: Task, starts: Starts) -> "Episodes":
        """Outside training, where none ends for stalling."""
        limits = Limits(step_limit(envs.has_time_limit, task.max_episode_steps))
        return cls(envs, Judge(envs, task.success, task.failure), starts, limits)

    def prepare(self, self_contained: bool) -> None:
        """Before training. A `self_contained` env is known to be no client of an outside simulator."""

    def abandon(self) -> None:
        self.rows = Rows.empty(self.envs.size)
        self.envs.forget()

    @property
    def over(self) -> bool:
        return self.starts.next >= self.starts.stop and not self.rows.running.any()

    @property
    def attended(self) -> Array:
        """The rows in which the expert may be asked."""
        return self.rows.running

    def note(self, episode: int, step: int, event: str, **details: Any) -> None:
        self.log.append({"episode": episode, "step": step, "event": event} | details)

    def begin(self, room: int, expert: Expert) -> Array | None:
        """Start episodes in the rows that have none, and return those rows. The round has `room` for more labels."""
        if self.starts.next >= self.starts.stop or np.count_nonzero(self.rows.running) == self.envs.size:
            return None
        if expert.holds_starts and self.rows.running.any():
            return None
        rows = self.envs.startable(~self.rows.running).nonzero()[0]
        numbers = self.starts.next + self.starts.stride * np.arange(len(rows))
        rows, numbers = rows[numbers < self.starts.stop], numbers[numbers < self.starts.stop]
        if not len(rows):
            return None
        seeds = self._start(rows, numbers, room, expert)
        self.rows = Rows(*(column.copy() for column in self.rows))
        for column, value in zip(self.rows, (True, numbers, seeds, 0, 0.0, 0, False), strict=True):
            column[rows] = value
        self.starts = self.starts._replace(next=int(numbers[-1]) + self.starts.stride)
        return rows

    def _start(self, rows: Array, numbers: Array, room: int, expert: Expert) -> Array:
        seeds = self.envs.start(rows, self.starts.first_seed + numbers)
        expert.reset(rows)
        return seeds

    def advance(self, live: Array, choice: Choice) -> tuple[Result, dict[int, Episode]]:
        """Take a step. Returns its result, with our own truncations, and the episodes that it ended, by row."""
        return self._count(live, self._step(live, choice))

    def _step(self, live: Array, choice: Choice) -> Result:
        return self.envs.write_off() if self.envs.lost else self.envs.step(choice.action, live)

    def _count(self, live: Array, result: Result) -> tuple[Result, dict[int, Episode]]:
        running, number, seed, steps, total_reward, idle, failed = self.rows
        steps, limits = steps + live, self.limits
        spent = steps >= limits.steps
        if limits.patience < math.inf:
            idle = (idle + live) * (result.reward <= limits.idle_reward)
            spent |= idle >= limits.patience
        if self.judge.watches:
            failed = failed | [on and bool(self.judge.failed(result, row)) for row, on in enumerate(live)]
            spent |= failed & (self.ends_on_failure and not self.demonstrating)
        ending = (result.terminated | result.truncated | spent) & live
        for row in result.crashed:
            ending[row] = running[row]
        self.rows = Rows(running ^ ending, number, seed, steps, total_reward + result.reward, idle, failed)
        if not len(rows := ending.nonzero()[0]):
            return result, {}
        result = result._replace(truncated=result.truncated | (ending & ~result.terminated))
        ended = {}
        for row in rows.tolist():
            if not math.isfinite(total := self.rows.total_reward[row]):
                raise DaggerError(f"The env's rewards for an episode add up to {total}. They must be finite.")
            stalled = idle[row] >= limits.patience
            outcome = CUT_OFF if row in result.crashed else self.judge.outcome(result, row, failed[row], stalled)
            ended[row] = self.rows.episode(row, outcome, self.envs.obs)
        return result, ended

    def save(self) -> dict[str, Any]:
        return {"next_episode": self.starts.next, "rows": memory.capture(tuple(self.rows))}

    def load(self, saved: dict[str, Any]) -> None:
        self.rows, self.starts = Rows(*memory.restore(saved["rows"])), self.starts._replace(next=saved["next_episode"])

    def confirmed(self, ended: list[Episode], warn: bool) -> list[Episode]:
        """Outcomes that rest on a key which no info had are unknown: it may be a typo."""
        for key in self.judge.unseen if warn else []:
            log.warning("No episode had %r in its info. Its keys are: %s.", key, ", ".join(self.envs.info(0)) or "none")
        if not self.judge.in_doubt:
            return ended
        return [episode if episode.outcome == CUT_OFF else episode._replace(outcome=UNKNOWN) for episode in ended]


def step_limit(has_time_limit: bool, asked: int | None) -> float:
    return asked or (math.inf if has_time_limit else LONGEST)
