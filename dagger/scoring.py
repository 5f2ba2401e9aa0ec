"""What a stretch of driving is worth."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dagger.errors import DaggerError, blame
from dagger.naming import Call, find, name_of
from dagger.spaces import Array

FADE = 0.5  # what a reward at the horizon counts for, so that of two drivers who finish, the first wins
RUIN = 5.0  # stretches, whose rewards a failure is taken to cost
REMEMBERED, FAITH = 4000, 20  # stretches of each teacher; as many good ones that it is credited with at first
OFFERED = ("rewards", "failed", "obs", "actions", "infos")


class Stretches(NamedTuple):
    """Several, side by side."""

    rewards: Array  # (stretches, horizon), with 0 after an ending
    steps: Array
    failed: Array
    details: Callable[[str, int], Any]  # the obs, actions or infos of one


class Score:
    """The user's function, or else the reward, less the cost of a failure."""

    def __init__(self, function: Any) -> None:
        self._name = f"the score {name_of(function)}"
        self._call = None if function is None else Call(find(function, "function"), "rewards", OFFERED)
        self.wants = (self._call.wants if self._call else set()) - {"rewards", "failed"}

    def __call__(self, stretches: Stretches, failure_cost: float, risk: float = 0.0) -> Array:
        """`risk` is the driver's chance of failing in any stretch."""
        rewards, steps, failed, _ = stretches
        if self._call:
            return np.array([self._own(self._call, stretches, i) for i in range(len(steps))])
        horizon = rewards.shape[1]
        worth: Array = (rewards - RUIN * risk * abs(rewards)) @ FADE ** (np.arange(horizon) / horizon)
        return worth - failure_cost * np.where(failed, FADE ** (steps / horizon), 0)

    def _own(self, call: Call, stretches: Stretches, i: int) -> float:
        given = {"rewards": stretches.rewards[i, : stretches.steps[i]].copy(), "failed": bool(stretches.failed[i])}
        given |= {name: stretches.details(name, i) for name in self.wants}
        try:
            score = call(given)
        except Exception as error:
            blame(error, self._name)
            raise
        if np.shape(score) or np.asarray(score).dtype.kind not in "biuf" or not np.isfinite(score):
            raise DaggerError(f"{self._name} returned {score!r:.100}, but must give one finite number for a stretch.")
        return float(score)


class Record:
    """How often each teacher's latest stretches have failed.

    One who often fails is near the limit where it does not, and a learner that copies it there goes over.
    """

    def __init__(self, teachers: int) -> None:
        self.sums = np.zeros((teachers, 2))  # of failures, and of stretches

    def after(self, teacher: int, failed: Array) -> float:
        """Add these stretches, and give the share that failed before them."""
        failures, stretches = self.sums[teacher]
        self.sums[teacher] *= (1 - 1 / REMEMBERED) ** len(failed)
        self.sums[teacher] += failed.sum(), len(failed)
        return float(failures / (stretches + FAITH))
