"""Faults of experts that would spoil a dataset in silence. No check costs a query."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

from dagger import memory
from dagger.data.dataset import Dataset, successive
from dagger.envs import snapshots
from dagger.envs.base import Envs
from dagger.errors import DaggerError, log
from dagger.naming import is_users
from dagger.spaces import Array

WATCHED_CALLS = 4
CONTROL = 0.3  # s without a call, to see what changes anyway
EVIDENCE = 20  # changes of action that an echo must have followed
_GENERATOR_STATE = "[{'kind': 'tuple', 'items': ['bit_generator'"  # how a captured `bit_generator.state` begins
_GO_ON = "If that is intended, pass checks=False."


class Guard:
    """Watches an expert's first calls, for a change to the env that its own steps would make, or to shared memory."""

    def __init__(self, envs: Envs, name: str, shared: Any) -> None:
        self._envs, self._name, self._calls = envs, name, 0
        self._shared = shared if envs.size > 1 else None
        self._amounts = _amounts(self._shared)
        self._state: dict[str, Any] = {}
        self._by_steps: set[str] = set()
        self._by_expert: set[str] = set()

    def before(self) -> None:
        self._by_steps |= self._changes()

    def after(self) -> bool:
        """Whether it has seen enough."""
        self._by_expert |= self._changes()
        if self._by_expert & self._by_steps:
            time.sleep(CONTROL)
            self._by_expert -= self._changes()  # what changes by itself, as a sensor's thread makes it
        if moved := sorted(self._by_expert & self._by_steps):
            raise DaggerError(
                f"Asking {self._name} moves the env: it changed {', '.join(moved[:5])}. An expert must only "
                f"read the env, or put its state back after looking ahead. {_GO_ON}"
            )
        if _amounts(self._shared) != self._amounts:
            raise DaggerError(
                f"One object, {self._name}, would remember {self._envs.size} envs at once. Pass its class, "
                f"or give it a reset method, so that each env gets its own. {_GO_ON}"
            )
        self._calls += 1
        return self._calls >= WATCHED_CALLS

    def _changes(self) -> set[str]:
        env, before = self._envs.env(0).unwrapped, self._state
        hooked = snapshots.state_of(env)
        state = memory.attributes(env) if hooked is None else {"its state": hooked}
        self._state = {name: _without_streams(value) for name, value in state.items()}
        # An expert may fill a cache that steps empty.
        names = (name for name in before.keys() & self._state.keys() if "cache" not in name)
        return {name for name in names if before[name] is not None and repr(before[name]) != repr(self._state[name])}


def _amounts(owner: Any, depth: int = 2) -> list[Any]:
    """Counters and growing logs may be shared; a controller's floats and short histories may not."""
    found: list[Any] = []
    for value in memory.fields(owner).values():
        if isinstance(value, float | np.floating | np.ndarray) or getattr(value, "maxlen", None):
            found.append(repr(value))
        elif depth and is_users(type(value).__module__) and not isinstance(value, gym.Env):
            found += _amounts(value, depth - 1)
    return found


def _without_streams(state: Any) -> Any:
    """An expert may draw from the env's random stream."""
    if isinstance(state, list):
        return list(map(_without_streams, state))
    if not isinstance(state, dict):
        return state
    is_stream = state.get("kind") in ("generator", "random") or repr(state.get("items")).startswith(_GENERATOR_STATE)
    return None if is_stream else {key: _without_streams(value) for key, value in state.items()}


def judge_labels(name: str, dataset: Dataset, round: int) -> None:
    """Refuse a round whose labels only repeat the learner's actions, and remark on labels that never vary."""
    episode, label, labelled, action, drove = (
        dataset.of_round(round, column) for column in ("episode", "label", "labelled", "action", "expert_drove")
    )
    before, after = successive(episode)
    pairs = ~drove[before] & labelled[after]
    refuse_echo(name, action[before[pairs]], label[after[pairs]], action[after[pairs]])
    if round == 0 and len(given := label[labelled]) >= EVIDENCE and (given == given[0]).all():
        log.warning("The expert %s gave %s at every step. Does it only echo the last action?", name, given[0])


def refuse_echo(name: str, executed: Array, next_label: Array, next_executed: Array) -> None:
    """The arrays are over steps that the expert did not drive."""
    changes = np.any(executed != next_executed, axis=tuple(range(1, executed.ndim)))
    if changes.sum() >= EVIDENCE and np.allclose(next_label, executed, rtol=0, atol=1e-7):
        raise DaggerError(
            f"The expert {name} only echoes the last executed action, so it corrects nothing. It must work "
            f"out its own action from the state. {_GO_ON}"
        )
