"""DART (Laskey et al. 2017): only the expert drives, with noise like the learner's errors. Labels stay clean."""

import numpy as np
from gymnasium.spaces import Box

from dagger import spaces
from dagger.gates.base import Figures, Gate, hand_over
from dagger.gates.lesson import Lesson
from dagger.spaces import Array, Obs
from dagger.steps import Answer, Choice, Proposal


def covariance(residuals: Array) -> Array:
    """Σ: the mean of (a − a*)(a − a*)ᵀ."""
    outer: Array = residuals.T @ residuals / len(residuals)
    return outer


class Dart(Gate):
    """A choice has no Gaussian noise: it is swapped for another as often as the learner gets it wrong."""

    def __init__(self) -> None:
        self.root = self.slips = np.zeros(0)  # a square root of Σ; the chance that each choice is swapped

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        return np.ones(self.num_envs, bool)

    def drive(self, proposal: Proposal, answer: Answer) -> Choice:
        clean, (low, high) = answer.action, spaces.bounds(self.action_space)
        if isinstance(self.action_space, Box):
            noise = self.rng.standard_normal((len(clean), len(self.root))) @ self.root.T
            noisy = np.clip(clean + noise.reshape(clean.shape), low, high)
            noisy = noisy if clean.dtype.kind == "f" else noisy.round()
        else:
            others = self.rng.integers(1, np.maximum(high - low + 1, 2), clean.shape)
            noisy = low + (clean - low + others * (self.rng.random(clean.shape) < self.slips)) % (high - low + 1)
        return hand_over(proposal, answer._replace(action=noisy.astype(clean.dtype)), True)

    def fit(self, lesson: Lesson) -> Figures:
        if not len((fresh := lesson.fresh()).rows):
            return {}
        if not isinstance(self.action_space, Box):
            self.slips = np.asarray((fresh.action != fresh.label).mean(0))
            return {"noise": self.slips.mean()}
        sigma = covariance((fresh.action.astype(float) - fresh.label).reshape(len(fresh.rows), -1))
        variances, axes = np.linalg.eigh(sigma)
        self.root = axes * np.sqrt(variances.clip(0))
        return {"noise": np.trace(sigma)}
