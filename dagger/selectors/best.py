"""OIL's critic (Li et al. 2019): roll every teacher out from here, and take the best."""

import numpy as np

from dagger.lookahead import Ahead
from dagger.selectors.base import Selector
from dagger.spaces import Array


class Best(Selector):
    """Of equals, it takes the one that has been beaten least, so that labels do not flit between styles."""

    def __init__(self) -> None:
        self.beaten = np.zeros(1)

    def choose(self, rows: Array, ahead: Ahead) -> Array:
        if len(self.teachers) == 1:
            return np.zeros(len(rows), int)
        scores = np.stack([ahead(teacher) for teacher in range(len(self.teachers))], 1)
        self.beaten = self.beaten + (scores < scores.max(1, keepdims=True)).sum(0)
        order = np.argsort(self.beaten, kind="stable")
        chosen: Array = order[scores[:, order].argmax(1)]
        return chosen
