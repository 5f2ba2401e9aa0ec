"""What a gate may learn from between rounds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dagger.data.dataset import Dataset
from dagger.learners.policy import Policy
from dagger.spaces import Array
from dagger.steps import Proposal


class Fresh(NamedTuple):
    """Labelled steps, with what a policy made of them before it had trained on them."""

    rows: Array  # in the dataset
    action: Array
    doubt: Array
    label: Array


@dataclass
class Lesson:
    round: int
    dataset: Dataset
    policy: Policy  # just fitted, on this round too
    rng: np.random.Generator
    refit: Callable[[Array], Policy]  # a new policy, from these rows of the dataset alone

    def fresh(self, rounds: int = 1) -> Fresh:
        """Of the latest rounds. A policy's errors on rows that it has trained on all look small."""
        if not self.round:
            return self._crossed
        rows = self._labelled(max(self.round + 1 - rounds, 1))
        return Fresh(rows, *(self.dataset.column(name)[rows] for name in ("proposal", "doubt", "label")))

    def _labelled(self, first_round: int) -> Array:
        rounds = self.dataset["round"]
        return np.flatnonzero(self.dataset["labelled"] & (rounds >= first_round) & (rounds <= self.round))

    @cached_property
    def _crossed(self) -> Fresh:
        """No policy saw the first round, so each half of it is judged by one that is fitted on the other half."""
        rows = self._labelled(0)
        rows = rows[np.argsort(self.dataset["episode"][rows], kind="stable")]
        halves = np.array_split(rows, 2) if len(rows) > 1 else [rows, rows]
        judged = [self.refit(np.sort(other)).propose_on(self.dataset, half) for half, other in (halves, halves[::-1])]
        action, doubt, *_ = map(np.concatenate, zip(*judged, strict=True))
        return Fresh(rows := np.concatenate(halves), action, doubt, self.dataset.column("label")[rows])

    def propose(self, rows: Array) -> Proposal:
        """What the new policy makes of these rows of the dataset."""
        return self.policy.propose_on(self.dataset, rows)
