"""What the step loop asks of an expert."""

from typing import Any

import numpy as np

from dagger import spaces
from dagger.envs.base import Envs
from dagger.spaces import Array, Obs
from dagger.steps import NOBODY, Answer, Learner


class Expert:
    """An expert that always abstains. It stands in wherever none may help."""

    judges = False  # it decides for itself when to take over
    seconds_to_choose = 0.0  # that it spends on looking ahead, for each step

    def __init__(self, envs: Envs) -> None:
        self.envs = envs
        nobody = np.full(envs.size, NOBODY, np.int8)
        self._silence = Answer(spaces.blank(envs.action_space, envs.size), np.zeros(envs.size, bool), nobody)
        self.held: dict[str, Any] = {}  # what `in_hand` gave before the run was stopped

    @property
    def holds_starts(self) -> bool:
        """Whether new episodes had better wait a few steps."""
        return False

    def meet(self, learner: Learner) -> None:
        """The round's learner."""

    def advantage(self, obs: Obs) -> Array:
        """How much better the learner would score from here. One that cannot tell takes it to be behind."""
        return np.full(self.envs.size, -np.inf)

    def notes(self, live: Array) -> dict[str, Array]:
        """Its own columns in the dataset, for the step that these rows have just taken."""
        return {}

    def reset(self, rows: Array) -> None:
        """These rows' episodes have just begun."""

    def answer(self, obs: Obs, asked: Array, live: Array, proposal: Array | None = None) -> Answer:
        """With a `proposal` it is to take over only where it must. Without, it is asked to drive."""
        return self._silence

    def in_hand(self) -> dict[str, Any]:
        """Answers for a step that is not over, so that a slow expert need not give them twice."""
        return {}

    @property
    def remembers(self) -> bool:
        """Whether it has come to hold anything, which may be a part of the env's present episode."""
        return False

    def save(self) -> list[Any]:
        return []

    def load(self, saved: list[Any], running: Array) -> Array:
        """Put its memory back, and return the mask of rows where that worked."""
        return running
