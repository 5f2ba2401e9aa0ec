"""A threshold that sets itself."""

import numpy as np

from dagger.spaces import Array

KEPT = 4096  # values, drawn evenly from all that were seen


class Top:
    """Tells which values are in the top `share` of those seen so far, or else above a fixed `threshold`."""

    def __init__(self, share: float, threshold: float | None = None) -> None:
        self.share, self._fixed = share, threshold is not None
        self.threshold = np.inf if threshold is None else threshold
        self._kept, self._count = np.zeros(0, np.float32), 0
        self._calls, self._stride, self._due = 0, 1, 0.0

    def __call__(self, values: Array, counted: Array | None = None) -> Array:
        """Only the rows in the mask `counted` move the threshold."""
        if self._fixed:
            return values > self.threshold
        if self._calls % self._stride == 0:
            self._add(values if counted is None else values[counted])
        self._calls += 1
        return values >= self.threshold  # where the highest values are all equal, none is above the others

    def _add(self, values: Array) -> None:
        self._kept = np.concatenate([self._kept, values])
        self._count += len(values) * self._stride
        if self._count > self._due:
            rank = min(int((1 - self.share) * len(self._kept)), len(self._kept) - 1)
            self.threshold, self._due = float(np.partition(self._kept, rank)[rank]), 1.03 * self._count
        if len(self._kept) > KEPT:  # every second value in order of size, which keeps every quantile
            self._kept, self._stride = np.sort(self._kept)[::2], 2 * self._stride
