"""What a stretch of driving is worth."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dagger.envs.outcomes import FAILURE, SUCCESS, UNKNOWN
from dagger.errors import DaggerError, blame, log
from dagger.naming import Call, find, name_of
from dagger.spaces import Array

FADE = 0.5  # what a reward at the horizon counts for, so that of two drivers who finish, the first wins
RUIN = 5.0  # stretches, whose rewards a failure is taken to cost
REMEMBERED, FAITH = 4000, 20  # stretches of each teacher; as many good ones that it is credited with at first
OFFERED = ("failed", "obs", "actions", "infos")


class Stretches(NamedTuple):
    """Several, side by side."""

    rewards: Array  # (stretches, horizon), with 0 after an ending
    steps: Array
    failed: Array
    arrived: Array  # the episode ended before its time, in success
    details: Callable[[str, int], Any]  # the obs, actions or infos of one


class Score:
    """The user's function, or else the reward, less a stake on a failure, and with it on arrival."""

    def __init__(self, function: Any) -> None:
        self._name = f"the score {name_of(function)}"
        self._call = None if function is None else Call(find(function, "function"), "rewards", OFFERED)
        self.wants = (self._call.wants if self._call else set()) - {"rewards", "failed"}

    def __call__(self, stretches: Stretches, stake: float, risk: float = 0.0) -> Array:
        """`risk` is the driver's chance of failing in any stretch."""
        rewards, steps, failed, arrived, _ = stretches
        if self._call:
            return np.array([self._own(self._call, stretches, i) for i in range(len(steps))])
        horizon = rewards.shape[1]
        # Rewards that never vary show no progress, and by its risk alone a teacher who stands still would win.
        docked = RUIN * risk * abs(rewards) * (np.ptp(rewards, axis=1, keepdims=True) > 0)
        worth: Array = (rewards - docked) @ FADE ** (np.arange(horizon) / horizon)
        return worth + stake * np.where(failed, -(FADE ** (steps / horizon)), arrived)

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


class Endings:
    """Tells failures from arrivals. Where the env does not, an early end is a failure unless rewards show a goal."""

    def __init__(self) -> None:
        self.span, self._warned = np.array([np.inf, -np.inf]), False  # of the rewards on the way

    def see(self, rewards: Array) -> None:
        self.span = np.array([rewards.min(initial=self.span[0]), rewards.max(initial=self.span[1])])

    def __call__(self, outcome: Array, terminated: Array, last_reward: Array) -> tuple[Array, Array]:
        """The masks of those that failed, and of those that arrived."""
        (low, high), unexplained = self.span, terminated & (outcome == UNKNOWN)
        if unexplained.any() and not self._warned:
            self._warned = True
            log.warning(
                "The env does not say how its episodes went. In choosing teachers, an early end is taken for a crash, "
                "unless it pays a bonus or stops a constant cost. To be sure, pass failure= or success=."
            )
        bonus = last_reward > high + abs(self.span).max() / 2 if low <= high else last_reward > 0
        goal = bonus | ((last_reward == low) & (low == high < 0))
        return (outcome == FAILURE) | (unexplained & ~goal), (terminated & (outcome == SUCCESS)) | (unexplained & goal)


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
