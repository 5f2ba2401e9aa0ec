"""How far a proposal is from the expert's action, and how far is too far."""

import numpy as np
from gymnasium.spaces import Box

from dagger.gates.base import Gate
from dagger.gates.lesson import Lesson
from dagger.learners.codecs import scaling
from dagger.spaces import Array

UNSAFE = 0.2  # the share of fresh states that a tolerance which sets itself leaves unsafe
LEAST, MOST = 1e-6, 0.3  # of such a tolerance: a policy that is far off everywhere is unsafe everywhere


class Measuring(Gate):
    """A tolerance given by hand is in the actions' own units. One that sets itself is in the labels' spreads,
    so that a throttle from 0 to 100 cannot drown the steering. Of choices, any wrong one is too far.
    """

    def __init__(self, tolerance: float | None = None) -> None:
        self.by_hand = tolerance is not None
        self.tolerance, self.unit = 0.5 if tolerance is None else tolerance, np.ones(1, np.float32)

    def deviation(self, action: Array, label: Array) -> Array:
        """‖a − a*‖², or the number of choices that differ."""
        apart = action.astype(float) - label if isinstance(self.action_space, Box) else action != label
        squares: Array = np.square(apart.reshape(len(apart), -1) / self.unit).sum(1)
        return squares

    def measure_in_spreads(self, lesson: Lesson) -> None:
        if isinstance(self.action_space, Box):
            labels = lesson.dataset["label"][lesson.dataset["labelled"]]
            self.unit = scaling(labels.reshape(len(labels), -1))[1]

    def calibrate(self, lesson: Lesson, weights: Array | None = None) -> None:
        """`weights` say how many steps each of the round's labels stands for."""
        if isinstance(self.action_space, Box) and not self.by_hand and len((fresh := lesson.fresh()).rows):
            self.measure_in_spreads(lesson)
            deviations = self.deviation(fresh.action, fresh.label)
            usual = np.quantile(deviations, 1 - UNSAFE, weights=weights, method="inverted_cdf")
            self.tolerance = float(np.clip(usual, LEAST, MOST))
