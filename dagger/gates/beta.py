"""DAgger (Ross, Gordon and Bagnell 2011): label every state, and let the expert drive with chance β."""

import re
from collections.abc import Callable

import numpy as np

from dagger.errors import DaggerError
from dagger.gates.base import Gate, hand_over
from dagger.spaces import Array, Obs
from dagger.steps import Answer, Choice, Proposal

Schedule = float | list[float] | str


class Beta(Gate):
    def __init__(self, schedule: Schedule = 0.0) -> None:
        self._share: Callable[[int], float] = lambda round: share(schedule, round)
        self.beta = self._share(0)

    def start(self, round: int, rng: np.random.Generator) -> None:
        self.beta, self.rng = self._share(round), rng

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        return np.ones(len(proposal.action), bool)

    def drive(self, proposal: Proposal, answer: Answer) -> Choice:
        return hand_over(proposal, answer, answer.given & (self.rng.random(len(answer.given)) < self.beta))


def share(schedule: Schedule, round: int) -> float:
    """β in a round, counted from 0."""
    if isinstance(schedule, str):
        if ramp := re.fullmatch(r"linear:([1-9]\d*)", schedule):
            return max(1 - round / int(ramp[1]), 0.0)
    elif isinstance(schedule, list):
        if schedule and all(0 <= beta <= 1 for beta in schedule):
            return schedule[min(round, len(schedule) - 1)]
    elif 0 <= schedule <= 1:
        return schedule**round
    raise DaggerError(
        f"beta is {schedule!r}, but must be a number p from 0 to 1 (giving p^round), a list of such numbers "
        "(one a round; the last holds), or 'linear:N' (from 1 down to 0 over N rounds)."
    )
