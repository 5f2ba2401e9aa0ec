"""EnsembleDAgger (Menda et al. 2019): the learner drives only where it is near the expert and sure of itself.

That takes the expert's action at every step, so it saves crashes and no queries.
"""

import numpy as np
from numpy.random import Generator

from dagger.gates.base import Figures, hand_over
from dagger.gates.deviation import Measuring
from dagger.gates.lesson import Lesson
from dagger.gates.top import Top
from dagger.spaces import Array, Obs
from dagger.steps import Answer, Choice, Proposal


class Ensemble(Measuring):
    needs_doubt = True

    def __init__(self, top: float = 0.1, tolerance: float | None = None, threshold: float | None = None) -> None:
        super().__init__(tolerance)
        self.top, self.threshold = top, threshold

    def start(self, round: int, rng: Generator) -> None:
        self._unsure = Top(self.top, self.threshold)

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        return np.ones(self.num_envs, bool)

    def drive(self, proposal: Proposal, answer: Answer) -> Choice:
        far = self.deviation(proposal.action, answer.action) > self.tolerance
        return hand_over(proposal, answer, far | self._unsure(proposal.doubt))

    def fit(self, lesson: Lesson) -> Figures:
        self.calibrate(lesson)
        return {"tolerance": self.tolerance}
