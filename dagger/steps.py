"""What the parts of the step loop hand each other. Every array has a row for each env."""

from typing import NamedTuple, Protocol

from dagger.spaces import Array, Obs

NOBODY = -1  # the teacher of a row with no label


class Proposal(NamedTuple):
    action: Array
    doubt: Array


class Answer(NamedTuple):
    action: Array  # blank where none was given
    given: Array
    teacher: Array


class Choice(NamedTuple):
    action: Array  # to execute
    expert_drove: Array
    labelled: Array  # whose answers are kept


class Learner(Protocol):
    def propose(self, obs: Obs) -> Proposal: ...
