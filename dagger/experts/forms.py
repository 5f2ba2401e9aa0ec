"""The forms that an expert may take, each turned into a `Driver`."""

import copy
import inspect
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym

from dagger import spaces
from dagger.errors import DaggerError
from dagger.experts.driver import Driver, Predictor
from dagger.learners.policy import Policy
from dagger.naming import descends, find, name_of


class Form:
    """Made in the main process, and sent to workers as it is."""

    def __init__(self, expert: Any, kwargs: dict[str, Any] | list[Any]) -> None:
        if isinstance(expert, list | tuple):
            raise DaggerError(f"One expert is needed here, not a panel. Name one of {', '.join(map(name_of, expert))}.")
        if isinstance(kwargs, list):
            raise DaggerError("expert_kwargs is a list, which is for a panel. Give one expert's as one table.")
        self.name, self.kwargs, self._method = name_of(expert), kwargs, None
        is_file = isinstance(expert, os.PathLike) or (isinstance(expert, str) and expert.lower().endswith(".zip"))
        self.origin = origin = expert if is_file else find(expert, "expert")
        self._arguments: tuple[Any, ...] = ()
        if isinstance(origin, partial) and not inspect.isfunction(origin.func):
            self._arguments, self.kwargs = origin.args, origin.keywords | kwargs
            origin = origin.func
        thing: Any = origin
        if inspect.ismethod(origin) and not isinstance(origin.__self__, type | gym.Env):
            thing, self._method = origin.__self__, origin.__name__
        self._thing: Any = thing
        self._is_sb3 = is_file or (descends(thing, "stable_baselines3") and self._method in (None, "predict"))
        self._batched = isinstance(thing, Policy) or bool(getattr(thing, "batched", False))
        if not (self._is_sb3 or self._method or callable(thing) or hasattr(thing, "predict")):
            raise DaggerError(f"expert is {expert!r}, but must be a function, a class, or have predict().")

    @property
    def is_one_object(self) -> bool:
        """Whether it is an instance that may remember things, so that each further env would need a copy."""
        return not (self._is_sb3 or self._batched or inspect.isclass(self._thing) or _is_function(self._thing))

    @property
    def instance(self) -> Any:
        return self._thing if self.is_one_object else None

    @property
    def shared_object(self) -> Any:
        """An instance with no `reset` is taken to have no memory, and serves every env."""
        return None if hasattr(self._thing, "reset") else self.instance

    @property
    def needs_single_env(self) -> bool:
        if self._is_sb3 or self._batched:
            return False
        thing = self._thing
        calls = [getattr(thing, name, None) for name in (self._method or "predict", "reset", "watch")]
        calls += [thing, thing.__call__ if inspect.isclass(thing) else None]
        return any("env" in inspect.signature(call).parameters for call in calls if callable(call))

    def makers(self) -> tuple[Callable[[Any, int], Driver], bool]:
        """How to make the driver for a row, given its env, and whether a driver takes batches."""
        if not self._is_sb3:
            return self._driver, self._batched
        from dagger.experts.sb3 import Model

        model = self._with_kwargs(Model, self._thing)
        batched = not model.is_recurrent
        return lambda env, row: Predictor(None, model.predict, env, batched, model.is_recurrent), batched

    def _driver(self, env: Any, row: int) -> Driver:
        owner, arguments, kwargs = self._thing, self._arguments, self.kwargs
        if inspect.isclass(owner):
            given = {"env": env} if "env" in inspect.signature(owner).parameters else {}
            owner, arguments, kwargs = self._with_kwargs(partial(owner, *arguments, **given)), (), {}
        elif row and self.is_one_object and self.shared_object is None:
            owner = self._copy()
        method = self._method or ("predict" if hasattr(owner, "predict") else None)
        function = getattr(owner, method) if method else owner
        if not callable(function):
            raise DaggerError(f"The expert {self.name} needs a __call__ or a predict method that gives the action.")
        if descends(function, "torch.nn"):
            function = partial(_on_tensors, function)
        if arguments or kwargs:
            self._with_kwargs(inspect.signature(function).bind_partial)
            function = partial(function, *arguments, **kwargs)
        owner = None if _is_function(owner) or isinstance(owner, Policy) else owner
        return (Predictor if method == "predict" else Driver)(owner, function, env, self._batched)

    def _copy(self) -> Any:
        try:
            return copy.deepcopy(self._thing)
        except Exception as error:
            raise DaggerError(f"Each env needs its own {self.name}, which cannot be copied. Pass its class.") from error

    def _with_kwargs(self, make: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return make(*arguments, **self.kwargs)
        except DaggerError:
            raise
        except (TypeError, ValueError) as error:
            raise DaggerError(f"Cannot make the expert {self.name} with {self.kwargs}: {error}") from error


def _on_tensors(module: Any, obs: Any) -> Any:
    import torch

    modes = {part: part.training for part in module.modules()}
    module.eval()  # dropout would put noise in the labels
    try:
        with torch.no_grad():
            return module(spaces.each(lambda part: torch.tensor(part, dtype=torch.float32), obs))
    finally:
        for part, mode in modes.items():
            part.training = mode


def _is_function(thing: Any) -> bool:
    return inspect.isroutine(thing) or isinstance(thing, partial)
