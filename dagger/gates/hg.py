"""HG-DAgger (Kelly et al. 2019): the learner drives until the expert takes over, and only those steps are labels."""

import math

import numpy as np

from dagger.data.parts import NOTE
from dagger.gates.base import Figures, hand_over
from dagger.gates.deviation import Measuring
from dagger.gates.lesson import Lesson
from dagger.gates.top import Top
from dagger.spaces import Array, Obs
from dagger.steps import Answer, Choice, Proposal

ONSET = 0.15  # s at the start of a take-over, in which a hand is still leaving the centre
FAR, HOLD = 0.02, 0.3  # the share of the learner's steps on which the gate takes over for an expert, and the seconds


class HG(Measuring):
    """The expert watches every step, and abstains until it takes over.

    For an expert that answers whatever the learner does, the gate takes over where the two differ most.
    """

    lets_abstain = may_run_dry = sparing = True
    needs_policy, rate = False, 0.02

    def __init__(self, onset: float = ONSET) -> None:
        super().__init__()
        self.onset, self.trusted = onset, False
        self.risk_threshold: float | None = None
        self.held = np.zeros(1, int)  # steps of each row's take-over so far; one value stands for all

    def start(self, round: int, rng: np.random.Generator) -> None:
        self._far = Top(FAR)

    def meet(self, hz: float, judges: bool) -> None:
        self._hz, self.trusted = hz, self.trusted or judges

    def reset(self, rows: Array) -> None:
        self.held = self.held * ~np.isin(np.arange(self.num_envs), rows)

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        return np.ones(self.num_envs, bool)

    def show(self, proposal: Proposal, asked: Array) -> Array | None:
        self._asked = asked
        return None if proposal.features is None else proposal.action

    def drive(self, proposal: Proposal, answer: Answer) -> Choice:
        taken, demonstrating = answer.given, proposal.features is None
        self.trusted = self.trusted or bool((self._asked ^ taken).any())
        if not (self.trusted or demonstrating):
            holding = (self.held > 0) & (self.held < HOLD * self._hz)
            taken = taken & (holding | self._far(self.deviation(proposal.action, answer.action), taken & ~holding))
        self.held = np.where(self._asked, (self.held + 1) * taken, self.held)
        steps = np.where(taken & (not demonstrating), self.held, np.inf)
        notes = {"takeover": steps == 1, "onset": steps <= round(self.onset * self._hz)}
        return hand_over(proposal, answer._replace(given=taken), True, **notes)

    def fit(self, lesson: Lesson) -> Figures:
        dataset = lesson.dataset
        if dataset["labelled"].any():
            self.measure_in_spreads(lesson)
        if NOTE + "takeover" in dataset:  # a run may have begun under another method
            self.risk_threshold = risk_threshold(dataset["doubt"][dataset[NOTE + "takeover"] & dataset["labelled"]])
        return {"risk_threshold": self.risk_threshold}


class Cued(HG):
    """Rewind's gate. Its starts say when the expert is wanted, so the expert has nothing to judge."""

    needs_outcomes, rate = True, 0.015

    def meet(self, hz: float, judges: bool) -> None:
        super().meet(hz, True)

    def show(self, proposal: Proposal, asked: Array) -> None:
        super().show(proposal, asked)


def risk_threshold(doubts: Array) -> float | None:
    """The mean of the last quarter of the doubts at which take-overs began, given in time order."""
    return float(np.mean(doubts[-math.ceil(len(doubts) / 4) :])) if len(doubts) else None
