"""OIL (Li et al. 2019): the learner drives, and is taught only where a teacher would do better.

*Observe*: every few steps, the teachers and the learner are rolled out. *Rehearse*: where the learner's advantage
is negative, the best teacher labels its next steps. *Act*: elsewhere it drives on, and nobody is asked.
"""

from collections.abc import Callable

from dagger.gates.base import Gate, hand_over
from dagger.spaces import Array, Obs
from dagger.steps import Answer, Choice, Proposal


class OIL(Gate):
    may_run_dry = True
    steps_per_label = 3  # each costs its share of a look-ahead, whether it is labelled or not

    def consult(self, advantage: Callable[[Obs], Array]) -> None:
        self._observe = advantage

    def ask(self, obs: Obs, proposal: Proposal) -> Array:
        self._advantage = self._observe(obs)
        return self._advantage < 0

    def drive(self, proposal: Proposal, answer: Answer) -> Choice:
        return hand_over(proposal, answer, False, advantage=self._advantage)
