"""The forms that an expert may take, each turned into a `Driver`."""

import copy
import inspect
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dagger import memory
from dagger.errors import DaggerError
from dagger.naming import Call, find, name_of


class Driver:
    """One expert object, with the three calls that it may have."""

    def __init__(self, owner: Any, batched: bool) -> None:
        self.owner = owner
        offered = ["env", "info", "rows"] if batched else ["env", "info"]
        self.act = Call(owner, "obs", offered)
        self.reset, self.watch = (
            Call(hook, "obs", offered) if callable(hook := getattr(owner, name, None)) else None
            for name in ("reset", "watch")
        )
        self.remembers = not _is_function(owner)

    def save(self) -> Any:
        return memory.attributes(self.owner) if self.remembers else {}

    def load(self, saved: Any) -> None:
        memory.restore_attributes(self.owner, saved)


class Predictor:
    """Anything with `predict`, as a function of one env's observation that carries a recurrent state."""

    def __init__(self, model: Any) -> None:
        self.model, self.state, self.first = model, None, True
        self.recurrent = hasattr(getattr(model, "policy", None), "lstm_actor")  # else its first answer will tell
        self._predict = Call(model.predict, "obs", ["env", "info", "state", "episode_start", "deterministic"])
        self.reset, self.watch = self._reset, self._watch
        self._hooks = {
            name: Call(hook, "obs", ["env", "info"])
            for name in ("reset", "watch")
            if callable(hook := getattr(model, name, None))
        }

    def __call__(self, obs: Any, env: Any, info: Any) -> Any:
        given = {"state": self.state, "episode_start": np.array([self.first]), "deterministic": True}
        answer, self.first = self._predict(given | {"obs": obs, "env": env, "info": info}), False
        if isinstance(answer, tuple) and len(answer) == 2 and (answer[1] is None or "state" in self._predict.wants):
            answer, self.state = answer
            self.recurrent |= self.state is not None
        return answer

    def _reset(self, obs: Any, env: Any, info: Any) -> None:
        self.state, self.first = None, True
        if "reset" in self._hooks:
            self._hooks["reset"]({"obs": obs, "env": env, "info": info})

    def _watch(self, obs: Any, env: Any, info: Any) -> None:
        if "watch" in self._hooks:
            self._hooks["watch"]({"obs": obs, "env": env, "info": info})
        elif self.recurrent:
            self(obs, env, info)  # a recurrent network must see every step


class Form:
    """Made in the main process, and sent to workers as it is."""

    def __init__(self, expert: Any, kwargs: dict[str, Any]) -> None:
        if isinstance(expert, list | tuple):
            raise DaggerError("expert is a list, but this version takes one expert.")
        self.name, self.kwargs = name_of(expert), kwargs
        is_file = isinstance(expert, os.PathLike) or (isinstance(expert, str) and expert.lower().endswith(".zip"))
        self.origin = expert if is_file else find(expert, "expert")
        self.is_sb3 = is_file or any("stable_baselines3" in kind.__module__ for kind in type(expert).__mro__)
        self.batched = bool(getattr(self.origin, "batched", False))
        if not (self.is_sb3 or callable(self.origin) or hasattr(self.origin, "predict")):
            raise DaggerError(f"expert is {expert!r}, but must be a function, a class, or have predict().")

    @property
    def is_one_object(self) -> bool:
        """Whether it is an instance that may remember things, so that each further env would need a copy."""
        return not (self.is_sb3 or self.batched or inspect.isclass(self.origin) or _is_function(self.origin))

    @property
    def needs_single_env(self) -> bool:
        if self.is_sb3 or self.batched:
            return False
        owner = self.origin
        calls = [getattr(owner, name, None) for name in ("predict", "reset", "watch")]
        calls += [owner, owner.__call__ if inspect.isclass(owner) else None]
        return any("env" in inspect.signature(call).parameters for call in calls if callable(call))

    def makers(self) -> tuple[Callable[[Any, int], Driver], bool]:
        """How to make the driver for a row, given its env, and whether one driver takes a whole batch."""
        if self.is_sb3:
            from dagger.experts.sb3 import Model

            model = Model(self.origin, **self.kwargs)
            if model.is_recurrent:
                return lambda env, row: Driver(Predictor(model), False), False
            return lambda env, row: Driver(model.act, True), True
        return self._driver, self.batched

    def _driver(self, env: Any, row: int) -> Driver:
        owner = self.origin
        if inspect.isclass(owner):
            given = {"env": env} if "env" in inspect.signature(owner).parameters else {}
            owner = self._with_kwargs(lambda: owner(**given, **self.kwargs))
        elif self.kwargs:
            self._with_kwargs(lambda: inspect.signature(owner).bind_partial(**self.kwargs))
            owner = partial(owner, **self.kwargs)
        elif row and self.is_one_object and hasattr(owner, "reset"):
            owner = copy.deepcopy(owner)
        if hasattr(owner, "predict"):
            owner = partial(_first, owner.predict) if self.batched else Predictor(owner)
        if not callable(owner):
            raise DaggerError(f"The expert {self.name} needs a __call__ or a predict method that gives the action.")
        return Driver(owner, self.batched)

    def _with_kwargs(self, make: Callable[[], Any]) -> Any:
        try:
            return make()
        except (TypeError, ValueError) as error:
            raise DaggerError(f"Cannot make the expert {self.name} with {self.kwargs}: {error}") from error


def _first(predict: Callable[[Any], Any], obs: Any) -> Any:
    return predict(obs)[0]


def _is_function(thing: Any) -> bool:
    return inspect.isroutine(thing) or isinstance(thing, partial)
