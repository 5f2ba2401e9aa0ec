"""A person as an expert, who abstains until taking over."""

import numpy as np

from dagger.envs.base import Envs
from dagger.experts.expert import Expert
from dagger.live.console import FREE, HELD, MOVE, PRESS, REST, TOUCH, Console
from dagger.spaces import Array, Obs
from dagger.steps import Answer

LEARNER, PERSON = False, True
ALWAYS, ON_CUE = "always", "on cue"

# By way of taking over, and by who drives: what passes the wheel to the other.
HAND_OVER = {
    "hold": {LEARNER: {HELD}, PERSON: {FREE}},
    "toggle": {LEARNER: {PRESS}, PERSON: {PRESS}},
    "move": {LEARNER: {MOVE, PRESS}, PERSON: {REST, PRESS}},
    ON_CUE: {LEARNER: {TOUCH, HELD}, PERSON: set()},
    ALWAYS: {LEARNER: {HELD, FREE}, PERSON: set()},
}


class Person(Expert):
    judges = True

    def __init__(self, envs: Envs, console: Console) -> None:
        super().__init__(envs)
        self._console, self.way = console, ALWAYS
        self.drives = self._tapped = LEARNER

    def feel(self, events: set[str], moving: bool) -> None:
        """A take-over that begins and ends between two steps of a `moving` car still gets the next one."""
        self.drives ^= (passes := bool(events & HAND_OVER[self.way][self.drives]))
        self._tapped = moving and (self._tapped or (passes and self.drives))

    def reset(self, rows: Array) -> None:
        self.drives = self._tapped = LEARNER

    def answer(self, obs: Obs, asked: Array, live: Array, proposal: Array | None = None) -> Answer:
        action, takes = self._console.action(), asked[0] and (self.drives or self._tapped)
        self.drives, self._tapped = self.drives and bool(asked[0]), False
        return Answer(action[None], asked, np.zeros(1, np.int8)) if takes else self._silence
