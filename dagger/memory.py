"""The state of users' objects as plain JSON, so that a run can resume and hold no pickle.

Nothing is ever constructed by name: state is written back into an object that the user's own code made.
"""

import base64
import inspect
import io
import random
from collections import deque
from enum import Enum
from typing import Any

import gymnasium as gym
import numpy as np

LARGEST = 4_000_000  # bytes of one attribute; a larger one is taken for a fixed table
_ITEM = 100  # bytes that any value counts for
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, deque, set, frozenset)}
_OPAQUE = {"opaque": None}


class Unfaithful(Exception):
    """The state cannot be kept, or put back, whole."""


def capture(value: Any) -> Any:
    """Raises `Unfaithful` if any part of the value is not plain data."""
    return _Capture(strict=True).of(value)


def attributes(owner: Any) -> dict[str, Any]:
    """Each attribute's state. Parts that are not plain data (functions, envs, solvers) count as fixed."""
    saved = {}
    for name, value in _fields(owner).items():
        try:
            saved[name] = _Capture(strict=False, inside=id(owner)).of(value)
        except Unfaithful:
            saved[name] = _OPAQUE
    return saved


def _fields(owner: Any) -> dict[str, Any]:
    slots = (name for kind in type(owner).__mro__ for name in getattr(kind, "__slots__", ()))
    named = {name: getattr(owner, name) for name in slots if name[:2] != "__" and hasattr(owner, name)}
    return named | getattr(owner, "__dict__", {})


class _Capture:
    def __init__(self, strict: bool, inside: int = 0) -> None:
        self.strict, self.inside, self.size = strict, [inside], 0

    def of(self, value: Any) -> Any:
        self.size += _ITEM + (value.nbytes if isinstance(value, np.ndarray) else 0)
        if self.size > LARGEST * (16 if self.strict else 1):
            raise Unfaithful("it is too large")
        if value is None or type(value) in (bool, int, float, str):
            return value
        self.inside.append(id(value))
        saved = _OPAQUE if id(value) in self.inside[:-1] or len(self.inside) > 32 else self._compound(value)
        self.inside.pop()
        if saved is _OPAQUE and self.strict:
            raise Unfaithful(f"it holds a {type(value).__name__}")
        return saved

    def _compound(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            np.save(buffer := io.BytesIO(), value)
            return {"array" if isinstance(value, np.ndarray) else "scalar": _text(buffer.getvalue())}
        if isinstance(value, bytes):
            return {"bytes": _text(value)}
        if isinstance(value, dict):
            return {"dict": [[self.of(key), self.of(item)] for key, item in value.items()]}
        for name, kind in _SEQUENCES.items():
            if isinstance(value, kind):
                return {name: list(map(self.of, value))}
        if isinstance(value, np.random.Generator):
            return {"generator": self.of(value.bit_generator.state)}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.of(value.get_state())}
        if isinstance(value, random.Random):
            return {"random": self.of(value.getstate())}
        if isinstance(value, Enum):
            return {"enum": value.name}
        fixed = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
        foreign = isinstance(value, gym.Env | gym.vector.VectorEnv | gym.Space) or hasattr(value, "state_dict")
        if (
            fixed
            or foreign
            or getattr(type(value), "__module__", "") in ("logging", "_io")
            or not (fields := _fields(value))
        ):
            return _OPAQUE
        return {"object": {name: self.of(item) for name, item in fields.items()}}


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def restore_attributes(owner: Any, saved: dict[str, Any]) -> None:
    fields, now = _fields(owner), attributes(owner)
    for name, item in saved.items():
        if name not in now or now[name] != item:  # what is unchanged keeps its identity
            object.__setattr__(owner, name, restore(item, fields.get(name)))


def restore(saved: Any, like: Any = None) -> Any:
    """The captured value. `like` is the same value at another time: it lends its objects, and may be changed."""
    if not isinstance(saved, dict):
        return saved
    [(kind, content)] = saved.items()
    if kind in ("array", "scalar"):
        array = np.load(io.BytesIO(base64.b64decode(content)))
        return array if kind == "array" else array[()]
    if kind == "bytes":
        return base64.b64decode(content)
    if kind == "dict":
        old = like if isinstance(like, dict) else {}
        return _refilled(old, {(key := restore(k)): restore(item, old.get(key)) for k, item in content})
    if kind in _SEQUENCES:
        return _sequence(_SEQUENCES[kind], content, like)
    if kind in ("generator", "random_state", "random"):
        return _stream(kind, restore(content), like)
    if like is None:
        raise Unfaithful("an object in it no longer exists")
    if kind == "enum":
        return type(like)[content]
    if kind == "object":
        restore_attributes(like, content)
    return like


def _sequence(kind: Any, content: list[Any], like: Any) -> Any:
    like = like if isinstance(like, kind) else kind()
    old = list(like)
    items = [restore(item, old[i] if i < len(old) else None) for i, item in enumerate(content)]
    return _refilled(like, items) if hasattr(like, "clear") else getattr(like, "_make", kind)(items)


def _refilled(container: Any, items: Any) -> Any:
    """The same container, since others may hold it too."""
    container.clear()
    (container.update if hasattr(container, "update") else container.extend)(items)
    return container


def _stream(kind: str, state: Any, like: Any) -> Any:
    if kind == "generator":
        like = like if isinstance(like, np.random.Generator) else np.random.default_rng()
        like.bit_generator.state = state
    elif kind == "random_state":
        (like := like or np.random.RandomState()).set_state(state)
    else:
        (like := like or random.Random()).setstate(state)
    return like
