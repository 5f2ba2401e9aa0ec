"""The state of users' objects as plain JSON, so that a run can resume and hold no pickle.

Restoring writes into an object only what that same object held. It imports nothing, and makes instances only of
the user's own classes, and of gates' thresholds.
"""

import base64
import copy
import inspect
import io
import random
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum
from functools import cached_property, reduce
from typing import Any

import gymnasium as gym
import numpy as np

from dagger.naming import is_users, name_of

LARGEST = 4_000_000  # bytes of one attribute; a larger one is taken for a fixed table
MOST_PARTS = 20_000  # of an env, that are searched for what an expert refers to
_ITEM = 100  # bytes that any value counts for
_PLAIN = (type(None), bool, int, float, str)
_CONTAINERS = {kind.__name__: kind for kind in (dict, list, tuple, deque, set, frozenset)}
_MUTABLE = ("object", "dict", "list", "deque", "set", "array", "generator", "random")
_FIXED: dict[str, Any] = {"kind": "fixed"}
_LOST: dict[str, Any] = {"kind": "lost"}

Path = tuple[Any, ...]
Parts = dict[Path, Any]


class Unfaithful(Exception):
    """The state cannot be kept, or put back, whole."""


def capture(value: Any) -> Any:
    """Raises `Unfaithful` if any part of the value is not plain data."""
    return _Capture(strict=True).of(value)


def attributes(owner: Any, env: Any = None, own: Parts | None = None) -> dict[str, Any]:
    """Each attribute's state, with parts of `env` as references. What is not plain data (a function, a solver)
    counts as fixed; given `own`, only if it is among those parts.
    """
    saved, capturing = {}, _Capture(strict=False, env=env, own=own)
    for name, value in fields(owner).items():
        capturing.size, capturing.inside = 0, [id(owner)]
        try:
            saved[name] = capturing.of(value)
        except Unfaithful:
            whole = np.ascontiguousarray(value) if isinstance(value, np.ndarray) and not value.dtype.hasobject else b""
            saved[name] = capturing.opaque(value) | {"sum": zlib.crc32(bytes(whole))}
    return saved


def restore_attributes(owner: Any, saved: dict[str, Any], env: Any = None, own: Parts | None = None) -> None:
    old, now = fields(owner), attributes(owner, env, own)
    changed = {name: item for name, item in saved.items() if name not in now or now[name] != item}
    for name, value in {name: restore(item, old.get(name), env, own) for name, item in changed.items()}.items():
        object.__setattr__(owner, name, value)


def is_plain(state: Any) -> bool:
    """Whether a value can be made from this state alone."""
    try:
        restore(state)
    except Unfaithful:
        return False
    return True


class Memory:
    """What an object has come to hold since it was made. Its settings are no part of that.

    The parts that it was made with are restored in place, so that all which refer to one still share it.
    """

    def __init__(self, owner: Any, env: Any) -> None:
        self._owner, self._env, self._own = owner, env, parts_of(owner, outside=env)
        self._first = attributes(owner, env, self._own)
        # An instance may come to a resumed run with its random streams already drawn from.
        self._changed = {name for name, state in self._first.items() if _holds(state, "generator", "random")}
        self._of_env = {name: state for name, state in self._first.items() if "'env', 'path': ['" in repr(state)}

    def save(self) -> dict[str, Any]:
        now = attributes(self._owner, self._env, self._own)
        self._changed |= {name for name in now if name not in self._first or now[name] != self._first[name]}
        return {name: state for name, state in now.items() if name in self._changed}

    def load(self, saved: dict[str, Any]) -> None:
        if any(map(_is_missing, saved.values())):
            raise Unfaithful("it holds something that is not plain data")
        undone = self.save().keys() - saved.keys()
        for name in undone - self._first.keys():
            delattr(self._owner, name)
        first = {name: self._first[name] for name in undone & self._first.keys()}
        restore_attributes(self._owner, first | saved, self._env, self._own)
        self._changed = set(saved)

    def mark(self) -> Callable[[], None]:
        """A way back to this moment within this process, where a deep copy can keep what is not plain data."""
        saved = self.save()
        odd = self._copied({name: getattr(self._owner, name) for name in saved if _is_missing(saved[name])})

        def recall() -> None:
            # A part of the env is another object once the env has been brought back.
            self.load({name: state for name, state in (self._of_env | saved).items() if name not in odd})
            self._changed = set(saved)
            for name, value in self._copied(odd).items():
                object.__setattr__(self._owner, name, value)

        return recall

    def _copied(self, held: dict[str, Any]) -> dict[str, Any]:
        try:
            return copy.deepcopy(held, {id(self._env): self._env, id(self._owner): self._owner})
        except Exception as error:
            raise Unfaithful(f"its {', '.join(held)} cannot be copied ({error})") from None


def _is_missing(state: Any) -> bool:
    return _holds(state, "lost") or (isinstance(state, dict) and "sum" in state)


def _holds(state: Any, *kinds: str) -> bool:
    text = repr(state)
    return any(f"{{'kind': '{kind}'" in text for kind in kinds)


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


def parts_of(root: Any, outside: Any = None) -> Parts:
    """Each object that `root` holds, by its shortest path."""
    parts: Parts = {}
    seen, waiting = {id(root), id(outside)}, deque[tuple[Path, Any]]([((), root)])
    while waiting and len(parts) < MOST_PARTS:
        path, value = waiting.popleft()
        parts[path] = value
        for key, child in list(_children(value).items()):
            if type(key) in _PLAIN and not isinstance(child, (*_PLAIN, np.generic)) and id(child) not in seen:
                seen.add(id(child))
                waiting.append(((*path, key), child))
    return parts


def _paths(parts: Parts) -> dict[int, list[Any]]:
    return {id(part): list(path) for path, part in parts.items() if not isinstance(part, tuple)}


class _Capture:
    def __init__(self, strict: bool, env: Any = None, own: Parts | None = None) -> None:
        self.strict, self._env, self.size = strict, env, 0
        self._own = None if own is None else _paths(own)
        self.inside: list[int] = []
        self._met: dict[int, Any] = {}

    @cached_property
    def _in_env(self) -> dict[int, list[Any]]:
        return {} if self._env is None else _paths(parts_of(self._env))

    def opaque(self, value: Any) -> dict[str, Any]:
        if self._own is None:
            return _FIXED
        return _FIXED | {"own": self._own[id(value)]} if id(value) in self._own else _LOST

    def of(self, value: Any) -> Any:
        self.size += _ITEM + (value.nbytes if isinstance(value, np.ndarray) else 0)
        if self.size > LARGEST * (16 if self.strict else 1):
            raise Unfaithful("it is too large")
        if type(value) in _PLAIN:
            return value
        apart = isinstance(value, np.generic | tuple) or (_is_code(value) and id(value) in (self._own or ()))
        if value is self._env or (not apart and id(value) in self._in_env):  # that search is slow
            return {"kind": "env", "path": [] if value is self._env else self._in_env[id(value)]}
        self.inside.append(id(value))
        saved = _FIXED if id(value) in self.inside[:-1] or len(self.inside) > 32 else self._compound(value)
        self.inside.pop()
        if self.strict and (saved is _FIXED or saved is _LOST):
            raise Unfaithful(f"it holds a {type(value).__name__}")
        if saved is _FIXED:
            return self.opaque(value)
        if self._own is None or saved["kind"] not in _MUTABLE:
            return saved
        if id(value) in self._own:
            return saved | {"own": self._own[id(value)]}
        twice, self._met[id(value)] = id(value) in self._met, value
        return _LOST if twice and saved["kind"] != "array" else saved  # two copies would part ways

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
        foreign = isinstance(value, gym.Env | gym.vector.VectorEnv | gym.Space)
        outside = getattr(type(value), "__module__", "") in ("logging", "_io", "threading", "queue")
        if _is_code(value) or foreign or outside or not (held := fields(value)):
            return _FIXED
        return {"kind": "object", "class": name_of(type(value)), "fields": {n: self.of(v) for n, v in held.items()}}


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def restore(saved: Any, like: Any = None, env: Any = None, own: Parts | None = None) -> Any:
    """The captured value. `like` is the same value at another time, and lends what JSON could not hold."""
    if not isinstance(saved, dict):
        return saved
    if "own" in saved:
        return _in_place(saved, env, own or {})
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
            restore_attributes(made, saved["fields"], env, own)
            return made
        case kind if kind in _CONTAINERS:
            return _container(saved, like, env, own)
    if saved == _LOST or like is None:
        raise Unfaithful("it holds something that is not plain data")
    return like


def _in_place(saved: dict[str, Any], env: Any, own: Parts) -> Any:
    if (part := own.get(tuple(saved["own"]))) is None:
        raise Unfaithful("a part that it was made with is gone")
    if saved["kind"] == "object":
        restore_attributes(part, saved["fields"], env, own)
    elif (value := restore({key: saved[key] for key in saved.keys() - {"own"}}, part, env, own)) is part:
        pass
    elif isinstance(part, np.ndarray):
        if part.flags.writeable:
            part[...] = value
    else:
        _refill(part, value)
    return part


def _refill(container: Any, items: Any) -> Any:
    container.clear()
    (container.update if hasattr(container, "update") else container.extend)(items)
    return container


def _class(saved: dict[str, Any], like: Any) -> Any:
    if name_of(type(like)) == saved["class"]:
        return type(like)
    module, _, name = saved["class"].partition(":")
    kind = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module))
    if not (inspect.isclass(kind) and (is_users(module) or module == "dagger.gates.top")):
        raise Unfaithful(f"it holds a {name} that cannot be made again")
    return kind


def _container(saved: dict[str, Any], like: Any, env: Any, own: Parts | None) -> Any:
    base = _CONTAINERS[saved["kind"]]
    old = _children(like) if isinstance(like, base) else {}
    if base is dict:
        keys = [restore(pair["items"][0]) for pair in saved["items"]]
        items: Any = {
            k: restore(p["items"][1], old.get(k), env, own) for k, p in zip(keys, saved["items"], strict=True)
        }
    else:
        items = [restore(item, old.get(i), env, own) for i, item in enumerate(saved["items"])]
    if "class" not in saved:
        return deque(items, saved["maxlen"]) if base is deque else base(items)
    if hasattr(kind := _class(saved, like), "_make"):
        return kind._make(items)
    if type(like) is not kind or not hasattr(like, "clear"):
        raise Unfaithful(f"it holds a {kind.__name__} that cannot be made again")
    return _refill(copy.copy(like), items)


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
