"""From what the user passed as `env` to as many envs as are wanted."""

import dataclasses
import inspect
import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from dagger.envs.base import Envs
from dagger.envs.singles import Singles
from dagger.envs.vectors import Autoresetting, Masked, takes_mask
from dagger.errors import DaggerError, Tolerance, blame
from dagger.naming import find, name_of

# Packages whose envs live wholly in this process, so that opening several is harmless.
_SELF_CONTAINED = ("gymnasium.envs", "highway_env", "dagger_envs")


class Source:
    """Made in the main process, where the user's ids are registered, and sent to workers as it is."""

    def __init__(self, env: Any, kwargs: dict[str, Any], rendered: bool = False) -> None:
        self.name, self.kwargs = name_of(env), kwargs
        self.maker = _maker(env)
        self.is_instance = not isinstance(self.maker, EnvSpec) and _is_env(self.maker)
        self.origin: Any = self.maker.entry_point if isinstance(self.maker, EnvSpec) else self.maker
        origin = "" if self.is_instance else name_of(self.origin)
        self.known_package = next((name for name in _SELF_CONTAINED if origin.startswith(f"{name}.")), None)
        if self.is_instance and kwargs:
            raise DaggerError("env_kwargs cannot reach an env that is already made. Pass its id or factory.")
        if not self.is_instance and not isinstance(self.maker, EnvSpec) and not callable(self.maker):
            raise DaggerError(f"env is {env!r}, but must be a Gymnasium id, an env, or a function that makes one.")
        if rendered and (isinstance(self.maker, EnvSpec) or {"render_mode", "**"} & self._parameters):
            self.kwargs = kwargs | {"render_mode": "rgb_array"}

    @property
    def _parameters(self) -> set[str]:
        found = () if self.is_instance else inspect.signature(self.origin).parameters.values()
        return {"**" if parameter.kind is parameter.VAR_KEYWORD else parameter.name for parameter in found}

    @property
    def is_batched(self) -> bool:
        """Whether its id comes with a vector env whose rows can be seeded and held one by one."""
        spec = self.maker
        if not isinstance(spec, EnvSpec) or spec.additional_wrappers or not spec.vector_entry_point:
            return False
        return takes_mask(_loaded(spec.vector_entry_point))

    def open(
        self, size: Callable[[Any], int], tolerance: Tolerance, index: Callable[[int], int], batched: bool
    ) -> Envs:
        """`size` says how many rows are wanted, given the first env (`None` for a native batch)."""
        if batched and self.is_batched:
            make = partial(self._guarded, gym.make_vec, self.maker, size(None), "vector_entry_point")
            return Masked(make(), make, tolerance)
        remake = None if self.is_instance else lambda row: self._one(index(row))
        first = remake(0) if remake else self.maker
        with ExitStack() as opened:
            if remake:
                opened.callback(first.close)
            if type(first) is gym.vector.SyncVectorEnv:  # its rows can be seeded and held only from inside
                envs: Envs = Singles(first.envs, remake and partial(self._row, remake), tolerance)
            elif isinstance(first, gym.vector.VectorEnv):
                kind = Masked if takes_mask(type(first)) else Autoresetting
                envs = kind(first, remake and partial(remake, 0), tolerance)
            else:
                singles = [first]
                for row in range(1, size(first)):
                    singles.append(self._another(remake, row, singles))
                    opened.callback(singles[-1].close)
                envs = Singles(singles, remake, tolerance)
            opened.pop_all()
        return envs

    @staticmethod
    def _another(remake: Callable[[int], Any] | None, row: int, others: list[Any]) -> Any:
        env = remake(row) if remake else others[0]
        if any(env.unwrapped is other.unwrapped for other in others):
            raise DaggerError("num_envs is over 1, so env must be an id or a function that makes a new env.")
        return env

    @staticmethod
    def _row(remake: Callable[[int], Any], row: int) -> Any:
        envs = remake(0).envs
        for spare in envs[:row] + envs[row + 1 :]:
            spare.close()
        return envs[row]

    def _one(self, index: int) -> Any:
        numbered = {"index": index} if "index" in self._parameters else {}
        make = partial(gym.make, disable_env_checker=True) if isinstance(self.maker, EnvSpec) else None
        env = self._guarded(make, self.maker, **numbered) if make else self._guarded(self.maker, **numbered)
        if not _is_env(env):
            raise DaggerError(
                f"{self.name} returned {env!r}, which is no Gymnasium env: that has step() and an observation_space."
            )
        return env

    def _guarded(self, make: Callable[..., Any], *arguments: Any, **more: Any) -> Any:
        try:
            return make(*arguments, **(more | self.kwargs))
        except (ValueError, TypeError, gym.error.Error) as error:
            cause = str(error).partition(" was raised from the environment creator")[0]
            raise DaggerError(f"Cannot make the env {self.name}: {cause}") from error
        except Exception as error:
            blame(error, "the env's factory")
            raise


def _is_env(thing: Any) -> bool:
    if hasattr(thing, "step_wait") and hasattr(thing, "env_method"):
        raise DaggerError("env is an SB3 VecEnv. Pass the id or the function that makes one Gymnasium env.")
    return not inspect.isclass(thing) and hasattr(thing, "step") and hasattr(thing, "observation_space")


def _loaded(entry_point: Any) -> Any:
    return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point


def _maker(env: Any) -> Any:
    """A spec that carries its own class, a factory, or an env."""
    if not isinstance(env, str | EnvSpec):
        return env
    try:
        if isinstance(env, str):
            module, _, name = env.rpartition(":")
            if module and re.fullmatch(r"[\w.]+", name) and name not in gym.registry:
                return find(env, "env")
            if module:
                import_module(module)
            versions = [spec for spec in gym.registry.values() if spec.name == name and spec.version is not None]
            env = max(versions, key=lambda spec: spec.version or 0) if versions else gym.spec(name)
        return dataclasses.replace(env, entry_point=_loaded(env.entry_point or env.vector_entry_point))
    except (gym.error.Error, ImportError) as error:
        advice = "If a package registers it, write package:Name-v0."
        raise DaggerError(f"Cannot find the env {env!r}: {str(error).rstrip('. ')}. {advice}") from error
