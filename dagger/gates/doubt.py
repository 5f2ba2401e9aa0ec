"""Ask where unsure: where the members disagree, and where no label is near. The learner always drives.

Doubt alone spends its queries on the near duplicates of one bad stretch, and never finds what all members get
wrong together. So each step scores its distance to the nearest label, doubled where doubt is high.
"""

import numpy as np
from numpy.random import Generator

from dagger.gates.base import Gate, hand_over
from dagger.gates.lesson import Lesson
from dagger.gates.top import Top
from dagger.spaces import Array, Obs
from dagger.steps import Answer, Choice, Proposal

LABELS, WIDEST = 2048, 64  # the latest labels that it remembers; the numbers for each
SAME = 1e-3  # the squared distance below which states count as one
PUSH = 0.1  # how far a query raises the logarithm of the bar
FIRST_PUSH = 3.0  # bolder at first, or a small round would be spent on finding the level


class Doubt(Gate):
    needs_doubt = sparing = True

    def __init__(self, thin: float = 0.02, top: float = 0.2, threshold: float | None = None) -> None:
        self.rate, self.top, self.threshold = thin, top, threshold
        self.known, self.sketch = np.zeros((0, 0), np.float32), np.zeros((0, 0), np.float32)

    def start(self, round: int, rng: Generator) -> None:
        self._unsure, self._bar = Top(self.top, self.threshold), np.inf
        self._lengths, self._queries = np.vecdot(self.known, self.known), 0

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        self._places = places = self._place(proposal.features)
        squares = (self._lengths - 2 * places @ self.known.T).min(1) + np.vecdot(places, places)
        unsure = self._unsure(proposal.doubt)
        scores = np.log(np.maximum(squares, SAME)) + np.log(4) * unsure
        self._bar = self._bar if self._bar < np.inf else float(scores.max())
        asked: Array = (scores >= self._bar) & (unsure | (self.threshold is None))
        # Each query raises the bar and each step lowers it, so that `thin` of the steps are asked, whatever the scores.
        self._queries += (count := int(np.count_nonzero(asked)))
        push, excess = max(PUSH, FIRST_PUSH / (1 + self._queries)), count - self.rate * self.num_envs
        self._bar = max(self._bar + push * excess / max(self.num_envs / 16, 1), np.log(SAME) - 1)
        return asked

    def drive(self, proposal: Proposal, answer: Answer) -> Choice:
        if answer.given.any():
            self.known = np.concatenate([self.known, self._places[answer.given]])[-LABELS:]
            self._lengths = np.vecdot(self.known, self.known)
        return hand_over(proposal, answer, False)

    def fit(self, lesson: Lesson) -> None:
        features = lesson.propose(np.flatnonzero(lesson.dataset["labelled"])[-LABELS:]).features
        if (width := features.shape[1]) > WIDEST:  # sums of features with random signs keep distances, roughly
            self.sketch = lesson.rng.choice(np.array([-1, 1], np.float32), width)
        self.known = self._place(features)

    def _place(self, features: Array) -> Array:
        if not len(self.sketch):
            return features
        return np.add.reduceat(features * self.sketch, np.arange(WIDEST) * len(self.sketch) // WIDEST, 1)
