"""A value estimate for each teacher, learned from the stretches that it drove itself. It needs no snapshot."""

import numpy as np

from dagger.auditions import Auditions
from dagger.learners import probes
from dagger.selectors.base import Selector
from dagger.spaces import Array, Obs

MEMBERS = 8
STRETCHES = 40_000  # the most that are learned from
SURE = 1.5  # standard deviations of the members, by which a teacher must beat the best on average
LEAST = 0.05  # standard deviations of the scores, by which it must too: members share their small errors


class Value(Selector):
    """The teacher who did best over all answers, except where another is surely better."""

    def study(self, auditions: Auditions) -> None:
        dataset, policy, rows, teacher, score, turn = auditions
        count, heard = len(self.teachers), np.unique(teacher)
        usual = heard[np.argmax([score[teacher == one].mean() for one in heard])]
        kept = np.sort(self.rng.permutation(len(rows))[:STRETCHES])
        features = policy.propose_on(dataset, rows[kept]).features
        teacher, score, turn = teacher[kept], (score[kept] - score.mean()) / (score.std() or 1.0), turn[kept]
        members = []
        for _ in range(MEMBERS):
            weights = self.rng.exponential(size=turn.max() + 1)[turn]  # a bootstrap of whole turns
            drawn = self.rng.choice(len(turn), len(turn), p=weights / weights.sum())
            members.append(probes.critic(features[drawn], teacher[drawn], score[drawn], count, self.rng))

        def choose(obs: Obs) -> Array:
            features = policy.propose(obs).features
            values = np.stack([probes.values(member, features) for member in members])
            gains = values[..., heard] - values[..., [usual]] - LEAST * (heard != usual)
            chosen: Array = heard[(gains.mean(0) - SURE * gains.std(0)).argmax(1)]
            return chosen

        self._choose = choose  # not as attributes, which are saved with every checkpoint

    def choose(self, obs: Obs) -> Array:
        return self._choose(obs)
