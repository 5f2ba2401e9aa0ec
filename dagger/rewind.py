"""Rewind: the learner drives unattended, and each failure starts a short episode from just before it."""

from typing import Any, NamedTuple

import numpy as np

from dagger import spaces
from dagger.envs.base import Result
from dagger.envs.outcomes import FAILURE, MISSED, SAVED
from dagger.envs.past import Past
from dagger.episodes import Episode, Episodes
from dagger.experts.expert import Expert
from dagger.gates.top import GOLDEN
from dagger.spaces import Array
from dagger.steps import Choice

LEAD, STRETCH, RUN_UP = 1.5, 1.5, 1.0  # s
TRIES = 3


class Case(NamedTuple):
    """A failure, and how often the expert has been given it."""

    episode: int
    seed: int
    step: int
    tries: int = 0


class Rewinds(Episodes):
    """A case's episode is a run-up, in which the learner drives again, and from the cue on the expert's stretch."""

    ends_on_failure = True

    def prepare(
        self, self_contained: bool, lead: float = LEAD, stretch: float = STRETCH, run_up: float = RUN_UP
    ) -> None:
        hz, size = self.envs.hz, self.envs.size
        self._past = Past(self.envs, self_contained)
        self._lead, self._stretch = max(round(lead * hz), 2), max(round(stretch * hz), 3)
        self._run_up = round(run_up * hz)
        self.cases: list[Case | None] = [None] * size  # each row's latest
        self.due: dict[int, Case] = {}  # by row, those that start next
        self.cue, self.owed, self.given = np.full(size, -1), np.zeros(size, int), np.zeros(size, int)

    @property
    def attended(self) -> Array:
        if self.demonstrating:
            return self.rows.running
        attended: Array = self.rows.running & (self.cue >= 0) & (self.rows.steps >= self.cue)
        return attended

    def _start(self, rows: Array, numbers: Array, room: int, expert: Expert) -> Array:
        """A case starts only if the round has room for it, so that each is over, kept or dropped, when the round is."""
        seeds, fresh = self.starts.first_seed + numbers, np.ones(len(rows), bool)
        self.cue[rows], self.owed[rows], self.given[rows] = -1, 0, 0
        for i, row in enumerate(rows.tolist()):
            case, free = self.due.pop(row, None), room - int(self.owed.sum())
            self.cases[row] = None
            if case is None or free <= 0:
                continue
            cue = max(case.step - self._lead * (case.tries + 1), 0)
            if self._replay(row, case.seed, start := max(cue - self._run_up, 0), expert):
                self.cases[row], seeds[i], fresh[i] = case, case.seed, False
                self.cue[row], self.owed[row] = cue - start, min(self._stretch + self._lead * case.tries, free)
                self.note(int(numbers[i]), 0, "rewind", of=case.episode, to=start, cue=cue - start, tries=case.tries)
        if fresh.any():
            seeds[fresh] = super()._start(rows[fresh], numbers[fresh], room, expert)
        return seeds

    def _replay(self, row: int, seed: int, step: int, expert: Expert) -> bool:
        """Returns whether that step was reached. An expert with memory watches the episode from its start."""
        envs, watches = self.envs, expert.remembers
        only, actions = np.arange(envs.size) == row, spaces.blank(envs.action_space, envs.size)
        if (trail := self._past.go_back(row, seed, step, from_start=watches)) is None:
            return False
        expert.reset(np.array([row]))
        for action in trail:
            if watches:
                expert.answer(envs.obs, np.zeros_like(only), only)
            actions[row] = action
            result = envs.step(actions.copy(), only)
            if result.terminated[row] or result.truncated[row] or result.crashed:
                return False
            envs.alive()
        return True

    def advance(self, live: Array, choice: Choice) -> tuple[Result, dict[int, Episode]]:
        rows = (live & (self.cue < 0)).nonzero()[0]
        self._past.add(rows, self.rows.steps[rows], choice.action[rows])
        result = own = self._step(live, choice)
        if (in_case := live & (self.cue >= 0)).any():
            self.owed, self.given = self.owed - (choice.labelled & in_case), self.given + choice.labelled
            untaken = self.rows.steps - self.cue - self.given > (TRIES + 1) * self._lead
            done = in_case & ((self.owed <= 0) | untaken)
            result = result._replace(truncated=result.truncated | (done & ~result.terminated))
        result, ended = self._count(live, result)
        for row, episode in ended.items():
            through = self.owed[row] <= 0 and not (own.terminated[row] or own.truncated[row] or own.crashed)
            self.owed[row] = 0
            if (case := self.cases[row]) and episode.outcome == FAILURE:
                self._failed(row, case)
            elif case and through:
                ended[row] = episode._replace(outcome=SAVED)
            elif not (case or self.demonstrating) and episode.outcome in MISSED:
                self.due[row] = Case(episode.number, episode.seed, self._went_wrong(row, episode))
        return result, ended

    def _went_wrong(self, row: int, episode: Episode) -> int:
        """A crash is at the end, and a stall where rewards stopped. A car that was only slow was so all along."""
        if episode.outcome == FAILURE:
            return episode.steps
        if (idle := int(self.rows.idle[row])) > self._lead:
            return episode.steps - idle
        return int(episode.steps * (episode.number * GOLDEN % 1))

    def _failed(self, row: int, case: Case) -> None:
        """One that the expert never took is let go."""
        if self.given[row]:
            self.drop(row, "failed")
            if case.tries + 1 < TRIES and case.step > self._lead * (case.tries + 1):
                self.retry(row)

    def drop(self, row: int, cause: str) -> None:
        """Take back the labels of the row's latest case."""
        number, steps = int(self.rows.number[row]), int(self.rows.steps[row])
        self.note(number, steps, "drop", first=0, stop=steps, cause=cause)
        self.dropped += int(self.given[row])
        self.given[row] = 0

    def retry(self, row: int) -> None:
        """The row's latest case comes again, from further back."""
        if case := self.cases[row]:
            self.due[row] = case._replace(tries=case.tries + 1)

    def save(self) -> dict[str, Any]:
        lengths = [
            case.step if (case := self.due.get(row) or self.cases[row]) else int(steps)
            for row, steps in enumerate(self.rows.steps)
        ]
        counts = [array.tolist() for array in (self.cue, self.owed, self.given)]
        own = {
            "past": self._past.save(lengths),
            "cases": self.cases.copy(),
            "due": list(self.due.items()),
            "counts": counts,
        }
        return super().save() | own

    def load(self, saved: dict[str, Any]) -> None:
        super().load(saved)
        self._past.load(saved["past"])
        self.cases = [case and Case(*case) for case in saved["cases"]]
        self.due = {row: Case(*case) for row, case in saved["due"]}
        self.cue, self.owed, self.given = map(np.array, saved["counts"])
