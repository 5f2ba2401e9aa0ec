"""The state of users' objects as plain JSON, so that a run can resume and hold no pickle.

Restoring never writes into an object that something else may hold, imports nothing, and makes instances only of
the user's own classes.
"""

import base64
import copy
import inspect
import io
import random
import sys
from collections import deque
from collections.abc import Iterator
from enum import Enum
from functools import cached_property, reduce
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np

from dagger.naming import is_users, name_of

LARGEST = 4_000_000  # bytes of one attribute; a larger one is taken for a fixed table
MOST_PARTS = 20_000  # of an env, that are searched for what an expert refers to
_ITEM = 100  # bytes that any value counts for
_PLAIN = (type(None), bool, int, float, str)
_CONTAINERS = {kind.__name__: kind for kind in (dict, list, tuple, deque, set, frozenset)}
_FIXED, _LOST = {"kind": "fixed"}, {"kind": "lost"}


class Unfaithful(Exception):
    """The state cannot be kept, or put back, whole."""


def capture(value: Any) -> Any:
    """Raises `Unfaithful` if any part of the value is not plain data."""
    return _Capture(strict=True).of(value)


def attributes(owner: Any, env: Any = None) -> dict[str, Any]:
    """Each attribute's state. Parts of `env` are kept as references, and functions or solvers count as fixed."""
    saved, capturing = {}, _Capture(strict=False, env=env)
    for name, value in fields(owner).items():
        capturing.size, capturing.inside = 0, [id(owner)]
        try:
            saved[name] = capturing.of(value)
        except Unfaithful:
            saved[name] = _FIXED
    return saved


def restore_attributes(owner: Any, saved: dict[str, Any], env: Any = None) -> None:
    old, now = fields(owner), attributes(owner, env)
    changed = {name: item for name, item in saved.items() if name not in now or now[name] != item}
    for name, value in {name: restore(item, old.get(name), env) for name, item in changed.items()}.items():
        object.__setattr__(owner, name, value)


class Memory:
    """What an object has come to hold since it was made. Its settings are no part of that."""

    def __init__(self, owner: Any, env: Any) -> None:
        self._owner, self._env = owner, env
        self._first, self._first_values = attributes(owner, env), fields(owner)
        self._changed: set[str] = set()

    def save(self) -> dict[str, Any]:
        now, values = attributes(self._owner, self._env), fields(self._owner)
        now |= {n: _LOST for n in now if now[n] is _FIXED and values[n] is not self._first_values.get(n)}
        self._changed |= {name for name in now if name not in self._first or now[name] != self._first[name]}
        return {name: state for name, state in now.items() if name in self._changed}

    def load(self, saved: dict[str, Any]) -> None:
        self._changed |= saved.keys()
        if _LOST in saved.values():
            raise Unfaithful("it holds something that is not plain data")
        restore_attributes(self._owner, saved, self._env)


def fields(owner: Any) -> dict[str, Any]:
    slots = (name for kind in type(owner).__mro__ for name in getattr(kind, "__slots__", ()))
    named = {name: getattr(owner, name) for name in slots if name[:2] != "__" and hasattr(owner, name)}
    return named | dict(getattr(owner, "__dict__", {}))


def _is_code(value: Any) -> bool:
    return inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)


def _children(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict | list | tuple | deque):
        return value if isinstance(value, dict) else dict(enumerate(value))
    return {} if _is_code(value) else fields(value)


def _parts(env: Any) -> Iterator[tuple[int, tuple[Any, ...]]]:
    """The identity of each object that the env holds, and the shortest path to it."""
    seen, waiting = {id(env)}, deque[tuple[Any, tuple[Any, ...]]]([(env, ())])
    while waiting:
        value, path = waiting.popleft()
        yield id(value), path
        for key, child in list(_children(value).items()):
            if type(key) in _PLAIN and not isinstance(child, (*_PLAIN, np.generic)) and id(child) not in seen:
                seen.add(id(child))
                waiting.append((child, (*path, key)))


class _Capture:
    def __init__(self, strict: bool, env: Any = None) -> None:
        self.strict, self._env, self.size = strict, env, 0
        self.inside: list[int] = []

    @cached_property
    def _in_env(self) -> dict[int, tuple[Any, ...]]:
        return {} if self._env is None else dict(islice(_parts(self._env), MOST_PARTS))

    def of(self, value: Any) -> Any:
        self.size += _ITEM + (value.nbytes if isinstance(value, np.ndarray) else 0)
        if self.size > LARGEST * (16 if self.strict else 1):
            raise Unfaithful("it is too large")
        if type(value) in _PLAIN:
            return value
        if value is self._env:
            return {"kind": "env", "path": []}
        if not isinstance(value, np.generic | tuple) and id(value) in self._in_env:
            return {"kind": "env", "path": list(self._in_env[id(value)])}
        self.inside.append(id(value))
        saved = _FIXED if id(value) in self.inside[:-1] or len(self.inside) > 32 else self._compound(value)
        self.inside.pop()
        if self.strict and (saved is _FIXED or saved is _LOST):
            raise Unfaithful(f"it holds a {type(value).__name__}")
        return saved

    def _compound(self, value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            np.save(buffer := io.BytesIO(), value)
            return {"kind": "array" if isinstance(value, np.ndarray) else "scalar", "data": _text(buffer.getvalue())}
        if isinstance(value, bytes):
            return {"kind": "bytes", "data": _text(value)}
        if "torch" in sys.modules and type(value) is sys.modules["torch"].Tensor:
            array = self.of(value.detach().cpu().double().numpy())
            return {"kind": "tensor", "data": array, "dtype": str(value.dtype)[6:], "device": str(value.device)}
        if isinstance(value, np.random.Generator):
            return {"kind": "generator", "state": self.of(value.bit_generator.state)}
        if isinstance(value, np.random.RandomState | random.Random):
            state = value.getstate() if isinstance(value, random.Random) else value.get_state()
            return {"kind": "random", "state": self.of(state), "numpy": isinstance(value, np.random.RandomState)}
        if isinstance(value, Enum):
            return {"kind": "enum", "class": name_of(type(value)), "name": value.name}
        for name, kind in _CONTAINERS.items():
            if isinstance(value, kind):
                items = value.items() if isinstance(value, dict) else value
                saved = {"kind": name, "items": [self.of(item) for item in list(items)]}
                saved |= {"maxlen": value.maxlen} if isinstance(value, deque) else {}  # type: ignore[dict-item]
                return saved | ({} if type(value) is kind else {"class": name_of(type(value))})
        if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            return _LOST
        foreign = isinstance(value, gym.Env | gym.vector.VectorEnv | gym.Space) or hasattr(value, "state_dict")
        outside = getattr(type(value), "__module__", "") in ("logging", "_io", "threading", "queue")
        if _is_code(value) or foreign or outside or not (held := fields(value)):
            return _FIXED
        return {"kind": "object", "class": name_of(type(value)), "fields": {n: self.of(v) for n, v in held.items()}}


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def restore(saved: Any, like: Any = None, env: Any = None) -> Any:
    """The captured value. `like` is the same value at another time, and lends what JSON could not hold."""
    if not isinstance(saved, dict):
        return saved
    match saved["kind"]:
        case "array" | "scalar":
            array = np.load(io.BytesIO(base64.b64decode(saved["data"])))
            return array if saved["kind"] == "array" else array[()]
        case "bytes":
            return base64.b64decode(saved["data"])
        case "tensor":
            import torch

            return torch.tensor(restore(saved["data"]), dtype=vars(torch)[saved["dtype"]], device=saved["device"])
        case "generator" | "random":
            return _stream(saved, like)
        case "env":
            try:
                return reduce(lambda part, key: _children(part)[key], saved["path"], env)
            except KeyError:
                raise Unfaithful("a part of the env that it refers to is gone") from None
        case "enum":
            return _class(saved, like)[saved["name"]]
        case "object":
            kind = _class(saved, like)
            made = copy.copy(like) if type(like) is kind else object.__new__(kind)
            restore_attributes(made, saved["fields"], env)
            return made
        case kind if kind in _CONTAINERS:
            return _container(saved, like, env)
    if saved == _LOST or like is None:
        raise Unfaithful("it holds something that is not plain data")
    return like


def _class(saved: dict[str, Any], like: Any) -> Any:
    if name_of(type(like)) == saved["class"]:
        return type(like)
    module, _, name = saved["class"].partition(":")
    kind = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module))
    if not (inspect.isclass(kind) and is_users(module)):
        raise Unfaithful(f"it holds a {name} that cannot be made again")
    return kind


def _container(saved: dict[str, Any], like: Any, env: Any) -> Any:
    base = _CONTAINERS[saved["kind"]]
    old = _children(like) if isinstance(like, base) else {}
    if base is dict:
        keys = [restore(pair["items"][0]) for pair in saved["items"]]
        items: Any = {k: restore(p["items"][1], old.get(k), env) for k, p in zip(keys, saved["items"], strict=True)}
    else:
        items = [restore(item, old.get(i), env) for i, item in enumerate(saved["items"])]
    if "class" not in saved:
        return deque(items, saved["maxlen"]) if base is deque else base(items)
    if hasattr(kind := _class(saved, like), "_make"):
        return kind._make(items)
    if type(like) is not kind or not hasattr(like, "clear"):
        raise Unfaithful(f"it holds a {kind.__name__} that cannot be made again")
    (made := copy.copy(like)).clear()
    (made.update if hasattr(made, "update") else made.extend)(items)
    return made


def _stream(saved: dict[str, Any], like: Any) -> Any:
    """In place, since whoever shares a random stream drew from it too."""
    state = restore(saved["state"])
    if saved["kind"] == "generator":
        like = like if isinstance(like, np.random.Generator) else np.random.default_rng()
        like.bit_generator.state = state
    elif saved["numpy"]:
        (like := like or np.random.RandomState()).set_state(state)
    else:
        (like := like or random.Random()).setstate(state)
    return like
