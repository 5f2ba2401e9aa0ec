"""SMILe and SEARN aggregate policies instead of data. At each step one of them drives."""

import zlib
from functools import cached_property

import numpy as np

from dagger.learners.policy import SHARES, Policy
from dagger.spaces import Array, Obs, take
from dagger.steps import Proposal

ALPHA = 0.5


def smile(alpha: float, rounds: int) -> Array:
    """Round n's policy takes α(1 − α)ⁿ from the expert. The expert's rest is left out."""
    shares: Array = alpha * (1 - alpha) ** np.arange(rounds)
    return shares / float(shares.sum())


def searn(alpha: float, rounds: int) -> Array:
    """Each new policy takes α from everything before it."""
    return smile(alpha, rounds)[::-1].copy()


def mixed(before: Policy, new: Policy, shares: Array) -> Policy:
    """The mixture `before`, which has no weights in the first round, with one more part."""
    added = {f"{len(shares) - 1}.{name}": weight for name, weight in new.weights.items()}
    return new.with_weights(before.weights | added | {SHARES: shares})


class Mixture(Policy):
    @property
    def shares(self) -> Array:
        return self.weights[SHARES]

    @cached_property
    def parts(self) -> list[Policy]:
        return [self.with_weights(self.part(f"{i}.")) for i in range(len(self.shares))]

    def draw(self, obs: Obs) -> Array:
        """The part for each row. A hash of the observation is the coin, so that `predict` stays deterministic."""
        leaves = [np.asarray(leaf.of(obs), leaf.space.dtype) for leaf in self._leaves]
        coins = [zlib.crc32(b"".join(part.tobytes() for part in row)) / 2**32 for row in zip(*leaves, strict=True)]
        return np.searchsorted(np.cumsum(self.shares)[:-1], coins, "right")

    def propose(self, obs: Obs) -> Proposal:
        drawn = self.draw(obs)
        proposals = [self.parts[part].propose(take(obs, drawn == part)) for part in np.unique(drawn)]
        back = np.argsort(np.argsort(drawn, kind="stable"))
        return Proposal(*(np.concatenate(column)[back] for column in zip(*proposals, strict=True)))
