"""LazyDAgger (Hoque et al. 2021): the expert takes over on SafeDAgger's alarm, until the learner agrees closely."""

import numpy as np

from dagger.gates.base import hand_over
from dagger.gates.latch import Latched
from dagger.gates.safe import Safe
from dagger.spaces import Array, Obs
from dagger.steps import Answer, Choice, Proposal

EXIT = 0.25  # of the tolerance


class Lazy(Latched, Safe):
    def __init__(
        self, top: float | None = None, tolerance: float | None = None, threshold: float | None = None
    ) -> None:
        super().__init__(caution=1.0, top=top, tolerance=tolerance, threshold=threshold)
        self.top = top or 0.1  # only now, since a `top` that is given overrules a tolerance's threshold

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        self.sound(proposal)
        self.held = self.held | self._alarm
        self._chances = np.where(self.held, 1.0, self._chances)
        return self.coins(self._chances)

    def drive(self, proposal: Proposal, answer: Answer) -> Choice:
        choice = hand_over(proposal, answer, self.held, alarm=self._alarm, chance=self._chances)
        self.release(answer.given & (self.deviation(proposal.action, answer.action) < EXIT * self.tolerance))
        return choice
