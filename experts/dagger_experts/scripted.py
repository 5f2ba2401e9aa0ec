"""What the scripted experts share: checked settings, and one kernel call for a batch of cars."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from dagger_envs.jit import Array, kernel

LEAST, MOST = 0.01, 100.0  # of any setting; far outside, the kernels' arithmetic overflows


class Scripted:
    """An expert that reads `env.world`. It has no memory, so any state gets a fair label."""

    batched = True

    def __init__(self, drive: Callable[..., None], defaults: NamedTuple, changes: Mapping[str, float]) -> None:
        expert, known = type(self).__name__, defaults._asdict()
        for name, value in changes.items():
            if name not in known:
                raise TypeError(f"{expert} has no setting {name!r}. Its settings are {', '.join(known)}.")
            if not isinstance(value, Real) or not LEAST <= float(value) <= MOST:
                raise ValueError(f"{expert}'s {name} is {value!r}, but must be from {LEAST:g} to {MOST:g}.")
        # Numba recognises a plain tuple several times faster than a named one.
        self._drive, self._settings = drive, tuple(map(float, {**known, **changes}.values()))

    def __call__(self, env: Any, rows: Array) -> Array:
        """[steer, pedal] for each of the cars numbered in `rows`."""
        world = world_of(env, self)
        rows = np.ascontiguousarray(rows)
        if len(rows) and (rows.dtype.kind not in "iu" or not _all_below(rows, len(world.cars))):
            raise IndexError(f"rows is {rows!r}, but must hold row numbers from 0 to {len(world.cars) - 1}.")
        actions = np.empty((len(rows), 2), np.float32)
        points, bounds = world.atlas.points, world.atlas.bounds
        rows = rows.astype(np.int64, copy=False)
        self._drive(actions, rows, world.cars, world.traffic, points, bounds, self._settings)
        return actions


def world_of(env: Any, expert: object) -> Any:
    if (world := getattr(env.unwrapped, "world", None)) is None:
        raise TypeError(f"{type(expert).__name__} drives only dagger_envs:Drive-v0, but the env is {env}.")
    return world


@kernel
def _all_below(rows: Array, count: int) -> bool:
    """Kernels do not check their indices."""
    for row in rows:  # noqa: SIM110 - Numba compiles no generator expression
        if not 0 <= row < count:
            return False
    return True
