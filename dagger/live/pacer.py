"""Keeps steps to their times, and knows how well it did."""

import time
from collections import deque
from collections.abc import Callable

import numpy as np

SPIN = 0.001  # s before a step at which it stops trusting the system to wake it
SLOW = 0.9  # of the pace asked for, below which it is not held
RECENT = 40  # steps


class Clock:
    def now(self) -> float:
        return time.perf_counter()

    def sleep_until(self, moment: float, idle: bool) -> None:
        """It is `idle` if no work goes on in the background."""
        time.sleep(max(moment - self.now() - SPIN, 0))
        while self.now() < moment:
            pass


class Skipping(Clock):
    """Jumps over idle waits, and so tells the time that a sitting would have taken, in much less of it."""

    def __init__(self) -> None:
        self._skipped = 0.0

    def now(self) -> float:
        return super().now() + self._skipped

    def sleep_until(self, moment: float, idle: bool) -> None:
        self._skipped += max(moment - self.now(), 0) * idle
        super().sleep_until(moment, idle)


class Pacer:
    def __init__(self, now: Callable[[], float], hz: float) -> None:
        self._now, self.hz = now, hz
        self.lateness: list[float] = []  # s, of each step
        self._recent: deque[float] = deque(maxlen=RECENT)
        self._wanted = self._taken = 0.0
        self.restart()

    def restart(self) -> None:
        """After any halt. The next step is due now."""
        self.due, self._last = self._now(), 0.0

    def step(self) -> None:
        """A step begins. Only two steps' delay is made up for, since a burst of steps cannot be driven."""
        now, period = self._now(), 1 / self.hz
        self.lateness.append(now - self.due)
        if self._last:
            self._recent.append((now - self._last) / period)
            self._wanted, self._taken = self._wanted + period, self._taken + now - self._last
        self.due, self._last = max(self.due + period, now - period), now

    @property
    def warning(self) -> str:
        """About the last steps."""
        return self._shortfall(len(self._recent) / sum(self._recent)) if len(self._recent) >= RECENT // 4 else ""

    def _shortfall(self, share: float) -> str:
        return f"This machine cannot hold the pace: {share * self.hz:.3g} of {self.hz:g} Hz." if share < SLOW else ""

    @property
    def shortfall(self) -> str:
        """About all steps."""
        found = self._shortfall(self._wanted / self._taken) if self._taken else ""
        return found and f"{found} The dataset's times are the true ones. A lower speed gives an even pace."

    @property
    def evenness(self) -> str:
        if not self.lateness:
            return ""
        return f"99% of steps were within {1000 * np.quantile(self.lateness, 0.99):.1f} ms of their time."
