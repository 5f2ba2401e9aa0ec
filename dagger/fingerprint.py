"""A print of the user's own code, to tell when a resumed run would learn something else."""

import ast
import dis
import hashlib
import inspect
import linecache
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from dagger.memory import fields
from dagger.naming import is_users, name_of

_CONSTANT = (bool, int, float, complex, str, bytes, type(None), np.generic)


def fingerprint(thing: Any) -> str:
    """Covers its code, and the user's functions, classes and constants that it names. Comments do not count."""
    if isinstance(thing, str | os.PathLike):
        return _hash(Path(thing).read_bytes()) if Path(thing).is_file() else ""
    return _hash("\n".join(_facts(thing, set())).encode())


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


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
    text = repr(sorted(map(repr, value)) if isinstance(value, set | frozenset) else value)
    return f"<{name_of(value) if ' at 0x' in text else text}>"


def _facts(thing: Any, seen: set[Any]) -> Iterator[str]:
    if isinstance(thing, _CONSTANT):
        yield repr(thing)
    elif isinstance(thing, np.ndarray):
        yield _hash(thing.tobytes()) if not thing.dtype.hasobject else ""
    elif isinstance(thing, tuple):
        for item in thing:
            yield from _facts(item, seen)
    elif isinstance(thing, dict | list):  # of a container that may be a log, only the code in it
        items = thing.values() if isinstance(thing, dict) else thing
        yield from _facts(tuple(filter(callable, items)), seen)
    elif isinstance(thing, partial):
        yield from _facts((thing.func, thing.args, tuple(sorted(thing.keywords.items()))), seen)
    elif isinstance(thing, EnvSpec):
        yield repr((describe(thing.kwargs), thing.max_episode_steps))
        yield from _facts(load_env_creator(point) if isinstance(point := thing.entry_point, str) else point, seen)
    elif inspect.ismethod(thing):
        yield from _facts((thing.__func__, thing.__self__), seen)
    elif isinstance(thing, FunctionType | type) and not is_users(thing.__module__):
        yield name_of(thing)
    elif id(thing) not in seen and not isinstance(thing, ModuleType):
        seen.add(id(thing))
        kind = _of_class if isinstance(thing, type) else _of_function if inspect.isfunction(thing) else _of_instance
        yield from kind(thing, seen)


def _of_instance(thing: Any, seen: set[Any]) -> Iterator[str]:
    yield from _facts(type(thing), seen)
    for name in ("__func__", "fget", "py_func", "__wrapped__", *["env"] * isinstance(thing, gym.Wrapper)):
        if inspect.getattr_static(thing, name, None) is not None:  # which wakes no proxy or mock
            yield from _facts(getattr(thing, name), seen)
    held = fields(thing)
    if "torch" in sys.modules and isinstance(model := held.get("policy", thing), sys.modules["torch"].nn.Module):
        yield from _facts(tuple(weight.detach().cpu().float().numpy() for weight in model.parameters()), seen)
    elif name_of(thing) == "dagger.learners.policy:Policy":
        yield from _facts(tuple(sorted(thing.weights.items())), seen)
    elif is_users(type(thing).__module__):
        methods = (m for kind in type(thing).__mro__ for m in vars(kind).values() if inspect.isfunction(m))
        memory = {n for m in methods if m.__name__ != "__init__" for n in _names(m.__code__, "STORE_ATTR")}
        given = inspect.signature(type(thing).__init__).parameters.keys() - memory
        for name, value in sorted(held.items()):
            if name in given and (isinstance(value, float) or (fields(value) and not isinstance(value, gym.Env))):
                yield from _facts((name, value), seen)


def _of_class(kind: type, seen: set[Any]) -> Iterator[str]:
    yield from _facts(kind.__bases__, seen)
    assigned = _assignments(kind.__module__, kind.__name__)
    for name, member in sorted(vars(kind).items()):
        if callable(member) or isinstance(member, property | classmethod):
            yield from _facts((name, member), seen)
        elif name in assigned:
            yield assigned[name]


def _of_function(function: Any, seen: set[Any]) -> Iterator[str]:
    code = function.__code__
    yield from _instructions(code)
    yield from _facts((function.__defaults__, tuple((function.__kwdefaults__ or {}).items())), seen)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        # Of the data that it closes over, floats are gains. Anything else may be a counter, a switch or a log.
        value = None if ": empty>" in repr(cell) else cell.cell_contents
        if name not in _names(code, "STORE_DEREF") and (callable(value) or isinstance(value, float) or fields(value)):
            yield from _facts(value, seen)
    attributes = sorted(_names(code, "LOAD_ATTR", "LOAD_METHOD"))
    for name in sorted(_names(code, "LOAD_GLOBAL")):
        yield from _of_global(name, function.__globals__, attributes, seen)
    for text in sorted(_names(code, "LOAD_CONST")):  # as in gym.make("Mine-v0")
        module, _, name = text.rpartition(":")
        if module and re.fullmatch(r"[\w.]+:[\w/.-]+-v\d+", text):
            with suppress(ImportError):
                import_module(module)
        if name in gym.registry and re.search(r"-v\d+$", name):
            yield from _facts(gym.registry[name], seen)


def _of_global(name: str, module: dict[str, Any], attributes: list[str], seen: set[Any]) -> Iterator[str]:
    """Data counts as it is written, not as it is now, since it may be a counter or a log."""
    if name not in module or (key := (id(module), name, *attributes)) in seen:
        return
    seen.add(key)
    if isinstance(value := module[name], ModuleType):
        for attribute in attributes if is_users(value.__name__) else []:
            yield from _of_global(attribute, vars(value), attributes, seen)
        return
    written = _assignments(module.get("__name__", "")).get(name, "")
    if origin := re.match(r"from ([\w.]+) import (\w+)$", written):
        with suppress(ImportError):
            source = import_module(origin[1], module.get("__package__"))
            if is_users(source.__name__):
                yield from _of_global(origin[2], vars(source), attributes, seen)
    elif written and not inspect.isroutine(value):
        yield written
        for other in (words := sorted(set(re.findall(r"\w+", written)))):
            yield from _of_global(other, module, words, seen)
    if callable(value) or isinstance(value, dict | list) or fields(value) or (name.isupper() and not written):
        yield from _facts(value, seen)


def _assignments(module: str, inside: str | None = None) -> dict[str, str]:
    """The statements that give each name its value, in a module or in one of its classes."""
    linecache.checkcache(file := getattr(sys.modules.get(module), "__file__", None) or "")
    return _parsed("".join(linecache.getlines(file)), inside)


@cache
def _parsed(source: str, inside: str | None) -> dict[str, str]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # it is being edited
        return {}
    classes = (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef) and node.name == inside)
    found: dict[str, str] = {}
    for statement in (line for scope in (classes if inside else [tree]) for line in scope.body):
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    found[node.id] = found.get(node.id, "") + ast.unparse(statement)
        elif isinstance(statement, ast.ImportFrom):
            origin = "." * statement.level + (statement.module or "")
            found |= {alias.asname or alias.name: f"from {origin} import {alias.name}" for alias in statement.names}
    return found


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _names(code: CodeType, *operations: str) -> set[str]:
    steps = (step for inner in _codes(code) for step in dis.get_instructions(inner))
    return {step.argval for step in steps if step.opname in operations and isinstance(step.argval, str)}


def _instructions(code: CodeType) -> Iterator[str]:
    """Bytecode, since lambdas and notebooks have no source of their own to read."""
    for inner in _codes(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "NOP"]
        for step in steps:
            value = "" if isinstance(step.argval, CodeType) else describe(step.argval)
            if step.opcode in dis.hasjrel:  # counted in instructions, which layout does not change
                value = sum(other.offset < step.argval for other in steps)
            yield f"{step.opname} {value!r}"
