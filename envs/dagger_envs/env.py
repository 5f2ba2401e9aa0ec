"""`Drive-v0` as a Gymnasium env and as a native vector env."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from dagger_envs import rules, sensors
from dagger_envs.car import TICK
from dagger_envs.jit import Array
from dagger_envs.world import World

METADATA = {"render_modes": ["rgb_array"], "render_fps": round(1 / TICK), "controls": ["steer", "pedal"]}


class _View:
    """What the two envs share."""

    mirror = staticmethod(sensors.mirror)

    def __init__(self, world: World, render_mode: str | None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode is {render_mode!r}, but must be 'rgb_array' or None.")
        self.world, self.render_mode = world, render_mode

    def get_state(self) -> dict[str, Array]:
        """A copy of everything that the future depends on, the random stream included."""
        return self.world.get_state()

    def set_state(self, state: dict[str, Array]) -> None:
        self.world.set_state(state)

    def _start(self, rows: Array, seeds: Sequence[int | None], rng: np.random.Generator) -> None:
        streams = self.world.cars["random"]
        for row in np.flatnonzero(rows).tolist():
            if (seed := seeds[row]) is not None:
                streams[row] = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
            elif not streams[row]:
                streams[row] = rng.integers(2**63)
        self.world.tick(np.where(rows, rules.START, rules.IDLE))

    def _pictures(self) -> tuple[Array, ...]:
        from dagger_envs.render import top_down

        return tuple(top_down(self.world, row) for row in range(len(self.world.cars)))


def _box(size: int) -> gym.spaces.Box:
    return gym.spaces.Box(-1, 1, (size,), np.float32)


class DriveEnv(_View, gym.Env[Array, Array]):
    """One car. The keyword arguments are `World`'s."""

    metadata = METADATA

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        super().__init__(World(1, **settings), render_mode)
        self.observation_space, self.action_space = _box(sensors.SIZE), _box(2)
        self._step = np.array([rules.STEP])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._start(np.array([True]), [seed], self.np_random)
        return self.world.obs[0].copy(), self._info()

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        reward = self.world.tick(self._step, [action])
        terminated, truncated = self.world.endings()
        return self.world.obs[0].copy(), reward.item(), terminated.item(), truncated.item(), self._info()

    def render(self) -> Any:
        return self._pictures()[0] if self.render_mode else None

    def _info(self) -> dict[str, Any]:
        return {key: value.item() if value.ndim == 1 else value[0] for key, value in self.world.info().items()}


class DriveVectorEnv(_View, VectorEnv[Array, Array, Array]):
    """Many cars in one kernel call. With `reset(seed=s)`, row `i` drives what a single env does with `s + i`."""

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(World(num_envs, **settings), render_mode)
        self.metadata = {**METADATA, "autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs, self._step_limit = num_envs, max_episode_steps
        self.single_observation_space, self.single_action_space = _box(sensors.SIZE), _box(2)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._all = np.ones(num_envs, bool)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        seeds: Sequence[int | None] = [None] * self.num_envs
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seeds = range(seed, seed + self.num_envs)
        elif seed is not None:
            seeds = seed
        rows = (options or {}).get("reset_mask", self._all)
        self._start(rows, seeds, self.np_random)
        self._limit(rows)
        return self.world.obs.copy(), self._info()

    def step(self, actions: Array, mask: Array | None = None) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Cars left out of `mask` wait. A car whose episode has ended starts a new one instead of moving."""
        mask = self._all if mask is None else mask
        ended = self.world.cars["ending"] != rules.DRIVING
        rewards = self.world.tick(np.where(ended, rules.START, rules.STEP) * mask, actions)
        self._limit(ended & mask)
        terminated, truncated = self.world.endings()
        return self.world.obs.copy(), rewards, terminated & mask, truncated & mask, self._info()

    def render(self) -> Any:
        return self._pictures() if self.render_mode else None

    def _limit(self, started: Array) -> None:
        if self._step_limit is not None:
            ticks = self.world.cars["ticks_left"]
            ticks[started] = np.minimum(ticks[started], self._step_limit)

    def _info(self) -> dict[str, Any]:
        info = self.world.info()
        return info | {f"_{key}": self._all for key in info}
