"""Calls the user's expert for just the rows that are asked, and checks what it says."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from dagger import memory, spaces
from dagger.envs.base import Envs
from dagger.envs.singles import Singles
from dagger.errors import DaggerError, Tolerance, blame
from dagger.experts.driver import Driver
from dagger.experts.expert import Expert
from dagger.experts.forms import Form
from dagger.experts.labels import Labels, abstains
from dagger.experts.sanity import Guard
from dagger.spaces import Array, Obs
from dagger.steps import Answer

_BUFFERS = (np.ndarray, list)
_FIRST_ROW = np.zeros(1, int)


class Scripted(Expert):
    """Any expert that is code."""

    def __init__(
        self, form: Form, envs: Envs, tolerance: Tolerance, checks: bool = True, may_abstain: bool = False
    ) -> None:
        super().__init__(envs)
        self.name, self._tolerance = f"the expert {form.name}", tolerance
        separate = isinstance(envs, Singles)
        if form.needs_single_env and not separate:
            raise DaggerError(
                f"The expert {form.name} asks for its own env, which a row of a vector env does not have. "
                "Pass the env's id or factory, or give the expert the batched form."
            )
        self._make, self._batched = form.makers()
        self._made_for: dict[int, int] = {}  # the envs' rebuilds when each driver was made
        # A batched expert that reads its env, or remembers, still needs one call for each separate env.
        self._drivers = [self._driver(0)]
        self._whole = self._batched and not (separate and _is_personal(self._drivers[0]))
        self._drivers += [self._driver(row) for row in range(1, 1 if self._whole else envs.size)]
        self._guard = Guard(envs, self.name, form.shared_object) if checks else None
        self._labels = Labels(envs.action_space, self.name)
        self._in_hand: tuple[Obs, dict[int, Any]] = (envs.obs, {})
        self._teachers = np.zeros(envs.size, np.int8)
        self.may_abstain, self.judges = may_abstain, "proposal" in self.wants
        self._proposal: Array | None = None

    def _driver(self, row: int) -> Driver:
        self._made_for[row] = self.envs.rebuilds[row]
        try:
            return self._make(self.envs.env(row).unwrapped, row)
        except Exception as error:
            blame(error, self.name)
            raise

    @property
    def wants(self) -> set[str]:
        """The names of what its calls are given."""
        return self._drivers[0].wants

    def reset(self, rows: Array) -> None:
        for row in rows.tolist():
            if row in self._made_for and self._made_for[row] != self.envs.rebuilds[row]:
                self._drivers[row] = self._driver(row)
        while self._drivers[0].reset and len(rows):  # until it works: old memory must not label a new episode
            done: dict[int, Any] = {}
            self._each([driver.reset for driver in self._drivers], self.envs.obs, rows, done, self._tolerance)
            rows = rows[[not (row in done or -1 in done) for row in rows.tolist()]]

    def answer(self, obs: Obs, asked: Array, live: Array, proposal: Array | None = None) -> Answer:
        self._proposal = proposal
        if self._drivers[0].watch and len(passed := (live & ~asked).nonzero()[0]):
            self._each([driver.watch for driver in self._drivers], obs, passed, {}, Tolerance())
        if not len(rows := asked.nonzero()[0]):
            return self._silence
        held, said = bool(self.held), self._take_held(rows) if self.held else {}
        self._in_hand = obs, said
        if self._guard:
            self._guard.before()
        unanswered = np.setdiff1d(rows, list(said)) if said else rows
        self._each([driver.act for driver in self._drivers], obs, unanswered, said, self._tolerance)
        if self._guard and self._guard.after():
            self._guard = None
        rows, labels = self._checked(*self._answered(said, rows) if self.may_abstain else (said, rows))
        if len(rows) == self.envs.size and not held:  # the usual case, and in order
            return Answer(labels.astype(self._silence.action.dtype), asked, self._teachers)
        action, given, teacher = (blank.copy() for blank in self._silence)
        action[rows], given[rows], teacher[rows] = labels, True, 0
        return Answer(action, given, teacher)

    def _each(self, calls: list[Any], obs: Obs, rows: Array, said: dict[int, Any], tolerance: Tolerance) -> None:
        """Make one kind of call for these rows. A whole batch's answer is filed under row -1."""
        envs, wants = self.envs, self._drivers[0].wants
        copied = spaces.take(obs, rows)  # an expert may change its observation in place
        values: dict[str, Any] = {"obs": copied, "rows": rows if self._whole else _FIRST_ROW}
        for i, row in enumerate([-1] if self._whole else rows.tolist()):
            if "obs" in wants and not self._whole:
                values["obs"] = spaces.take(copied, slice(i, i + 1) if self._batched else i)
            if "env" in wants:
                values["env"] = envs.env(row).unwrapped
            if "proposal" in wants:
                picked = rows if self._whole else [row] if self._batched else row
                values["proposal"] = None if self._proposal is None else self._proposal[picked].copy()
            if "info" in wants:
                infos = [envs.info(one) for one in (rows.tolist() if self._whole else [row])]
                values["info"] = infos if self._batched else infos[0]
            try:
                answer = calls[row](values)
            except Exception as error:
                tolerance.forgive(error, self.name)
            else:  # a copy, since an expert may reuse its buffer
                answer = answer.detach().cpu().numpy() if hasattr(answer, "detach") else answer
                said[row] = answer.copy() if isinstance(answer, _BUFFERS) else answer

    def _answered(self, said: dict[int, Any], rows: Array) -> tuple[dict[int, Any], Array]:
        """Without the rows for which it gave `None`."""
        if isinstance(batch := said.get(-1), list | tuple) and len(batch) == len(rows):
            said, rows = {-1: [one for one in batch if one is not None]}, rows[[one is not None for one in batch]]
        return {row: answer for row, answer in said.items() if len(rows) and not abstains(answer)}, rows

    def _checked(self, said: dict[int, Any], rows: Array) -> tuple[Array, Array]:
        """The rows with a valid answer, and those answers."""
        if not self._whole:
            with suppress(DaggerError):  # checking all at once is quicker, but does not say which row is at fault
                return np.array(list(said), int), self._labels.many(list(said.values()), len(said))
        good = {}
        for row, answer in said.items():
            try:
                if self._whole:
                    return rows, self._labels.many(answer, len(rows))
                good[row] = self._labels.one(answer)
            except DaggerError as error:
                self._tolerance.forgive(error, self.name)
        return np.array(list(good), int), np.reshape(list(good.values()), (len(good), *self.envs.action_space.shape))

    def in_hand(self) -> dict[str, Any]:
        obs, said = self._in_hand
        if obs is not self.envs.obs or self._whole:
            return {}
        with suppress(DaggerError):
            return {
                f"{row} {self.envs.digest(row)}": [self._labels.one(action).tolist(), self._drivers[row].save()]
                for row, action in said.copy().items()
            }
        return {}

    def _take_held(self, rows: Array) -> dict[int, Any]:
        held, self.held, said = self.held, {}, {}
        for row in rows.tolist():
            with suppress(KeyError, memory.Unfaithful):
                action, state = held[f"{row} {self.envs.digest(row)}"]
                self._drivers[row].load(state)
                said[row] = action
        return said

    @property
    def remembers(self) -> bool:
        return any(state for driver in self._drivers for state in driver.save())

    def mark(self, rows: Array) -> Callable[[], None]:
        """A way back to what it now remembers of these rows."""
        try:
            recalls = [
                recall for row in ([0] if self._whole else rows.tolist()) for recall in self._drivers[row].mark()
            ]
        except memory.Unfaithful as error:
            raise DaggerError(
                f"Looking ahead must put the memory of {self.name} back, but {error}. Make that in __init__, or pass "
                "selector='value', which does not look ahead."
            ) from None

        def recall() -> None:
            for one in recalls:
                one()

        return recall

    def save(self) -> list[Any]:
        return [driver.save() for driver in self._drivers]

    def load(self, saved: list[Any], running: Array) -> Array:
        self.reset(running.nonzero()[0])  # so that it finds the parts of the restored env
        loaded = np.ones(self.envs.size, bool)
        for row, (driver, state) in enumerate(zip(self._drivers, saved, strict=True)):
            try:
                driver.load(state)
            except memory.Unfaithful:
                loaded[slice(None) if self._whole else row] = False
        return loaded


def _is_personal(driver: Driver) -> bool:
    return bool({"env", "rows"} & driver.wants or driver.reset or driver.watch)
