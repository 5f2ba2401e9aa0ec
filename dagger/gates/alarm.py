"""The gate of guarded driving: the expert drives from any signal's alarm until all have been quiet for a while."""

from collections.abc import Callable

import numpy as np

from dagger.gates.base import Gate
from dagger.gates.danger import odds
from dagger.learners import probes
from dagger.spaces import Array, Obs, Space
from dagger.steps import Proposal

SIGNALS: dict[str, Callable[[probes.Probe, Proposal], Array]] = {
    "classifier": odds,
    "risk": odds,
    "doubt": lambda probe, proposal: proposal.doubt,
    "novelty": lambda probe, proposal: probes.novelty(probe, proposal.features),
}


class Alarm(Gate):
    def __init__(self, probes: dict[str, probes.Probe], thresholds: dict[str, float], hold: int) -> None:
        self.probes, self.thresholds, self.hold = probes, thresholds, hold

    def seat(self, num_envs: int, action_space: Space, rng: np.random.Generator) -> None:
        super().seat(num_envs, action_space, rng)
        self.left = np.zeros(num_envs, int)  # steps that the expert still drives

    def reset(self, rows: Array) -> None:
        self.left[rows] = 0

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        self.signals = {name: SIGNALS[name](self.probes[name], proposal) for name in self.thresholds}
        fired = np.any([values > self.thresholds[name] for name, values in self.signals.items()], 0)
        self.left = np.where(fired, self.hold, np.maximum(self.left - 1, 0))
        return self.left > 0
