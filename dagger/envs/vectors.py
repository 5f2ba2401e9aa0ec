"""Vector envs: those that let a row wait and be seeded, and those that restart their rows themselves."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from dagger import memory, spaces
from dagger.envs import snapshots
from dagger.envs.base import UNSEEDED, Envs, Result, row_of
from dagger.errors import DaggerError, Tolerance, blame
from dagger.spaces import Array, Obs

LONGEST_TRAIL = 500_000  # numbers kept for a replay


def takes_mask(kind: Any) -> bool:
    return hasattr(kind, "step") and "mask" in inspect.signature(kind.step).parameters


class _Vector(Envs):
    def __init__(self, env: Any, remake: Callable[[], Any] | None, tolerance: Tolerance) -> None:
        super().__init__(env, env.num_envs, env.single_observation_space, env.single_action_space)
        self.vector, self._remake, self._tolerance = env, remake, tolerance
        self.infos: dict[str, Any] = {}

    def env(self, row: int) -> Any:
        return self.vector

    def info(self, row: int) -> dict[str, Any]:
        return row_of(self.infos, row)

    def positions(self) -> Array:
        places = np.asarray(self.infos.get("position"))
        return places[:, :2].astype(float) if places.ndim == 2 and places.shape[1] > 1 else super().positions()

    def _scratch(self) -> dict[str, Any]:
        return {"infos": self.infos}

    def present(self, obs: Obs, info: dict[str, Any], batch: bool) -> None:
        self.obs, self.infos = obs, info

    def close(self) -> None:
        if self._remake:
            self.vector.close()

    def _reset(self, **arguments: Any) -> None:
        try:
            obs, self.infos = self.vector.reset(**arguments)
        except Exception as error:
            blame(error, "the env")
            raise
        if not isinstance(self.infos, dict):
            raise DaggerError("A vector env's info must be a dict. Pass the env without DictInfoToList.")
        spaces.require_fit(self.observation_space, obs, (self.size,))
        self.obs = spaces.copy_batch(self.observation_space, obs)

    def _step(self, actions: Array, live: Array, **arguments: Any) -> Result:
        try:
            obs, reward, terminated, truncated, self.infos = self.vector.step(actions.copy(), **arguments)
        except Exception as error:
            (self._tolerance if self._remake else Tolerance()).forgive(error, "the env")
            assert self._remake
            with suppress(Exception):  # a dead simulator often cannot close
                self.vector.close()
            self.vector, self.rebuilds = self._remake(), [count + 1 for count in self.rebuilds]
            return self._nothing()._replace(crashed=tuple(range(self.size)))
        self.obs = spaces.copy_batch(self.observation_space, obs)
        return Result(np.array(reward, float), np.array(terminated, bool), np.array(truncated, bool))


class Masked(_Vector):
    """A vector env with `step(actions, mask)`, whose `reset` takes a list of seeds and a `reset_mask`."""

    def __init__(self, env: Any, remake: Callable[[], Any] | None, tolerance: Tolerance) -> None:
        super().__init__(env, remake, tolerance)
        self.has_time_limit = True  # Gymnasium asks a native vector env to truncate by itself

    def start(self, rows: Array, seeds: Array) -> Array:
        listed: list[int | None] = [None] * self.size
        for row, seed in zip(rows.tolist(), seeds.tolist(), strict=True):
            listed[row] = seed
        mask = np.zeros(self.size, bool)
        mask[rows] = True
        self._reset(seed=listed, options={"reset_mask": mask})
        return seeds

    def step(self, actions: Array, live: Array) -> Result:
        return self._step(actions, live, mask=live)

    def save(self) -> Any:
        if not self.infos or (state := snapshots.state_of(self.vector)) is None:
            return None
        infos = {key: np.array(value.tolist()) for key, value in self.infos.items() if np.ndim(value)}
        return {"state": state, "shown": memory.capture([self.obs, infos])}

    def load(self, saved: Any, rows: Array) -> Array:
        if saved is None:
            return np.zeros(self.size, bool)
        if not self.infos:
            self._reset(seed=0)
        state, (obs, infos) = memory.restore(saved["state"], self.vector.get_state()), memory.restore(saved["shown"])
        if not rows.all():
            state = spaces.each(lambda old, new: _mixed(rows, old, new), self.vector.get_state(), state)
            infos = _merged(self.infos, infos, rows)
        self.infos = infos
        self.vector.set_state(state)
        self.obs = self._with_rows(rows, spaces.take(obs, rows))
        return rows


def _mixed(rows: Array, old: Any, new: Any) -> Any:
    """Those rows of a part of the state that has one entry a row; any other part whole."""
    if not isinstance(new, np.ndarray) or new.shape[:1] != rows.shape:
        return new
    mixed = np.array(old)
    mixed[rows] = new[rows]
    return mixed


class Autoresetting(_Vector):
    """Any other vector env. Its rows never wait, so one that has no episode of ours drives on unrecorded."""

    can_wait = False

    def __init__(self, env: Any, remake: Callable[[], Any] | None, tolerance: Tolerance) -> None:
        super().__init__(env, remake, tolerance)
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._fresh = np.zeros(self.size, bool)  # rows whose next step would be an episode's first
        self._ended = np.zeros(self.size, bool)
        self._coming: tuple[Obs, dict[str, Any]] | None = None  # held back while last observations show
        self._seed = 0
        self._trail: list[Array] | None = None

    def _scratch(self) -> dict[str, Any]:
        return super()._scratch() | {
            "_fresh": self._fresh,
            "_ended": self._ended,
            "_coming": self._coming,
            "_trail": None,
        }

    def startable(self, idle: Array) -> Array:
        return idle if idle.all() and not self._fresh.any() else idle & self._fresh

    def forget(self) -> None:
        self._fresh, self._trail = np.zeros(self.size, bool), None

    def start(self, rows: Array, seeds: Array) -> Array:
        if not self._fresh.any():
            self._restart(int(seeds[0]))
        self._move_on()
        return np.full(len(rows), UNSEEDED)

    def _restart(self, seed: int) -> None:
        self._reset(seed=seed)
        self._fresh, self._ended = np.ones(self.size, bool), np.zeros(self.size, bool)
        self._coming, self._seed, self._trail = None, seed, []

    def _move_on(self) -> None:
        if self._coming:
            (self.obs, self.infos), self._coming = self._coming, None

    def step(self, actions: Array, live: Array) -> Result:
        self._move_on()
        reward, terminated, truncated, crashed = self._step(actions, live)
        ended = terminated | truncated
        if self._trail is not None:
            self._trail.append(actions)
            if crashed or len(self._trail) * actions.size > LONGEST_TRAIL:
                self._trail = None
        self._fresh = self._ended & (not crashed) if self._mode is AutoresetMode.NEXT_STEP else ended
        self._ended = ended
        if self._mode is not AutoresetMode.NEXT_STEP and ended.any():
            self._show_endings(ended)
        return Result(reward * live, terminated & live, truncated & live, crashed)

    def _show_endings(self, ended: Array) -> None:
        """Make `obs` and `info` those of the step itself, and keep the new episodes' for later."""
        obs, infos = self.obs, self.infos
        if self._mode is AutoresetMode.DISABLED:
            self._reset(options={"reset_mask": ended})
            self._coming = self.obs, _merged(infos, self.infos, ended)
            self.obs, self.infos = obs, infos
        else:
            self._coming = obs, infos
            for row in ended.nonzero()[0]:
                self.obs = self._with_rows(row, infos["final_obs"][row])
            self.infos = _merged(infos, infos.get("final_info", {}), ended)

    def save(self) -> Any:
        if self._trail is None:
            return None
        return {
            "seed": self._seed,
            "actions": memory.capture(np.array(self._trail)),
            "last": spaces.digest(self.obs),
        }

    def load(self, saved: Any, rows: Array) -> Array:
        if saved is not None:
            self._restart(saved["seed"])
            for actions in memory.restore(saved["actions"]):
                self.step(actions, rows)
                self.alive()
            if spaces.digest(self.obs) == saved["last"]:
                return rows
        return np.zeros(self.size, bool)


def _merged(infos: dict[str, Any], others: dict[str, Any], rows: Array) -> dict[str, Any]:
    """Batched infos, with those rows taken from `others`."""
    each = [row_of(others if other else infos, row) for row, other in enumerate(rows)]
    merged: dict[str, Any] = {}
    for key in {key for info in each for key in info}:
        merged[key] = np.fromiter((info.get(key) for info in each), object)
        merged[f"_{key}"] = np.array([key in info for info in each])
    return merged
