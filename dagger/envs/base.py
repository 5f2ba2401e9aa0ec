"""A batch of envs whose rows start only when they are told to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from dagger import spaces
from dagger.errors import DaggerError, blame
from dagger.naming import accepts
from dagger.spaces import Array, Obs, Space

UNSEEDED = -1  # the seed of an episode that a vector env started by itself
USUAL_HZ = 20  # steps a second of an env that declares none

# Wrappers that change neither observations nor actions, so that the env's own `mirror` still holds.
_TRANSPARENT = {"TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "Monitor"}


class Result(NamedTuple):
    reward: Array
    terminated: Array
    truncated: Array
    crashed: tuple[int, ...] = ()  # rows whose env raised, and was rebuilt


class Envs(ABC):
    """`obs` is replaced, never changed, so it can be kept. An ended row shows its last observation."""

    obs: Obs
    lost = False  # it crashed between two steps, and took the episodes under way with it
    can_wait = True  # whether a row can sit a step out

    def __init__(self, first: Any, size: int, observation_space: Space, action_space: Space) -> None:
        if not isinstance(action_space, spaces.PLAIN):
            raise DaggerError(
                f"Actions in {action_space} cannot be learned. Wrap the env to take Box, Discrete, "
                "MultiDiscrete or MultiBinary."
            )
        self.size, self.observation_space = size, observation_space
        self.action_space: Space = action_space
        self.obs = spaces.blank(observation_space, size)
        self.rebuilds = [0] * size
        self.alive: Callable[[], None] = lambda: None  # called on steps that no loop sees, as in a replay
        self.fps = float(first.metadata.get("render_fps") or 1)
        self.hz = float(first.metadata.get("render_fps") or USUAL_HZ)  # for settings in seconds
        self.has_time_limit = any(isinstance(layer, gym.wrappers.TimeLimit) for layer in layers(first))

    def startable(self, idle: Array) -> Array:
        """Which of the rows with no episode can start one now."""
        return idle

    def forget(self) -> None:  # noqa: B027
        """Every episode under way has been given up."""

    @abstractmethod
    def start(self, rows: Array, seeds: Array) -> Array:
        """Begin episodes, and return the seeds that they really got."""

    @abstractmethod
    def step(self, actions: Array, live: Array) -> Result:
        """Advance the rows in the mask `live`. Others get no reward and no ending."""

    @abstractmethod
    def info(self, row: int) -> dict[str, Any]: ...

    @abstractmethod
    def present(self, obs: Obs, info: dict[str, Any], batch: bool) -> None:
        """Set what the envs last returned, where somebody else steps them. A `batch`'s info is a vector env's."""

    @abstractmethod
    def env(self, row: int) -> Any:
        """The env, with its wrappers, that holds the row."""

    @abstractmethod
    def save(self) -> Any:
        """Plain JSON from which `load` can bring back the episodes under way."""

    @abstractmethod
    def load(self, saved: Any, rows: Array) -> Array:
        """Bring back the rows in the mask, and return the mask of those where that was faithful."""

    @abstractmethod
    def close(self) -> None: ...

    @contextmanager
    def bookmarked(self) -> Iterator[None]:
        """What it knows of its episodes is put back afterwards. The envs themselves are the caller's to put back."""
        kept = {"obs": self.obs} | {name: _detached(getattr(self, name)) for name in self._scratch()}
        vars(self).update(self._scratch())
        try:
            yield
        finally:
            vars(self).update(kept)

    @abstractmethod
    def _scratch(self) -> dict[str, Any]:
        """The attributes that steps change, with values that they may spoil."""

    def write_off(self) -> Result:
        """In place of a step, once it is `lost`."""
        self.lost = False
        self.forget()
        return self._nothing()._replace(crashed=tuple(range(self.size)))

    def positions(self) -> Array:
        """Each row's last `info["position"]` on a map, or NaN where it has none."""
        return np.array([_on_map(self.info(row).get("position")) for row in range(self.size)])

    def mirror(self) -> Callable[[Obs, Array], tuple[Obs, Array]] | None:
        """The env's own, unless a wrapper may have changed what observations or actions mean."""
        for layer in layers(self.env(0)):
            if accepts(mirror := getattr(layer, "mirror", None), 2):
                return mirror
            if type(layer).__name__ not in _TRANSPARENT:
                break
        return None

    def mirrored(self, obs: Obs, action: Array) -> tuple[Obs, Array]:
        mirror = self.mirror()
        assert mirror is not None
        try:
            return mirror(obs, action)
        except Exception as error:
            blame(error, "the env's mirror(); mirror=False leaves it out")
            raise

    def digest(self, row: int) -> str:
        return spaces.digest(spaces.take(self.obs, row))

    def _with_rows(self, rows: Any, obs: Obs) -> Obs:
        def replaced(old: Array, new: Any) -> Array:
            old = old.copy()
            old[rows] = new
            return old

        return spaces.each(replaced, self.obs, obs)

    def _nothing(self) -> Result:
        return Result(np.zeros(self.size), np.zeros(self.size, bool), np.zeros(self.size, bool))


def _detached(value: Any) -> Any:
    """An env may use one info, or one buffer in it, for every step."""
    if isinstance(value, dict):
        return {key: _detached(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_detached, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _on_map(position: Any) -> Array:
    with suppress(TypeError, ValueError, LookupError):
        return np.array(position[:2], float).reshape(2)
    return np.full(2, np.nan)


def row_of(infos: dict[str, Any], row: int) -> dict[str, Any]:
    return {
        key: row_of(value, row) if isinstance(value, dict) else value[row] if np.ndim(value) else value
        for key, value in infos.items()
        if not (key[:1] == "_" and key[1:] in infos) and (f"_{key}" not in infos or infos[f"_{key}"][row])
    }


def layers(env: Any) -> list[Any]:
    """The env's wrappers from the outside in, and then the env itself."""
    wrapped = isinstance(env, gym.Wrapper | gym.vector.VectorWrapper)
    return [env, *layers(env.env)] if wrapped else [env]
