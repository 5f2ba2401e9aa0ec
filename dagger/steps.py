"""What the parts of the step loop hand each other. Every array has a row for each env."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from dagger.spaces import Array, Obs

NOBODY = -1  # the teacher of a row with no label


class Proposal(NamedTuple):
    action: Array
    doubt: Array
    features: Any = None  # what the members read; `None` before the first fit


class Answer(NamedTuple):
    action: Array  # blank where none was given
    given: Array
    teacher: Array


class Choice(NamedTuple):
    action: Array  # to execute
    expert_drove: Array
    labelled: Array  # whose answers are kept
    notes: Mapping[str, Array] = {}  # the gate's own columns in the dataset


class Learner(Protocol):
    def propose(self, obs: Obs) -> Proposal: ...
