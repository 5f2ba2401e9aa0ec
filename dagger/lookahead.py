"""Rolling drivers out from the present moment, through the step loop, and scoring what they do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from dagger import spaces
from dagger.config import Choosing
from dagger.envs.base import Envs
from dagger.envs.excursions import Excursions
from dagger.envs.outcomes import Judge
from dagger.episodes import Episodes, Limits, Rows, Starts
from dagger.errors import DaggerError, log
from dagger.experts.expert import Expert
from dagger.experts.scripted import Scripted
from dagger.gates import Gate
from dagger.gates.beta import cloning
from dagger.learners.policy import Blank
from dagger.rollout import Rollout, Tick
from dagger.scoring import Endings, Record, Score, Stretches
from dagger.spaces import Array
from dagger.steps import Answer, Learner

LEARNER = "learner"
STAKE = 1e6  # more than any rewards: a driver who fails never beats one who does not


class Ahead(Protocol):
    def __call__(self, driver: Any, horizons: int = 1) -> Array:
        """The scores of a teacher, by its number, or of `LEARNER`, in the rows for which a choice is being made."""


class LookAhead:
    def __init__(self, envs: Envs, teachers: Sequence[Scripted], settings: Choosing, horizon: int) -> None:
        self._envs, self._teachers, self._horizon, self._score = envs, teachers, horizon, Score(settings.score)
        self._excursions = Excursions.of(envs)
        self._episodes = Episodes(envs, Judge(envs, settings.success, settings.failure), Starts(0, stop=0), Limits())
        self._episodes.ends_on_failure = True
        self._blank, self._nobody, self._asking = Blank(envs.action_space, envs.size), Expert(envs), cloning()
        self._asking.seat(envs.size, envs.action_space, np.random.default_rng(0))
        self._openings, self._suspects = dict[Any, Answer](), set[int]()
        self.learner: Learner = self._blank
        self.record, self.endings = Record(len(teachers)), Endings()
        self.queries = np.zeros(envs.size, np.int32)  # of each row, since they were last recorded

    @property
    def seconds(self) -> float:
        """Roughly, for one row's choice."""
        _, _, step, back = self._excursions
        return (len(self._teachers) + 1) * (self._horizon * step + back)

    @contextmanager
    def at(self, rows: Array) -> Iterator[Ahead]:
        """Afterwards the env, and every teacher's memory, are as they were."""
        recalls = [teacher.mark(rows) for teacher in self._teachers]
        scores: dict[Any, Array] = {}

        def ahead(driver: Any, horizons: int = 1) -> Array:
            if driver not in (LEARNER, *range(len(recalls))):
                raise DaggerError(f"ahead takes {LEARNER!r} or a number from 0 to {len(recalls) - 1}, not {driver!r}.")
            if (driver, horizons) not in scores:
                with self._excursions.away(rows):
                    if driver != LEARNER:
                        recalls[driver]()  # it may hold parts of the env, which are now others
                    stretches = self._roll(driver, rows, horizons * self._horizon)
                risk = 0.0 if driver == LEARNER or horizons > 1 else self.record.after(driver, stretches.failed)
                scores[driver, horizons] = self._score(stretches, STAKE, risk)
            return scores[driver, horizons].copy()

        yield ahead
        for recall in recalls if scores else []:
            recall()

    def _roll(self, driver: Any, rows: Array, horizon: int) -> Stretches:
        envs, episodes, wants = self._envs, self._episodes, self._score.wants
        episodes.rows = Rows.empty(envs.size)
        episodes.rows.running[rows] = True
        if driver == LEARNER:
            rollout = Rollout(episodes, self.learner, Gate(), self._nobody)
        else:
            teacher = self._teachers[driver]
            rollout = Rollout(episodes, self.learner if teacher.may_abstain else self._blank, self._asking, teacher)
        rewards, outcome = np.zeros((horizon, envs.size)), np.full(envs.size, "", object)
        terminated = np.zeros(envs.size, bool)
        ticks, infos = list[Tick](), list[dict[int, Any]]()
        for step in range(horizon):
            tick = rollout.step(envs.size)
            rewards[step] = tick.result.reward
            if not step:
                self._openings[driver] = tick.answer
            if wants:
                ticks.append(tick)
                infos.append({row: dict(envs.info(row)) for row in rows.tolist()} if "infos" in wants else {})
            for row, episode in tick.ended.items():
                outcome[row], terminated[row] = episode.outcome, tick.result.terminated[row]
            if tick.ended and episodes.over:
                break
        envs.alive()
        steps = episodes.rows.steps
        self.queries += steps * (driver != LEARNER)
        self.endings.see(rewards[np.arange(horizon)[:, None] < steps - 1])
        endings = self.endings(outcome[rows], terminated[rows], rewards[steps[rows] - 1, rows])
        seen = {"obs": [tick.obs for tick in ticks], "actions": [tick.choice.action for tick in ticks]}
        seen = {name: spaces.each(lambda *parts: np.stack(parts, 1), *seen[name]) for name in wants & seen.keys()}

        def details(name: str, i: int) -> Any:
            row, count = rows[i], steps[rows[i]]
            return (
                [one[row] for one in infos[:count]] if name == "infos" else spaces.take(seen[name], np.s_[row, :count])
            )

        return Stretches(rewards.T[rows], steps[rows], *endings, details)

    def confirm(self, teacher: int, said: Answer) -> None:
        """What a teacher says now is what it said as its look-ahead began, unless that has left a trace in it."""
        if (first := self._openings.pop(teacher, None)) is None or teacher in self._suspects:
            return
        both = first.given & said.given
        if not np.allclose(first.action[both], said.action[both], atol=1e-3):
            self._suspects.add(teacher)
            log.warning(
                "After looking ahead, %s answers the same state otherwise. If it has memory in a closure or a global, "
                "its labels are wrong: make it a class, whose attributes are put back.", self._teachers[teacher].name
            )  # fmt: skip
