"""A user's gate: any object with some of the hooks, whose answers are checked before they reach the dataset."""

from collections.abc import Callable
from pickle import PicklingError
from typing import Any

import cloudpickle
import numpy as np

from dagger import memory, spaces
from dagger.errors import DaggerError, blame
from dagger.gates.base import Figures, Gate
from dagger.gates.lesson import Lesson
from dagger.naming import name_of
from dagger.spaces import Array, Obs, Space
from dagger.steps import Answer, Choice, Proposal

_TRAITS = ("needs_policy", "needs_doubt", "needs_outcomes", "needs_frames", "rate", "sparing")


class Own(Gate):
    def __init__(self, gate: Any) -> None:
        self._gate, self._name = gate, f"the gate {name_of(gate)}"
        if not callable(ask := getattr(gate, "ask", None)) or getattr(ask, "__func__", None) is Gate.ask:
            raise DaggerError(f"gate must be a class with an ask(obs, proposal) method, which {name_of(gate)} is not.")
        for trait in _TRAITS:
            setattr(self, trait, getattr(gate, trait, getattr(Gate, trait)))

    def _call(self, hook: str, *arguments: Any) -> Any:
        own: Callable[..., Any] | None = getattr(self._gate, hook, None)
        try:
            return own(*arguments) if own else getattr(Gate, hook)(self._gate, *arguments)
        except Exception as error:
            blame(error, self._name)
            raise

    def seat(self, num_envs: int, action_space: Space, rng: np.random.Generator) -> None:
        self._notes: set[str] | None = None
        for gate in (self, self._gate):
            Gate.seat(gate, num_envs, action_space, rng)

    def start(self, round: int, rng: np.random.Generator) -> None:
        self._call("start", round, rng)

    def reset(self, rows: Array) -> None:
        self._call("reset", rows)

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        return self._mask(self._call("ask", spaces.each(_read_only, obs), _read_only_parts(proposal)), "ask")

    def drive(self, proposal: Proposal, answer: Answer) -> Choice:
        choice = self._call("drive", _read_only_parts(proposal), _read_only_parts(answer))
        if not isinstance(choice, Choice):
            raise DaggerError(f"drive of {self._name} returned {choice!r:.100}. Return hand_over(...), or a Choice.")
        action = np.asarray(choice.action)
        if action.shape != proposal.action.shape or not np.isfinite(action).all():
            raise DaggerError(f"drive of {self._name} must give finite actions of shape {proposal.action.shape}.")
        notes = {name: np.array(values) for name, values in choice.notes.items()}
        self._notes = set(notes) if self._notes is None else self._notes
        if self._notes != set(notes) or any(
            v.shape != (self.num_envs,) or v.dtype.kind not in "biuf" for v in notes.values()
        ):
            raise DaggerError(f"The notes of {self._name} must have the same names at each step, and a number a row.")
        drove, labelled = (self._mask(mask, "drive") & answer.given for mask in (choice.expert_drove, choice.labelled))
        notes = {name: values.astype(float) for name, values in notes.items()}
        return Choice(action.astype(proposal.action.dtype), drove, labelled, notes)

    def _mask(self, values: Any, hook: str) -> Array:
        mask = np.array(values)
        if mask.dtype != bool or mask.shape not in ((), (self.num_envs,)):
            raise DaggerError(
                f"{hook} of {self._name} gave {values!r:.100}, but must give a true or false for each of the "
                f"{self.num_envs} rows."
            )
        return np.broadcast_to(mask, self.num_envs)

    def fit(self, lesson: Lesson) -> Figures | None:
        before, figures = self._unsaved(), self._call("fit", lesson)
        for name, _ in self._unsaved().items() - before.items():
            raise DaggerError(
                f"fit of {self._name} changed {name}, which cannot be saved. Keep at most 4 MB of numbers, arrays "
                "or tensors, such as a network's dict(state_dict()), and build the rest from them in start."
            )
        if figures is not None and not (isinstance(figures, dict) and all(map(_is_figure, figures.values()))):
            raise DaggerError(f"fit of {self._name} returned {figures!r:.100}. Return nothing, or a dict of numbers.")
        return figures

    def _unsaved(self) -> dict[str, int]:
        """A print of each attribute that is not plain data."""
        held = memory.fields(self._gate)
        return {name: _print(held[name]) for name, state in self.save().items() if not memory.is_plain(state)}

    def save(self) -> dict[str, Any]:
        return Gate.save(self._gate)

    def load(self, saved: dict[str, Any]) -> None:
        Gate.load(self._gate, saved)


def _print(value: Any) -> int:
    try:
        return hash(cloudpickle.dumps(value))
    except (TypeError, ValueError, PicklingError):  # such as a lock, or an open file
        return id(value)


def _is_figure(value: Any) -> bool:
    return value is None or isinstance(value, int | float | np.number | np.bool_)


def _read_only(array: Array) -> Array:
    """These arrays are yet to be recorded."""
    view = array.view()
    view.flags.writeable = False
    return view


def _read_only_parts(parts: Any) -> Any:
    return parts._make(None if part is None else _read_only(part) for part in parts)
