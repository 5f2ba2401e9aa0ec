"""A print of the user's own code, to tell when a resumed run would learn something else."""

import dis
import hashlib
import inspect
import os
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from dagger.naming import name_of

_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
_OURS = ("dagger", "dagger_envs", "dagger_experts")
_CONSTANT = (bool, int, float, complex, str, bytes, type(None))


def fingerprint(thing: Any) -> str:
    """Covers its code, and the user's functions, classes and constants that it names. Comments do not count."""
    if isinstance(thing, str | os.PathLike):
        return hashlib.sha256(Path(thing).read_bytes()).hexdigest()[:16] if Path(thing).is_file() else ""
    return hashlib.sha256("\n".join(_facts(thing, set())).encode()).hexdigest()[:16]


def describe(value: Any) -> Any:
    """A setting as JSON that is equal whenever the setting is."""
    if isinstance(value, dict):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(describe, value))
    if isinstance(value, np.ndarray | np.generic):
        return describe(value.tolist())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, bool | int | str) or (isinstance(value, float) and value == value):
        return value
    text = repr(value)
    return f"<{name_of(value) if ' at 0x' in text else text}>"


def _is_users(module_name: str | None) -> bool:
    file = getattr(sys.modules.get(module_name or ""), "__file__", None)
    ours = (module_name or "").partition(".")[0] in _OURS
    return module_name == "__main__" or (file is not None and not ours and not file.startswith(_INSTALLED))


def _facts(thing: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(thing, _CONSTANT):
        yield repr(thing)
    elif isinstance(thing, tuple):
        for item in thing:
            yield from _facts(item, seen)
    elif isinstance(thing, partial):
        yield from _facts((thing.func, thing.args, tuple(sorted(thing.keywords.items()))), seen)
    elif isinstance(thing, property):
        yield from _facts(thing.fget, seen)
    elif inner := next(filter(None, (_static(thing, name) for name in ("__func__", "py_func", "__wrapped__"))), None):
        yield from _facts(inner, seen)
    elif isinstance(thing, FunctionType | type):
        if not _is_users(thing.__module__):
            yield name_of(thing)
        elif id(thing) not in seen:
            seen.add(id(thing))
            yield from _of_class(thing, seen) if isinstance(thing, type) else _of_function(thing, seen)
    elif not isinstance(thing, ModuleType):
        yield from _facts(type(thing), seen)
        if hasattr(type(thing), "unwrapped") and "env" in vars(thing):  # a wrapper
            yield from _facts(thing.env, seen)


def _static(thing: Any, name: str) -> Any:
    """Without waking the `__getattr__` of a proxy or a mock."""
    found = not isinstance(thing, type) and inspect.getattr_static(thing, name, None) is not None
    return getattr(thing, name) if found else None


def _of_class(kind: type, seen: set[int]) -> Iterator[str]:
    yield from _facts(kind.__bases__, seen)
    methods = [member for member in vars(kind).values() if isinstance(member, FunctionType)]
    counters = {name for method in methods for name in _names(method.__code__, "STORE_ATTR")}
    for name, member in sorted(vars(kind).items()):
        if callable(member) or not (name.startswith("_") or name in counters):
            yield from _facts((name, member), seen)


def _of_function(function: FunctionType, seen: set[int]) -> Iterator[str]:
    code = function.__code__
    yield from _instructions(code)
    yield from _facts((function.__defaults__, tuple((function.__kwdefaults__ or {}).items())), seen)
    changing = _names(code, "STORE_GLOBAL", "STORE_DEREF")
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if name not in changing and "empty" not in repr(cell):
            yield from _facts(cell.cell_contents, seen)
    attributes = sorted(_names(code, "LOAD_ATTR", "LOAD_METHOD"))
    for name in sorted(_names(code, "LOAD_GLOBAL") - changing):
        value = function.__globals__.get(name)
        if isinstance(value, ModuleType) and _is_users(value.__name__):
            for attribute in attributes:
                yield from _of_global(attribute, vars(value).get(attribute), seen)
        else:
            yield from _of_global(name, value, seen)


def _of_global(name: str, value: Any, seen: set[int]) -> Iterator[str]:
    """Lower-case data may be a counter or a log, so only code and named constants count."""
    if name.isupper() and isinstance(value, np.ndarray):
        yield hashlib.sha256(value.tobytes()).hexdigest()
    elif callable(value) or name.isupper():
        yield from _facts(value, seen)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _names(code: CodeType, *operations: str) -> set[str]:
    return {step.argval for inner in _codes(code) for step in dis.get_instructions(inner) if step.opname in operations}


def _instructions(code: CodeType) -> Iterator[str]:
    for inner in _codes(code):
        for step in dis.get_instructions(inner):
            if step.opname != "NOP" and step.opcode not in dis.hasjrel:
                value = sorted(map(repr, step.argval)) if isinstance(step.argval, frozenset) else step.argval
                yield step.opname if isinstance(value, CodeType) else f"{step.opname} {value!r}"
            elif step.opname != "NOP":
                yield step.opname
