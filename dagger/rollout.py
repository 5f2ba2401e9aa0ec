"""The step loop. Training and evaluation, with any gate and any expert, are this one function."""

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

    def step(self, room: int) -> Tick:
        """Advance the batch, with at most `room` queries, so that a round can end on exactly its labels."""
        episodes, envs, gate = self.episodes, self.episodes.envs, self.gate
        if (started := episodes.begin()) is not None:
            self.expert.reset(started)
        running = episodes.rows.running
        askable = running if room >= envs.size else running & (np.cumsum(running) <= room)
        live = askable if envs.can_wait else running

        obs = envs.obs
        proposal = self.learner.propose(obs)
        asked = gate.ask(obs, proposal) & askable
        answer = self.expert.answer(obs, asked, live)
        choice = gate.drive(proposal, answer)
        result, ended = episodes.advance(live, envs.step(choice.action, live))

        if ended:
            gate.end(np.array(list(ended)))
        return Tick(live, obs, proposal, asked, answer, choice, result, envs.obs, episodes.rows, ended)
