"""One expert object, with the three calls that it may have, and its memory."""

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from dagger.memory import Memory
from dagger.naming import Call

Values = dict[str, Any]


class Driver:
    def __init__(self, owner: Any, function: Callable[..., Any], env: Any, batched: bool) -> None:
        """`function` gives the action, and `owner`, if there is one, has the hooks and the memory."""
        self._offered = ["env", "info", "proposal", *["rows"] * batched]
        self.act: Callable[[Values], Any] = (call := self._call(function))
        self.reset: Callable[[Values], Any] | None
        self.watch: Callable[[Values], Any] | None
        hooks = [
            Call(hook, "obs", self._offered) if callable(hook := getattr(owner, name, None)) else None
            for name in ("reset", "watch")
        ]
        self.reset, self.watch = hooks
        self.wants = call.wants.union(*(hook.wants for hook in hooks if hook))
        self._memories = [] if owner is None else [Memory(owner, env)]

    def _call(self, function: Callable[..., Any]) -> Call:
        return Call(function, "obs", self._offered)

    def save(self) -> list[Any]:
        return [memory.save() for memory in self._memories]

    def load(self, saved: list[Any]) -> None:
        for memory, state in zip(self._memories, saved, strict=True):
            memory.load(state)

    def mark(self) -> list[Callable[[], None]]:
        return [memory.mark() for memory in self._memories]


class Predictor(Driver):
    """Anything with `predict`. One that returns a state has it carried from step to step."""

    def __init__(
        self, owner: Any, function: Callable[..., Any], env: Any, batched: bool, recurrent: bool = False
    ) -> None:
        super().__init__(owner, function, env, batched)
        self._carried = SimpleNamespace(state=None, recurrent=recurrent)  # else its first answer will tell
        self._memories.append(Memory(self._carried, None))
        self._predict, self._own_reset, self._own_watch = self.act, self.reset, self.watch
        self.act, self._starting = self._act, False
        if not batched:
            self.reset, self.watch = self._reset, self._watch

    def _call(self, function: Callable[..., Any]) -> Call:
        parameters = list(inspect.signature(function).parameters.values())
        if any(p.name == "deterministic" or p.kind is p.VAR_KEYWORD for p in parameters):
            function = partial(function, **{"deterministic": True} | getattr(function, "keywords", {}))
        carried = {"state", "episode_start"} & {p.name for p in parameters[1:]}  # the first is the observation
        return Call(function, "obs", [*self._offered, *carried])

    def _act(self, values: Values) -> Any:
        carried = self._carried
        answer = self._predict(values | {"state": carried.state, "episode_start": np.array([self._starting])})
        self._starting = False
        if isinstance(answer, tuple) and len(answer) == 2 and (answer[1] is None or "state" in self.wants):
            answer, carried.state = answer
            carried.recurrent |= carried.state is not None
        elif isinstance(answer, tuple) and answer and isinstance(answer[-1], dict):  # extras, as RLlib gives
            answer = answer[0]
        return answer

    def _reset(self, values: Values) -> None:
        self._carried.state, self._starting = None, True
        if self._own_reset:
            self._own_reset(values)

    def _watch(self, values: Values) -> None:
        if self._own_watch:
            self._own_watch(values)
        elif self._carried.recurrent:  # a recurrent network must see every step
            self._act(values)
        self._starting = False

    def save(self) -> list[Any]:
        return [*super().save(), self._starting]

    def load(self, saved: list[Any]) -> None:
        super().load(saved[:-1])
        self._starting = saved[-1]

    def mark(self) -> list[Callable[[], None]]:
        return [*super().mark(), partial(setattr, self, "_starting", self._starting)]
