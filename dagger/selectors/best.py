"""OIL's critic (Li et al. 2019): roll every teacher out from here, and take the best."""

import numpy as np

from dagger.lookahead import Ahead
from dagger.selectors.base import Selector
from dagger.spaces import Array

FAR, FAR_ROWS = 20, 8  # horizons that settle a tie, as when only a goal pays; rows in which that is done


class Best(Selector):
    """Of equals, it takes the one that has been beaten least, so that labels do not flit between styles."""

    def __init__(self) -> None:
        self.beaten, self.settled = np.zeros(1), 0

    def choose(self, rows: Array, ahead: Ahead) -> Array:
        if len(self.teachers) == 1:
            return np.zeros(len(rows), int)
        best = self._winners(ahead, 1)
        if self.settled < FAR_ROWS and (tied := best.sum(1) > 1).any():
            self.settled += int(tied.sum())
            self._winners(ahead, FAR)
        order = np.argsort(self.beaten, kind="stable")
        chosen: Array = order[best[:, order].argmax(1)]
        return chosen

    def _winners(self, ahead: Ahead, horizons: int) -> Array:
        scores = np.stack([ahead(teacher, horizons) for teacher in range(len(self.teachers))], 1)
        best: Array = scores == scores.max(1, keepdims=True)
        self.beaten = self.beaten + (~best).sum(0)
        return best
