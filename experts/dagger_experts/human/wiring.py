"""From steering, throttle and brake to an env's action, and back. The mapping is declared or known, never guessed."""

from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

from dagger import spaces
from dagger.envs.base import layers
from dagger.errors import DaggerError, unknown
from dagger.naming import descends
from dagger.spaces import Array, Space
from dagger_experts.human.profiles import AMOUNTS

# Each as weights on left, right, throttle and brake.
_ONE_WAY = dict(zip(AMOUNTS, np.eye(4), strict=True))
_TWO_WAY = {"steer": np.array([-1, 1, 0, 0]), "pedal": np.array([0, 0, 1, -1])}
_NUMBERS = _ONE_WAY | _TWO_WAY | {f"-{name}": -weights for name, weights in _TWO_WAY.items()}
_GAUGES = np.stack(list(_TWO_WAY.values()))
_HIGHWAY = {"LANE_LEFT": "left", "IDLE": "none", "LANE_RIGHT": "right", "FASTER": "throttle", "SLOWER": "brake"}
CHOSEN = 0.35  # of a control's travel, from which it picks a discrete action


class Numbers:
    """A control for each number of the action. At rest a two-way one gives 0, or else the middle of the bounds."""

    def __init__(self, space: Space, names: Sequence[str]) -> None:
        self._space, (self._low, self._high) = space, (bound.ravel().astype(float) for bound in spaces.bounds(space))
        _require_count(names, len(self._low), "numbers in an action", space)
        self._weights = np.array([_NUMBERS.get(name, np.zeros(4)) for name in names])
        if not np.isfinite((self._high - self._low)[self._weights.any(1)]).all():
            raise DaggerError(f"A control has ends, and {space} has none. Give the action space finite bounds.")
        self._rest = np.array(list(map(_rest, names, self._low, self._high)))
        self._up, self._down = (np.nan_to_num(abs(end - self._rest), posinf=0) for end in (self._high, self._low))

    def action(self, amounts: Array) -> Array:
        pushed = self._weights @ amounts
        values = self._rest + pushed * np.where(pushed > 0, self._up, self._down)
        values = values if self._space.dtype.kind == "f" else np.rint(values)
        return np.asarray(np.clip(values, self._low, self._high), self._space.dtype).reshape(self._space.shape)

    def gauges(self, action: Array) -> Array:
        """The steering and the pedal that it stands for."""
        apart = np.ravel(action) - self._rest
        pushed = apart / np.maximum(np.where(apart > 0, self._up, self._down), 1e-9)
        return np.asarray(np.clip(_GAUGES @ np.maximum(self._weights * pushed[:, None], 0).max(0), -1, 1))


class Choices:
    """Controls for each of a `Discrete` space's actions. The nearest is taken, and steering counts most."""

    def __init__(self, space: Space, names: Sequence[str]) -> None:
        _require_count(names, int(space.n), "actions", space)
        self._space, self._used = space, np.array([name != "unused" for name in names])
        parts = [[] if name in ("none", "unused") else name.split("+") for name in names]
        for part in {part for listed in parts for part in listed} - _ONE_WAY.keys():
            raise unknown("control of a discrete action", part, [*_ONE_WAY, "none", "unused"])
        self._places = np.array([[name in listed for name in AMOUNTS] for listed in parts]) @ _GAUGES.T

    def action(self, amounts: Array) -> Array:
        wanted = np.sign(place := _GAUGES @ amounts) * (abs(place) > CHOSEN)
        distances = np.where(self._used, np.square(self._places - wanted) @ [1.5, 1], np.inf)
        return np.asarray(self._space.start + distances.argmin(), self._space.dtype)

    def gauges(self, action: Array) -> Array:
        return np.asarray(self._places[int(action) - self._space.start])


def _rest(name: str, low: float, high: float) -> float:
    if name in _NUMBERS:
        return low if name in _ONE_WAY else 0.0 if low < 0 < high else (low + high) / 2
    try:
        fixed = float(name)
    except ValueError:
        raise unknown("control", name, _NUMBERS) from None
    if not low <= fixed <= high:
        raise DaggerError(f"controls fixes a number at {name}, but it must be from {low:g} to {high:g}.")
    return fixed


def _require_count(names: Sequence[str], count: int, what: str, space: Space) -> None:
    if len(names) != count:
        raise DaggerError(f"controls has {len(names)} entries, but there are {count} {what} in {space}.")


def wiring_for(env: Any, declared: Sequence[str]) -> Numbers | Choices:
    space = env.action_space
    if not (names := declared or _known(env)):
        each = "action, from left, right, throttle, brake, none and sums such as left+throttle"
        each = each if isinstance(space, Discrete) else "number of the action, from steer, pedal, throttle and brake"
        example = "none left right" if isinstance(space, Discrete) else "steer pedal"
        raise DaggerError(
            f"It is not known what works this env's actions, {space}. Name a control for each {each}, as in: "
            f"--controls {example}"
        )
    return (Choices if isinstance(space, Discrete) else Numbers)(space, names)


def _known(env: Any) -> Sequence[str]:
    """Nothing is, behind a wrapper that changes actions."""
    for outer, inner in pairwise(layers(env)):
        if isinstance(outer, gym.ActionWrapper) or outer.action_space != inner.action_space:
            return []
    if "controls" in env.metadata:
        return list(map(str, env.metadata["controls"]))
    discrete = isinstance(env.action_space, Discrete)
    if descends(env.unwrapped, "gymnasium.envs.box2d.car_racing:"):
        return ["none", "right", "left", "throttle", "brake"] if discrete else ["steer", "throttle", "brake"]
    if not descends(env.unwrapped, "highway_env."):
        return []
    kind = env.unwrapped.action_type
    if hasattr(kind, "actions"):
        return [_HIGHWAY[kind.actions[i]] for i in range(len(kind.actions))]
    axes = [axis for axis, used in (("pedal", kind.longitudinal), ("steer", kind.lateral)) if used]
    if not discrete:
        return axes
    ends = {"pedal": ["brake", "", "throttle"], "steer": ["left", "", "right"]}
    grid = ["+".join(filter(None, parts)) or "none" for parts in product(*map(ends.__getitem__, axes))]
    return grid if len(grid) == env.action_space.n else []


def true_hz(env: Any) -> float | None:
    """highway-env declares the rate of its videos, which run at twice the true pace."""
    return float(env.unwrapped.config["policy_frequency"]) if descends(env.unwrapped, "highway_env.") else None
