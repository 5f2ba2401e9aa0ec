"""For gates under which the expert keeps the wheel until something gives it back."""

import numpy as np

from dagger.gates.base import Gate
from dagger.spaces import Array


class Latched(Gate):
    held: Array = np.zeros(1, bool)  # the rows that the expert drives; one value stands for all

    def reset(self, rows: Array) -> None:
        self.release(np.isin(np.arange(self.num_envs), rows))

    def release(self, mask: Array) -> None:
        self.held = self.held & ~mask
