"""SafeDAgger (Zhang and Cho 2016): a classifier foretells, without asking, where the learner would deviate."""

import numpy as np
from numpy.random import Generator

from dagger.envs.outcomes import CUT_OFF, FAILURE
from dagger.errors import DaggerError
from dagger.gates.base import Figures, hand_over
from dagger.gates.danger import evidence, odds
from dagger.gates.deviation import Measuring
from dagger.gates.lesson import Lesson
from dagger.gates.top import Top
from dagger.learners import probes
from dagger.spaces import Array, Obs
from dagger.steps import Answer, Choice, Proposal

ALARMS, MOST_ALARMS = 0.15, 0.9  # the share of steps on which the alarm sounds: with no caution, and at most
WARY = (0.1, 0.2, 0.5), (ALARMS, 0.2, MOST_ALARMS)  # with full caution: shares of unsafe steps, and their alarms
EPISODES = 10  # the latest, whose failures keep it wary
AUDITS = 0.2  # queries on steps that seem safe, for each on one that does not: only they can show what it misses
ROUNDS, MOST = 4, 8000  # the latest rounds, and rows, that the classifier learns from
_UNSCORED: dict[str, float | None] = dict.fromkeys(("precision", "recall", "unsafe_share"))


class Safe(Measuring):
    """At `caution` 1 it is the paper's: wherever the alarm sounds, the expert is asked and drives. At 0 only
    `thin` of those steps are asked, and the learner drives on.
    """

    def __init__(
        self,
        caution: float = 0.0,
        thin: float = 0.2,
        top: float | None = None,
        tolerance: float | None = None,
        threshold: float | None = None,
    ) -> None:
        super().__init__(tolerance)
        self.caution, self.chance, self.top = caution, thin + caution * (1 - thin), top
        if (threshold or 0) > 1:
            raise DaggerError(f"threshold is {threshold}, but here it is a chance of being unsafe, from 0 to 1.")
        self.sparing, self.rate = caution < 0.5, self.chance * (top or ALARMS)
        self.unsafe_share = 0.0  # of the last round's steps
        self.failing = 0.5  # the chance that an episode fails, by Laplace's rule
        self.threshold = 0.5 if self.by_hand and threshold is None and top is None else threshold
        self.classifier: probes.Probe = {}

    def start(self, round: int, rng: Generator) -> None:
        wary = max(float(np.interp(self.unsafe_share, *WARY)), min(2 * self.failing, MOST_ALARMS))
        self._unsafe = Top(self.top or ALARMS + self.caution * (wary - ALARMS), _log_odds(self.threshold))
        self._alarms = self._steps = 0

    def sound(self, proposal: Proposal) -> None:
        """Set each row's alarm, and its chance of being asked."""
        self._alarm = self._unsafe(odds(self.classifier, proposal))
        self._alarms, self._steps = self._alarms + int(self._alarm.sum()), self._steps + self.num_envs
        share = self._unsafe.share if self.threshold is None else self._alarms / self._steps
        audit = AUDITS * share / max(1 - share, AUDITS)
        self._chances = self.chance * np.where(self._alarm, 1, audit)

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        self.sound(proposal)
        return self.coins(self._chances)

    def drive(self, proposal: Proposal, answer: Answer) -> Choice:
        drives = self._alarm & self.coins(self.caution)
        return hand_over(proposal, answer, drives, alarm=self._alarm, chance=self._chances)

    def fit(self, lesson: Lesson) -> Figures:
        """It learns each row's deviation from before the policy trained on that row, after which all look safe."""
        if not len((fresh := lesson.fresh()).rows):
            return _UNSCORED | {"tolerance": self.tolerance}
        weights, scores = None, _UNSCORED
        if "gate.chance" in lesson.dataset and (chances := lesson.dataset["gate.chance"][fresh.rows]).all():
            alarm, weights = lesson.dataset["gate.alarm"][fresh.rows] > 0, 1 / chances
            scores = precision_and_recall(alarm, self.unsafe(fresh.action, fresh.label), weights)
        outcomes = lesson.dataset.episode_column("outcome")
        ended = outcomes[outcomes != CUT_OFF][-EPISODES:]
        self.failing = float(((ended == FAILURE).sum() + 1) / (len(ended) + 2))
        self.calibrate(lesson, weights)
        self.unsafe_share = float(np.average(self.unsafe(fresh.action, fresh.label), weights=weights))
        rows, action, doubt, label = (column[-MOST:] for column in lesson.fresh(ROUNDS))
        seen = lesson.propose(rows)._replace(action=action, doubt=doubt)
        self.classifier = probes.classifier(evidence(seen), self.unsafe(action, label), lesson.rng)
        return scores | {"tolerance": self.tolerance}

    def unsafe(self, action: Array, label: Array) -> Array:
        return self.deviation(action, label) > self.tolerance


def _log_odds(chance: float | None) -> float | None:
    with np.errstate(divide="ignore"):
        return None if chance is None else float(np.log(chance) - np.log(1 - chance))


def precision_and_recall(alarm: Array, unsafe: Array, weights: Array) -> dict[str, float | None]:
    caught = weights[alarm & unsafe].sum()
    among = {"precision": alarm, "recall": unsafe}
    scores = {name: caught / weights[rows].sum() if rows.any() else None for name, rows in among.items()}
    return scores | {"unsafe_share": np.average(unsafe, weights=weights)}  # the precision of alarms at random
