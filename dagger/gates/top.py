"""A threshold that sets itself."""

import numpy as np

from dagger.spaces import Array

KEPT = 4096  # values, drawn evenly from all that were seen
GOLDEN = (5**0.5 - 1) / 2  # steps of this size fall into step with no period, so they serve as coins


class Top:
    """Tells which values are in the top `share` of those seen so far, or else above a fixed `threshold`."""

    def __init__(self, share: float, threshold: float | None = None) -> None:
        self.share, self._fixed = share, threshold is not None
        self.threshold = np.inf if threshold is None else threshold
        self._kept, self._ties = np.zeros(0, np.float32), 0.0  # the chance that a value at the threshold counts
        self._phase, self._stride, self._due = 0.0, 1, 0.0

    def __call__(self, values: Array, counted: Array | None = None) -> Array:
        """Only the rows in the mask `counted` move the threshold."""
        self._phase = (self._phase + GOLDEN) % 1
        if not self._fixed and self._phase * self._stride < 1:
            self._add(values if counted is None else values[counted])
        return values >= self.threshold if self._phase < self._ties else values > self.threshold

    def _add(self, values: Array) -> None:
        self._kept = kept = np.concatenate([self._kept, values[~np.isnan(values)]])
        if len(kept) * self._stride > self._due:
            rank = min(int((1 - self.share) * len(kept)), len(kept) - 1)
            self.threshold, self._due = float(np.partition(kept, rank)[rank]), 1.03 * len(kept) * self._stride
            self._ties = float(
                (self.share * len(kept) - (kept > self.threshold).sum()) / (kept == self.threshold).sum()
            )
        if len(kept) > KEPT:  # every second value in order of size, which keeps every quantile
            self._kept, self._stride = np.sort(kept)[::2], 2 * self._stride
