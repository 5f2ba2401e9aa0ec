"""The gate that never asks, which every other gate builds on."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dagger import memory
from dagger.gates.lesson import Lesson
from dagger.spaces import Array, Obs, Space
from dagger.steps import Answer, Choice, Proposal

Figures = Mapping[str, float | None]


class Gate:
    """A gate's plain attributes are its state, and are saved with the run. `docs/gates.md` is the guide."""

    needs_policy = True  # so the expert drives round 0, and the gate begins with round 1
    needs_doubt = False
    needs_outcomes = False
    needs_frames = False  # of steps with no label
    lets_abstain = False  # an expert's `None` leaves the wheel to the learner, and is no mistake
    may_run_dry = False  # a round that finds few labels, or none, is its aim
    steps_per_label = 100  # at which a round ends though it has asked too seldom
    rate = 1.0  # the least share of steps that it expects to ask on
    sparing = False  # it learns from few, well-spread labels, so that rounds are smaller by default

    # These are set before any hook is called.
    num_envs: int
    action_space: Space
    rng: np.random.Generator

    def start(self, round: int, rng: np.random.Generator) -> None:
        """A round begins. Drawing only from `rng` keeps runs repeatable."""

    def reset(self, rows: Array) -> None:
        """These rows' last episodes have ended or were cut off, and new ones begin."""

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        """The mask of rows for which the expert is called."""
        return np.zeros(len(proposal.action), bool)

    def show(self, proposal: Proposal, asked: Array) -> Array | None:
        """The learner's actions, where the expert is to judge them. `asked` are the rows for which it is called."""
        return None

    def drive(self, proposal: Proposal, answer: Answer) -> Choice:
        return hand_over(proposal, answer, answer.given)

    def fit(self, lesson: Lesson) -> Figures | None:
        """Learn from a round. The attributes that this changes reach every worker, and its figures the history."""
        return None

    def coins(self, chance: Any) -> Array:
        """A mask in which each row is true with that chance."""
        tossed: Array = self.rng.random(self.num_envs) < chance
        return tossed

    def seat(self, num_envs: int, action_space: Space, rng: np.random.Generator) -> None:
        self.num_envs, self.action_space, self.rng = num_envs, action_space, rng

    def meet(self, hz: float, judges: bool) -> None:
        """The env's steps a second, and whether the expert decides for itself when to take over."""

    def consult(self, advantage: Callable[[Obs], Array]) -> None:
        """The expert's way to tell how far the learner is ahead of it."""

    def save(self) -> dict[str, Any]:
        return memory.attributes(self)

    def load(self, saved: dict[str, Any]) -> None:
        """What is not plain data stays as it is."""
        memory.restore_attributes(self, {name: state for name, state in saved.items() if memory.is_plain(state)})


def hand_over(proposal: Proposal, answer: Answer, rows: Any, **notes: Array) -> Choice:
    """The expert drives the rows in the mask for which it answered, the learner the others. Every answer is kept."""
    rows = answer.given & rows
    return Choice(np.where(rows, answer.action.T, proposal.action.T).T, rows, answer.given, notes)
