"""The expert takes over where the learner's doubt, which under `dropout` is its samples' variance, is high."""

from numpy.random import Generator

from dagger.gates.base import Gate
from dagger.gates.top import Top
from dagger.spaces import Array, Obs
from dagger.steps import Proposal


class Dropout(Gate):
    needs_doubt = True

    def __init__(self, top: float = 0.1, threshold: float | None = None) -> None:
        self.rate, self.threshold = top, threshold

    def start(self, round: int, rng: Generator) -> None:
        self._unsure = Top(self.rate, self.threshold)

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        return self._unsure(proposal.doubt)
