"""From names to the user's objects and back, and calls that pass a function what it asks for."""

import inspect
import os
import pkgutil
import sys
import sysconfig
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial
from importlib.metadata import entry_points
from typing import Any

from dagger.errors import DaggerError, blame, unknown

_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
_OURS = ("dagger", "dagger_envs", "dagger_experts")


def find(name: Any, kind: str) -> Any:
    """What `module:name`, or a name in the entry points `dagger.<kind>s`, stands for. Objects pass through."""
    if not isinstance(name, str):
        return name
    if ":" not in name:
        known = entry_points(group=f"dagger.{kind}s")
        if name not in known.names:
            cause = unknown(kind, name, known.names) if known else f"Cannot find the {kind} {name!r}."
            raise DaggerError(f"{cause} Name your own as module:name.")
        return known[name].load()
    module, _, attribute = name.rpartition(":")
    try:
        return pkgutil.resolve_name(f"{module.removesuffix('.py').replace('/', '.')}:{attribute}")
    except (ImportError, AttributeError, ValueError) as error:
        raise DaggerError(f"Cannot load the {kind} {name!r}: {error}.") from error
    except Exception as error:
        blame(error, f"importing the {kind} {name}")
        raise


def made(maker: Any, kwargs: dict[str, Any], name: str, kind: str, hook: str) -> Any:
    """A user's gate or selector, from its class or as it is. It is known by its `hook`."""
    if hasattr(maker, hook) and not inspect.isclass(maker):
        if kwargs:
            raise DaggerError(f"{kind}_kwargs cannot reach {name}, which is already made. Pass its class.")
        return maker
    try:
        inspect.signature(maker).bind(**kwargs)
    except (TypeError, ValueError) as error:
        raise DaggerError(
            f"Cannot make {name} with {kwargs}: {error}. It must be a class with the method {hook}."
        ) from None
    try:
        return maker(**kwargs)
    except Exception as error:
        blame(error, name)
        raise


def name_of(thing: Any) -> str:
    if isinstance(thing, str | os.PathLike):
        return os.fspath(thing)
    if isinstance(thing, partial):
        return name_of(thing.func)
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{getattr(named, '__module__', '')}:{named.__qualname__}"


def short_names(names: list[str]) -> list[str]:
    """Without their modules, and with their numbers where several would be the same."""
    short = [name if name.lower().endswith(".zip") else name.split(":")[-1].split("<locals>.")[-1] for name in names]
    counts = Counter(short)
    return [f"{name} {number}" if counts[name] > 1 else name for number, name in enumerate(short)]


def descends(thing: Any, prefix: str) -> bool:
    """Whether the name of its class, or of a base class, begins so. That takes no import of the package."""
    return any(name_of(kind).startswith(prefix) for kind in type(thing).__mro__)


def findable(thing: Any) -> bool:
    """Whether its name leads back to it."""
    module, _, attribute = name_of(thing).partition(":")
    return isinstance(thing, str) or getattr(sys.modules.get(module), attribute, None) is thing


def is_users(module: str | None) -> bool:
    """Whether a loaded module is the user's own, and not an installed package's."""
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    ours = (module or "").partition(".")[0] in _OURS
    return module == "__main__" or (file is not None and not ours and not file.startswith(_INSTALLED))


def accepts(function: Any, count: int) -> bool:
    """Whether it can be called with so many arguments: a method may share a hook's name and mean another thing."""
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError):
        return False
    return True


class Call:
    """Calls a function with the offered values that it names. Its one other parameter gets `main`."""

    def __init__(self, function: Callable[..., Any], main: str, offered: Collection[str]) -> None:
        self.function = function
        self._placed: list[str] = []
        self._named: dict[str, str] = {}
        parameters = inspect.signature(function).parameters
        spare = main not in parameters
        for position, (name, parameter) in enumerate(parameters.items()):
            needed = parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
            if name == main or name in offered:
                value = name
            elif spare and (needed or name == "observation"):
                value, spare = main, False
            elif needed and parameter.kind is not parameter.VAR_POSITIONAL:
                raise DaggerError(
                    f"{name_of(function)} has a parameter {name!r} that nothing fills. Give it a value; "
                    f"those that can be filled are {', '.join([main, *offered])}."
                )
            else:
                continue
            if parameter.kind is not parameter.KEYWORD_ONLY and position == len(self._placed):
                self._placed.append(value)
            else:
                self._named[name] = value
        self.wants = {*self._placed, *self._named.values()}

    def __call__(self, values: dict[str, Any]) -> Any:
        if not self._named:
            return self.function(*map(values.__getitem__, self._placed))
        named = {name: values[value] for name, value in self._named.items()}
        return self.function(*map(values.__getitem__, self._placed), **named)
