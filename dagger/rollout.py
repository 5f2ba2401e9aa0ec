"""The step loop. Training and evaluation, with any gate and any expert, are this one function."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dagger.envs.base import Result
from dagger.episodes import Episode, Episodes, Rows
from dagger.experts.expert import Expert
from dagger.gates import Gate
from dagger.spaces import Array, Obs
from dagger.steps import Answer, Choice, Learner, Proposal


class Tick(NamedTuple):
    """One step of a batch. Only the rows in the mask `live` took it."""

    live: Array
    obs: Obs
    proposal: Proposal
    asked: Array
    answer: Answer
    choice: Choice
    result: Result
    next_obs: Obs
    rows: Rows  # after the step
    ended: dict[int, Episode]


@dataclass
class Rollout:
    episodes: Episodes
    learner: Learner
    gate: Gate
    expert: Expert

    def begin(self, room: int) -> None:
        if (started := self.episodes.begin(room, self.expert)) is not None:
            self.gate.reset(started)

    def step(self, room: int) -> Tick:
        """Advance the batch, with at most `room` queries, so that a round can end on exactly its labels."""
        episodes, envs, gate = self.episodes, self.episodes.envs, self.gate
        self.begin(room)

        obs, running = envs.obs, episodes.rows.running
        proposal = self.learner.propose(obs)
        asked, live = _within(room, gate.ask(obs, proposal) & episodes.attended, running, envs.can_wait)
        answer = self.expert.answer(obs, asked, live, gate.show(proposal, asked))
        choice = gate.drive(proposal, answer)
        result, ended = episodes.advance(live, choice)

        return Tick(live, obs, proposal, asked, answer, choice, result, envs.obs, episodes.rows, ended)

    def finish(self, steps: float = math.inf, watch: Callable[[Tick], None] = lambda tick: None) -> list[Episode]:
        """Drive until the episodes run out, beginning none that would not fit into about `steps`."""
        episodes, ended = self.episodes, list[Episode]()
        while not episodes.over:
            watch(tick := self.step(episodes.envs.size))
            ended += tick.ended.values()
            if tick.ended and steps < math.inf and sum(one.steps for one in ended) * (1 + 1 / len(ended)) > steps:
                episodes.starts = episodes.starts._replace(stop=0)
            episodes.envs.alive()
        return ended


def _within(room: int, wanted: Array, running: Array, can_wait: bool) -> tuple[Array, Array]:
    """The rows that are asked, and those that take the step. One whose query finds no room waits if it can."""
    if room >= len(wanted):
        return wanted, running
    late = wanted & (np.cumsum(wanted) > room)
    return wanted ^ late, running ^ late if can_wait else running
