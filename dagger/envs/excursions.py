"""Leaving an episode to try another future, and coming back. It happens in place, so no second env is ever opened."""

import copy
import random
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from dagger import memory, spaces
from dagger.envs import snapshots
from dagger.envs.base import Envs, layers
from dagger.envs.singles import Singles
from dagger.errors import DaggerError
from dagger.memory import Unfaithful
from dagger.naming import name_of
from dagger.spaces import Array

PROBE_STEPS = 20
USUAL_REPLAY = 200  # steps, for an estimate of the cost
_MENDS = (
    "Give the env get_state() and set_state(state), or make it follow its seed, or pass selector='value', which does "
    "not look ahead."
)
_SCALARS = (type(None), bool, int, float, str, np.generic)
# An env's attributes from these packages have no bearing on its future, and many cannot be copied.
_BYSTANDERS = ("gymnasium.spaces", "gymnasium.envs.registration", "logging", "_io", "_thread", "threading", "pygame")


class Lost(Exception):
    """The env crashed on an excursion, within `max_errors`."""


class Astray(DaggerError):
    def __str__(self) -> str:
        return f"After looking ahead, the env could not be brought back: {self.args[0]}. {_MENDS}"


@contextmanager
def _on_copies(stack: list[Any], own: int) -> Iterator[None]:
    """The first `own` layers work on deep copies of their attributes, and then get the originals back."""
    kept = [dict(vars(layer)) for layer in stack[:own]]
    shared = [*stack, *(value for held in kept for value in held.values() if _is_bystander(value))]
    for layer, held in zip(stack, copy.deepcopy(kept, {id(thing): thing for thing in shared}), strict=False):
        vars(layer).update(held)
    try:
        yield
    finally:
        for layer, held in zip(stack, kept, strict=False):
            vars(layer).clear()
            vars(layer).update(held)


def _is_bystander(value: Any) -> bool:
    return type(value).__module__.startswith(_BYSTANDERS) or name_of(type(value)) == "builtins:module"


@contextmanager
def _global_streams() -> Iterator[None]:
    numpys, pythons = np.random.get_state(), random.getstate()  # noqa: NPY002
    yield
    np.random.set_state(numpys)  # noqa: NPY002
    random.setstate(pythons)


@contextmanager
def _by_hooks(envs: Envs, row: int) -> Iterator[None]:
    """The env's own counters and random streams are put back too, since hooks so often forget them."""
    if not (stack := snapshots.down_to_hooks(envs.env(row))):
        raise Unfaithful("the env has no get_state() and set_state()")
    state, held = copy.deepcopy(stack[-1].get_state()), vars(stack[-1])
    scalars = {name: value for name, value in held.items() if isinstance(value, _SCALARS)}
    streams = [(value, value.bit_generator.state) for value in held.values() if isinstance(value, np.random.Generator)]
    with _on_copies(stack, len(stack) - 1):
        yield
    stack[-1].set_state(state)
    held.update({name: value for name, value in scalars.items() if isinstance(held.get(name), _SCALARS)})
    for stream, position in streams:
        stream.bit_generator.state = position


def _by_copy(envs: Envs, row: int) -> AbstractContextManager[None]:
    return _on_copies(stack := layers(envs.env(row)), len(stack))


@contextmanager
def _by_replay(envs: Envs, row: int) -> Iterator[None]:
    if not isinstance(envs, Singles):
        raise Unfaithful("a vector env's rows cannot be replayed one by one, so pass the factory of a single env")
    env, trail, last = envs.env(row), envs.trails[row], envs.digest(row)
    actions = np.array(trail.actions)
    yield
    try:
        obs, _ = env.reset(seed=trail.seed)
        for action in actions:
            obs = env.step(action)[0]
            envs.alive()
    except Exception as error:
        envs.rebuild(row, error)
        raise Lost from error
    if spaces.digest(spaces.copy_batch(envs.observation_space, obs)) != last:
        raise Unfaithful("the same seed and actions lead to other observations")


WAYS: dict[str, Callable[[Envs, int], AbstractContextManager[None]]] = {
    "hooks": _by_hooks,
    "deep copy": _by_copy,
    "replay": _by_replay,
}


class Excursions(NamedTuple):
    envs: Envs
    way: str
    step_seconds: float = 0.0  # of one row, as the probe found
    return_seconds: float = 0.0

    @classmethod
    def of(cls, envs: Envs) -> "Excursions":
        """The quickest way that a probe shows to be faithful. It uses up the episodes under way."""
        faults = []
        for way in WAYS:
            try:
                return cls(envs, way)._probed()
            except Exception as error:  # a Box2D world, for one, cannot be copied
                if way == "replay" and hasattr(error, "__notes__"):  # the env's own fault, in a plain step
                    raise
                faults.append(f"{way}: {error.args[0] if isinstance(error, Unfaithful | Astray) else repr(error)}")
            finally:
                envs.forget()
        raise DaggerError(
            f"Looking ahead must bring the env back afterwards, and no way is faithful ({'; '.join(faults)}). {_MENDS}"
        )

    @contextmanager
    def away(self, rows: Array) -> Iterator[None]:
        """Whatever these rows do inside is undone."""
        envs, rebuilds = self.envs, list(self.envs.rebuilds)
        trips = [WAYS[self.way](envs, row) for row in (rows.tolist() if isinstance(envs, Singles) else [0])]
        try:
            with ExitStack() as stack:
                for trip in (_global_streams(), *trips, envs.bookmarked()):
                    stack.enter_context(trip)
                yield
                if rebuilds != envs.rebuilds:
                    raise Lost
        except Unfaithful as error:
            raise Astray(error) from None

    def _probed(self) -> "Excursions":
        envs, space = self.envs, copy.deepcopy(self.envs.action_space)
        space.seed(0)
        rows = np.arange(1 if isinstance(envs, Singles) else envs.size)
        lead, trial, other = np.array([[[space.sample()] * envs.size for _ in range(PROBE_STEPS)] for _ in range(3)])

        stepping, returning = list[float](), list[float]()

        def future(actions: Array) -> list[Any]:
            seen = []
            for action in actions:
                began = time.perf_counter()
                result = envs.step(action, np.arange(envs.size) < len(rows))
                stepping.append(time.perf_counter() - began)
                seen.append([spaces.digest(envs.obs), *(part.tolist() for part in result[:3])])
                if (result.terminated | result.truncated).any():
                    break
            return seen

        for seed, steps in enumerate((0, PROBE_STEPS // 2)):
            while True:  # an episode that survives its lead
                envs.forget()
                envs.start(rows, rows + seed)
                if len(before := future(lead[:steps])) == 0 or not any(before[-1][2] + before[-1][3]):
                    break
                steps = len(before) - 1
            copied = {"hooks": snapshots.down_to_hooks(envs.env(0))[:-1], "deep copy": layers(envs.env(0))}
            _require_inert(copied.get(self.way, []))
            with self.away(rows):
                foreseen = future(trial)
                ended = time.perf_counter()
            returning.append(time.perf_counter() - ended)
            with self.away(rows):
                future(other)
            if future(trial) != foreseen:
                raise Unfaithful("the same actions then lead to other observations or rewards")
        step = float(np.median(stepping)) / len(rows)  # so that no passing stall decides which selector is used
        back = USUAL_REPLAY * step if self.way == "replay" else min(returning) / len(rows)
        return self._replace(step_seconds=step, return_seconds=back)


def _require_inert(copied: list[Any]) -> None:
    """The copy of a client would close the real one's connection when it is dropped."""
    for layer in copied:
        for name, value in vars(layer).items():
            if not (_is_bystander(value) or any(value is inner for inner in layers(layer))):
                for part in (value, *memory.parts_of(value, outside=layer).values()):
                    if hasattr(type(part), "__del__") and not _is_bystander(part):
                        raise Unfaithful(f"its {name} holds a {type(part).__name__}, which is not safe to copy")
