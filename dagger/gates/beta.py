"""DAgger (Ross, Gordon and Bagnell 2011): label every state, and let the expert drive with chance β."""

import re

from numpy.random import Generator

from dagger.errors import DaggerError
from dagger.gates.base import Gate, hand_over
from dagger.learners.mixture import ALPHA
from dagger.spaces import Array, Obs
from dagger.steps import Answer, Choice, Proposal

Schedule = float | list[float] | str


class Beta(Gate):
    """With `thin` below 1, only that share of the learner's steps is labelled."""

    needs_policy = False

    def __init__(self, beta: Schedule = 0.0, thin: float = 1.0) -> None:
        self._schedule, self.rate, self.sparing = beta, thin, thin <= 0.25
        self.beta = share(beta, 0)

    def start(self, round: int, rng: Generator) -> None:
        self.beta = share(self._schedule, round)

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        self._coins = self.rng.random(self.num_envs)
        return self._coins < self.beta + self.rate * (1 - self.beta)

    def drive(self, proposal: Proposal, answer: Answer) -> Choice:
        return hand_over(proposal, answer, self._coins < self.beta)


def cloning() -> Gate:
    return Beta(1.0)


def fading(alpha: float = ALPHA) -> Gate:
    """In SMILe's and SEARN's mixtures, the expert's weight after n rounds is (1 − α)ⁿ."""
    return Beta(1 - alpha)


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
