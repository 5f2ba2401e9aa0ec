"""Ordinary Gymnasium envs, stepped one after another."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from dagger import memory, spaces
from dagger.envs import snapshots
from dagger.envs.base import UNSEEDED, Envs, Result, row_of
from dagger.errors import DaggerError, Tolerance, blame
from dagger.spaces import Array

CHECKED_STEPS = 50  # whose observations are held against their space, as every first one is


class Singles(Envs):
    def __init__(self, envs: list[Any], remake: Callable[[int], Any] | None, tolerance: Tolerance) -> None:
        """`remake` builds a row's env anew. Without it the envs are the user's, and are never closed."""
        super().__init__(envs[0], len(envs), envs[0].observation_space, envs[0].action_space)
        self.envs, self._remake, self._tolerance = envs, remake, tolerance
        self.trails = [snapshots.Trail(UNSEEDED, "", []) for _ in envs]
        self._infos: list[dict[str, Any]] = [{} for _ in envs]
        self._hooks_work: bool | None = None
        self._unchecked = CHECKED_STEPS

    def forget(self) -> None:
        self.trails = [snapshots.Trail(trail.seed, "", []) for trail in self.trails]

    def start(self, rows: Array, seeds: Array) -> Array:
        for row, seed in zip(rows.tolist(), seeds.tolist(), strict=True):
            while True:
                try:
                    returned = self.envs[row].reset(seed=seed)
                    break
                except Exception as error:
                    self.rebuild(row, error)
            if not (isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[1], dict)):
                raise DaggerError("The env's reset() must return (observation, info), as in Gymnasium.")
            obs, self._infos[row] = returned
            spaces.require_fit(self.observation_space, obs)
            self.obs = self._with_rows(row, obs)
            self.trails[row] = snapshots.Trail(seed, self.digest(row), [])
        return seeds

    def step(self, actions: Array, live: Array) -> Result:
        reward, terminated, truncated, crashed = self._nothing()
        obs = spaces.each(np.ndarray.copy, self.obs)
        plain = isinstance(obs, np.ndarray)
        handed = actions.copy()  # an env may change its action in place
        for row in live.nonzero()[0].tolist():
            try:
                seen, gain, terminated[row], truncated[row], self._infos[row] = self.envs[row].step(handed[row])
                reward[row] = gain if isinstance(gain, float) else np.asarray(gain).item() or 0
                if self._unchecked:
                    self._unchecked -= 1
                    spaces.require_fit(self.observation_space, seen)
                if plain:
                    obs[row] = seen
                else:
                    spaces.each(lambda batch, part, row=row: batch.__setitem__(row, part), obs, seen)
            except DaggerError:
                raise
            except Exception as error:
                self.rebuild(row, error)
                crashed += (row,)
            self.trails[row].actions.append(actions[row])
            if terminated[row] or truncated[row] or row in crashed:
                self.trails[row] = snapshots.Trail(self.trails[row].seed, "", [])
        self.obs = obs
        return Result(reward, terminated, truncated, crashed)

    def rebuild(self, row: int, error: Exception) -> None:
        if self._remake is None:
            blame(error, "the env")
            if self._tolerance.limit:
                error.add_note("To have it rebuilt, pass a function that makes the env, not the env itself.")
            raise error
        self._tolerance.forgive(error, "the env")
        while True:
            with suppress(Exception):  # a dead simulator often cannot close
                self.envs[row].close()
            self.envs[row] = None  # some simulators allow only one instance to exist
            try:
                self.envs[row] = self._remake(row)
                self.rebuilds[row] += 1
                return
            except Exception as again:
                self._tolerance.forgive(again, "the env's factory")

    def info(self, row: int) -> dict[str, Any]:
        return self._infos[row]

    def env(self, row: int) -> Any:
        return self.envs[row]

    def _scratch(self) -> dict[str, Any]:
        return {"_infos": list(self._infos), "trails": [snapshots.Trail(UNSEEDED, "", []) for _ in self.envs]}

    def present(self, obs: spaces.Obs, info: dict[str, Any], batch: bool) -> None:
        self.obs, self._infos = obs, [row_of(info, row) for row in range(self.size)] if batch else [info]

    def show(self, row: int, obs: spaces.Obs, info: dict[str, Any]) -> None:
        """Set what a row last returned, after its env was put in another state."""
        self.obs, self._infos[row] = self._with_rows(row, obs), info

    def save(self) -> Any:
        return [{way.name: way.save(self, row) for way in snapshots.DURABLE} for row in range(self.size)]

    def load(self, saved: Any, rows: Array) -> Array:
        if self._hooks_work is None and any(row[snapshots.Hooks.name] for row in saved):
            self._hooks_work = snapshots.probe(self, snapshots.Hooks) is None
        ways = snapshots.DURABLE if self._hooks_work else [snapshots.Replay]
        loaded = np.zeros(self.size, bool)
        for row in rows.nonzero()[0].tolist():
            for way in ways:
                with suppress(memory.Unfaithful):
                    way.load(self, row, saved[row][way.name])
                    self.trails[row] = snapshots.Trail.of(saved[row][snapshots.Replay.name])
                    loaded[row] = True
                    break
        return loaded

    def close(self) -> None:
        for env in self.envs if self._remake else []:
            if env is not None:
                env.close()
