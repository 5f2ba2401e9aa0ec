"""Observations into numbers that a network can take, and its outputs into actions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from dagger import spaces
from dagger.spaces import Array, Leaf, Obs, Space
from dagger.steps import Proposal

FURTHEST = 10.0  # standard deviations, at which inputs are held; infinite ranges land here
Scaling = tuple[Array, Array]  # mean and spread


def scaling(values: Array) -> Scaling:
    """Of each column's finite values. A constant column keeps its scale."""
    finite, precision = np.isfinite(values), np.float64 if values.dtype == np.float64 else np.float32
    values, count = np.where(finite, values, 0).astype(float), np.maximum(finite.sum(0), 1)
    mean = values.sum(0) / count
    spread = np.sqrt((np.square(values - mean) * finite).sum(0) / count)
    constant = spread <= 10 * np.finfo(precision).eps * np.abs(mean) + 1e-20
    return mean.astype(precision), np.where(constant, 1, spread).astype(precision)


class Choices:
    """Discrete, MultiDiscrete or MultiBinary values, as one group of slots for each element."""

    def __init__(self, space: Space) -> None:
        self._space = space
        low, high = (bound.ravel().astype(int) for bound in spaces.bounds(space))
        self._low, counts = low, high - low + 1
        self.grid = (len(counts), int(counts.max()))  # groups are padded to one length
        self.padding = np.where(np.arange(self.grid[1]) < counts[:, None], 0, -1e9).astype(np.float32)
        self.size = math.prod(self.grid)

    def encode(self, values: Array) -> Array:
        indices: Array = values.reshape(len(values), -1).astype(int) - self._low
        return indices

    def one_hot(self, values: Array) -> Array:
        slots: Array = self.encode(values)[..., None] == np.arange(self.grid[1])
        return slots.reshape(len(values), -1)

    def decode(self, outputs: Array, features: Any = None) -> Proposal:
        logits = outputs.reshape(*outputs.shape[:2], *self.grid) + self.padding
        odds = np.exp(logits - np.maximum.reduce(logits, -1, keepdims=True))
        mean, doubt = _consensus(odds / np.add.reduce(odds, -1, keepdims=True))
        chosen = mean.argmax(-1) + self._low
        return Proposal(chosen.astype(self._space.dtype).reshape(-1, *self._space.shape), doubt, features)


class Amounts:
    """Box actions, learned in standard deviations of the labels."""

    def __init__(self, space: Space, scale: Scaling) -> None:
        self._space, (self._mean, self._spread) = space, scale
        self._low, self._high = space.low.ravel(), space.high.ravel()
        self.size = len(self._low)

    def encode(self, values: Array) -> Array:
        return np.asarray((values.reshape(len(values), -1) - self._mean) / self._spread, np.float32)

    def decode(self, outputs: Array, features: Any = None) -> Proposal:
        mean, doubt = _consensus(outputs * self._spread + self._mean)
        action = np.minimum(np.maximum(mean, self._low), self._high)
        action = action if self._space.dtype.kind == "f" else action.round()
        action = action.astype(self._space.dtype, copy=False).reshape(-1, *self._space.shape)
        return Proposal(action, doubt, features)


def _consensus(outputs: Array) -> tuple[Array, Array]:
    """The members' mean, and their doubt: the 2-norm of the diagonal of their covariance."""
    share = np.float32(1 / len(outputs))
    mean = np.add.reduce(outputs) * share
    deviation = outputs - mean
    variance = np.add.reduce(deviation * deviation).reshape(len(mean), -1)
    return mean, np.sqrt(np.vecdot(variance, variance), dtype=np.float32) * share


class Vectors:
    """The leaves that no network reads, flattened side by side."""

    def __init__(self, leaves: Sequence[Leaf]) -> None:
        self._parts = [(leaf, None if isinstance(leaf.space, Box) else Choices(leaf.space)) for leaf in leaves]
        # Map coordinates would lose their detail in float32 before they are centred.
        self._dtype = np.result_type(np.float32, *(leaf.space.dtype for leaf, choices in self._parts if not choices))

    def flatten(self, obs: Obs, rows: int) -> Array:
        parts = [
            choices.one_hot(leaf.of(obs)) if choices else leaf.of(obs).reshape(rows, -1)
            for leaf, choices in self._parts
        ]
        return np.concatenate(parts, 1, dtype=self._dtype) if parts else np.zeros((rows, 0), np.float32)

    def scaling(self, obs: Obs, rows: int) -> Scaling:
        """One-hot slots are left as they are: standardising would blow up the rare ones."""
        mean, spread = scaling(self.flatten(obs, rows))
        start = 0
        for leaf, choices in self._parts:
            span = slice(start, start := start + (choices.size if choices else math.prod(leaf.space.shape)))
            if choices:
                mean[span], spread[span] = 0, 1
        return mean, spread

    def encode(self, obs: Obs, rows: int, scale: Scaling) -> Array:
        flat = self.flatten(obs, rows)
        flat -= scale[0]
        flat /= scale[1]
        return np.fmin(np.fmax(flat, -FURTHEST, out=flat), FURTHEST, out=flat).astype(np.float32, copy=False)
