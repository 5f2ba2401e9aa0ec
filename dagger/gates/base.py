"""The gate that never asks, which every other gate builds on."""

import numpy as np

from dagger.spaces import Array, Obs
from dagger.steps import Answer, Choice, Proposal


class Gate:
    """A gate's plain attributes are its state, and are saved with the run."""

    def start(self, round: int, rng: np.random.Generator) -> None:
        """A round begins. Drawing only from `rng` keeps runs repeatable."""
        self.rng = rng

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        """The mask of rows for which the expert is called."""
        return np.zeros(len(proposal.action), bool)

    def drive(self, proposal: Proposal, answer: Answer) -> Choice:
        return hand_over(proposal, answer, answer.given)

    def end(self, rows: Array) -> None:
        """These rows' episodes have ended."""


def hand_over(proposal: Proposal, answer: Answer, rows: Array) -> Choice:
    """The expert drives the rows in the mask, the learner the others, and every answer is kept."""
    return Choice(np.where(rows, answer.action.T, proposal.action.T).T, rows, answer.given)
