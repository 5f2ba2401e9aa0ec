"""ThriftyDAgger (Hoque et al. 2021): call the expert where a state is novel or risky, on a budget of switches."""

import numpy as np
from numpy.random import Generator

from dagger.envs.outcomes import CUT_OFF
from dagger.gates.base import Figures, hand_over
from dagger.gates.danger import evidence, odds, risks
from dagger.gates.deviation import Measuring
from dagger.gates.latch import Latched
from dagger.gates.lesson import Lesson
from dagger.gates.top import Top
from dagger.learners import probes
from dagger.spaces import Array, Obs
from dagger.steps import Answer, Choice, Proposal

MOST = 8000  # steps that the risk learns from


class Thrifty(Latched, Measuring):
    needs_doubt = needs_outcomes = needs_frames = True

    def __init__(self, top: float = 0.01, tolerance: float | None = None, threshold: float | None = None) -> None:
        """`top` is the paper's α, and `threshold` a fixed doubt."""
        super().__init__(tolerance)
        self.rate, self.threshold = top, threshold
        self.settled = self.by_hand
        self.risk: probes.Probe = {}  # learned once an episode has failed

    def start(self, round: int, rng: Generator) -> None:
        self._novel, self._risky, self._above_median = Top(self.rate, self.threshold), Top(self.rate), Top(0.5)

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        free = np.broadcast_to(~self.held, self.num_envs)
        calls, self._calm = self._novel(proposal.doubt, free), np.ones(self.num_envs, bool)
        if self.risk:
            risk = odds(self.risk, proposal)
            calls, self._calm = calls | self._risky(risk, free), ~self._above_median(risk, free)
        self.held = self.held | calls
        return self.held

    def drive(self, proposal: Proposal, answer: Answer) -> Choice:
        self.release(answer.given & self._calm & (self.deviation(proposal.action, answer.action) <= self.tolerance))
        return hand_over(proposal, answer, True)

    def fit(self, lesson: Lesson) -> Figures:
        if not self.settled and len((shown := lesson.fresh()).rows):  # on the demonstrations
            self.settled = True
            self.measure_in_spreads(lesson)
            self.tolerance = float(self.deviation(shown.action, shown.label).mean())
        table, dataset = lesson.dataset.episodes, lesson.dataset
        of = np.searchsorted(table["episode"], dataset["episode"])
        rows = np.sort(lesson.rng.permutation(np.flatnonzero((table["outcome"] != CUT_OFF)[of]))[:MOST])
        if (targets := risks(table["outcome"][of[rows]], table["steps"][of[rows]] - 1 - dataset["step"][rows])).any():
            done = lesson.propose(rows)._replace(action=dataset.column("action")[rows])
            self.risk = probes.classifier(evidence(done), targets, lesson.rng)
        return {"tolerance": self.tolerance}
