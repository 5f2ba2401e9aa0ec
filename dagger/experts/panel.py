"""Several teachers as one expert. A selector says which of them answers, and its choice holds for some steps."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from dagger import memory, seeds, spaces
from dagger.config import Choosing
from dagger.envs.base import Envs
from dagger.envs.excursions import Lost
from dagger.envs.vectors import Masked
from dagger.errors import DaggerError, Tolerance, blame
from dagger.experts.expert import Expert
from dagger.experts.forms import Form
from dagger.experts.lineup import Lineup, timing
from dagger.experts.scripted import Scripted
from dagger.lookahead import LEARNER, LookAhead
from dagger.spaces import Array, Obs
from dagger.steps import NOBODY, Answer, Learner


def seated(
    form: Form | Lineup, envs: Envs, settings: Choosing, tolerance: Tolerance, worker: int = 0, **how: bool
) -> Expert:
    """`how` is for `Scripted`."""
    if isinstance(form, Form):
        return Scripted(form, envs, tolerance, **how)
    return Panel(form, [Scripted(one, envs, tolerance, **how) for one in form.forms], settings, worker)


class Panel(Expert):
    def __init__(self, lineup: Lineup, teachers: list[Scripted], settings: Choosing, worker: int) -> None:
        super().__init__(envs := teachers[0].envs)
        self._lineup, self._teachers, self.judges = lineup, teachers, any(teacher.judges for teacher in teachers)
        horizon, self._interval = timing(settings, envs.hz)
        self._look = LookAhead(envs, teachers, settings, horizon) if lineup.looks_ahead else None
        self.seconds_to_choose = self._look.seconds / self._interval if self._look else 0.0
        selector = lineup.selector
        selector.num_envs, selector.rng = envs.size, np.random.default_rng([settings.seed, seeds.SELECTOR, worker])
        self._memory = memory.Memory(selector, None)
        # All rows' choices lapse together, so that they look ahead as one batch.
        self._clock, self._chosen = 0, np.full(envs.size, NOBODY, np.int8)
        self._advantage, self._standing = np.full(envs.size, -np.inf), self._chosen.copy()

    @property
    def holds_starts(self) -> bool:
        """Until all rows choose again, where looking ahead for one costs nearly as much."""
        return bool(self._look and self._clock and isinstance(self.envs, Masked))

    def meet(self, learner: Learner) -> None:
        if self._look:
            self._look.learner = learner

    def reset(self, rows: Array) -> None:
        self._chosen[rows] = NOBODY
        for teacher in self._teachers:
            teacher.reset(rows)
        if reset := getattr(self._lineup.selector, "reset", None):
            self._blamed(reset, rows.copy())

    def advantage(self, obs: Obs) -> Array:
        self._choose(obs, np.ones(self.envs.size, bool), compare=True)
        return self._advantage.copy()

    def answer(self, obs: Obs, asked: Array, live: Array, proposal: Array | None = None) -> Answer:
        self._choose(obs, asked)
        if self.envs.lost:
            return self._silence
        action, given, teacher = (blank.copy() for blank in self._silence)
        for number, one in enumerate(self._teachers):
            said = one.answer(obs, asked & (self._chosen == number), live, proposal)
            if self._look and not one.judges:
                self._look.confirm(number, said)
            action[said.given], given[said.given], teacher[said.given] = said.action[said.given], True, number
        self._clock, self._standing = (self._clock + 1) % self._interval, self._chosen.copy()
        if not self._clock:
            self._chosen[:] = NOBODY
        return Answer(action, given, teacher)

    def _choose(self, obs: Obs, wanted: Array, compare: bool = False) -> None:
        if len(rows := (wanted & (self._chosen == NOBODY)).nonzero()[0]) and not self.envs.lost:
            try:
                self._chosen[rows] = self._choice(obs, rows, compare)
            except Lost:
                self.envs.lost = True

    def _choice(self, obs: Obs, rows: Array, compare: bool) -> Array:
        choose, self._advantage[rows] = self._lineup.choose, -np.inf
        with self._look.at(rows) if self._look else nullcontext() as ahead:
            infos = [self.envs.info(row) for row in rows.tolist()] if "info" in choose.wants else None
            given = {"obs": spaces.take(obs, rows), "rows": rows.copy(), "info": infos, "ahead": ahead}
            chosen = self._checked(self._blamed(choose, given), len(rows))
            if ahead and compare:
                critics = np.select([chosen == one for one in set(chosen)], [ahead(one) for one in set(chosen)])
                self._advantage[rows] = ahead(LEARNER) - critics
        return chosen

    def _blamed(self, hook: Any, argument: Any) -> Any:
        try:
            return hook(argument)
        except Exception as error:
            if not hasattr(error, "__notes__"):  # a teacher's, from a look-ahead, has its own
                blame(error, self._lineup.selector_name)
            raise

    def _checked(self, said: Any, count: int) -> Array:
        chosen, most = np.asarray(said), len(self._teachers) - 1
        if (
            chosen.dtype.kind not in "biu"
            or chosen.shape not in ((), (count,))
            or ((chosen < 0) | (chosen > most)).any()
        ):
            raise DaggerError(
                f"choose of {self._lineup.selector_name} gave {said!r:.100}, but must give a teacher's number, "
                f"from 0 to {most}, for each of the {count} rows."
            )
        return np.broadcast_to(chosen.astype(int), count)

    def notes(self, live: Array) -> dict[str, Array]:
        spent = np.zeros(self.envs.size, np.int32)
        if self._look:
            spent, self._look.queries = self._look.queries, spent
            spent[live.argmax()] += spent[~live].sum()  # a row that waits has no step to record them with
        return {"chosen": self._standing, "lookahead_queries": spent, "xy": self.envs.positions()}

    @property
    def remembers(self) -> bool:
        return any(teacher.remembers for teacher in self._teachers)

    def save(self) -> list[Any]:
        seen = [self._look.record.sums, self._look.endings.span] if self._look else []
        choices = memory.capture([self._clock, self._chosen, self._advantage, *seen])
        return [choices, self._memory.save(), *(teacher.save() for teacher in self._teachers)]

    def load(self, saved: list[Any], running: Array) -> Array:
        choices, selector, *teachers = saved
        self._clock, self._chosen, self._advantage, *seen = memory.restore(choices)
        if self._look:
            self._look.record.sums, self._look.endings.span = seen
        loaded: Array = np.all(
            [one.load(state, running) for one, state in zip(self._teachers, teachers, strict=True)], 0
        )
        try:
            self._memory.load(selector)
        except memory.Unfaithful:
            loaded[:] = False
        return loaded
