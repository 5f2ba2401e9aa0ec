"""Three ways to bring a single env back to an earlier moment, and the probe that says which can be trusted."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from dagger import memory, spaces
from dagger.envs.base import UNSEEDED, Envs, layers
from dagger.memory import Unfaithful
from dagger.naming import accepts

if TYPE_CHECKING:
    from dagger.envs.singles import Singles

PROBE_STEPS = 8


class Trail(NamedTuple):
    """An episode so far."""

    seed: int
    first_digest: str  # empty once it has ended
    actions: list[Any]

    @classmethod
    def of(cls, saved: dict[str, Any]) -> Trail:
        return cls(saved["seed"], saved["first"], list(memory.restore(saved["actions"])))


class Way(Protocol):
    name: str

    @staticmethod
    def save(envs: Singles, row: int) -> Any: ...

    @staticmethod
    def load(envs: Singles, row: int, saved: Any) -> None:
        """Raises `Unfaithful` where it can tell that it failed."""


class Hooks:
    """The env's `get_state` and `set_state`, with the attributes of the wrappers around them."""

    name = "hooks"

    @staticmethod
    def save(envs: Singles, row: int) -> Any:
        if not (stack := down_to_hooks(envs.env(row))) or envs.trails[row].seed == UNSEEDED:
            return None
        if (state := state_of(stack[-1])) is None:
            return None
        return {
            "state": state,
            "wrappers": list(map(memory.attributes, stack[:-1])),
            "obs": memory.capture(spaces.take(envs.obs, row)),
            "info": memory.attributes(_Info(envs.info(row))),
        }

    @staticmethod
    def load(envs: Singles, row: int, saved: Any) -> None:
        if not (stack := down_to_hooks(envs.env(row))):
            raise Unfaithful("the env has no get_state() and set_state()")
        if saved is None:
            raise Unfaithful("get_state() must give numbers, arrays, and containers or objects of those")
        envs.start(np.array([row]), np.array([0]))  # an env may build its parts only on reset
        stack[-1].set_state(memory.restore(saved["state"], stack[-1].get_state()))
        for wrapper, attributes in zip(stack[:-1], saved["wrappers"], strict=True):
            memory.restore_attributes(wrapper, attributes)
        memory.restore_attributes(info := _Info(envs.info(row)), saved["info"])
        envs.show(row, memory.restore(saved["obs"]), vars(info))


class _Info:
    def __init__(self, info: dict[str, Any]) -> None:
        vars(self).update(info)


def _has_hooks(env: Any) -> bool:
    return accepts(getattr(env, "get_state", None), 0) and accepts(getattr(env, "set_state", None), 1)


def down_to_hooks(env: Any) -> list[Any]:
    stack = layers(env)
    return stack[: next((i for i, layer in enumerate(stack) if _has_hooks(layer)), -1) + 1]


def state_of(env: Any) -> Any:
    """What `get_state` gives, as JSON, or `None` where the env has no such hook that we can use."""
    try:
        return memory.capture(env.get_state()) if _has_hooks(env) else None
    except (Unfaithful, NotImplementedError):
        return None


class Replay:
    """The episode's seed and actions, played again."""

    name = "replay"

    @staticmethod
    def save(envs: Singles, row: int) -> Any:
        seed, first, actions = envs.trails[row]
        played = memory.capture(np.array(actions))
        return {"seed": seed, "first": first, "actions": played, "last": envs.digest(row)}

    @staticmethod
    def load(envs: Singles, row: int, saved: Any) -> None:
        if not (trail := Trail.of(saved)).first_digest:
            raise Unfaithful("no episode is under way")
        envs.start(np.array([row]), np.array([trail.seed]))
        if envs.digest(row) != trail.first_digest:
            raise Unfaithful("the same seed gives another first observation")
        if any(_step(envs, row, action) for action in trail.actions) or envs.digest(row) != saved["last"]:
            raise Unfaithful("the same seed and actions lead to other observations")


class Copy:
    """A deep copy. It is a second instance and lasts only as long as the process, so no run resumes from one."""

    name = "deep copy"

    @staticmethod
    def save(envs: Singles, row: int) -> Any:
        seed, first, actions = envs.trails[row]
        return copy.deepcopy((envs.env(row), spaces.take(envs.obs, row), envs.info(row))), seed, first, actions.copy()

    @staticmethod
    def load(envs: Singles, row: int, saved: Any) -> None:
        state, seed, first, actions = saved
        envs.envs[row], obs, info = copy.deepcopy(state)
        envs.trails[row] = Trail(seed, first, actions.copy())
        envs.rebuilds[row] += 1
        envs.show(row, obs, info)


DURABLE: list[Way] = [Hooks, Replay]


def probe(envs: Singles, way: Way) -> str | None:
    """Why this way is not faithful, or `None` if the same actions gave the same future. Uses up row 0."""
    original, space = envs.env(0), copy.deepcopy(envs.action_space)
    if way is Hooks and not down_to_hooks(original):
        return "the env has no get_state() and set_state()"
    space.seed(0)
    actions = [space.sample() for _ in range(2 * PROBE_STEPS)]

    def begin(seed: int, steps: int) -> int:
        """Start an episode, and count the steps that it survives."""
        envs.start(np.array([0]), np.array([seed]))
        return next((i for i in range(steps) if _step(envs, 0, actions[i])), steps)

    def future() -> list[str]:
        seen = [envs.digest(0)]
        for action in actions[PROBE_STEPS:]:
            ended = _step(envs, 0, action)
            seen.append(f"{envs.digest(0)} {ended}")
            if ended:
                break
        return seen

    lead = PROBE_STEPS
    while (survived := begin(1, lead)) < lead:
        lead = survived
    try:
        saved = way.save(envs, 0)
        expected = future()
        begin(2, 1)
        way.load(envs, 0, saved)
        return None if future() == expected else "the same actions then lead to other observations"
    except Unfaithful as error:
        return str(error)
    except Exception as error:  # a blank copy of a Box2D world, for one, fails on its first step
        return f"it raised {error!r}"
    finally:
        if way is Copy:
            envs.envs[0] = original


def _step(envs: Singles, row: int, action: Any) -> bool:
    """Step one row, and say whether that ended its episode."""
    actions = spaces.blank(envs.action_space, envs.size)
    actions[row] = action
    envs.alive()
    result = envs.step(actions, np.arange(envs.size) == row)
    return bool(result.terminated[row] or result.truncated[row] or result.crashed)


def probe_batch(envs: Envs) -> str | None:
    """The same question for a vector env's own `save` and `load`."""
    space, rows = copy.deepcopy(envs.action_space), np.ones(envs.size, bool)
    space.seed(0)
    actions = [np.array([space.sample() for _ in rows]) for _ in range(PROBE_STEPS)]

    def future() -> str:
        for action in actions:
            envs.step(action, rows)
        return spaces.digest(envs.obs)

    envs.forget()
    envs.start(np.arange(envs.size), np.arange(envs.size))
    future()
    saved, expected = envs.save(), future()
    return None if envs.load(saved, rows).all() and future() == expected else "its episodes cannot be repeated"
