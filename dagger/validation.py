"""A worker's share of each round's validation, on envs of its own or on those that training lends it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dagger import seeds
from dagger.config import Config
from dagger.defaults import WIDEST, Plan
from dagger.envs.base import Envs
from dagger.envs.outcomes import UNKNOWN
from dagger.episodes import Episode, Episodes, Starts
from dagger.errors import DaggerError, log
from dagger.experts.expert import Expert
from dagger.gates import Gate
from dagger.learners.policy import Blank, Policy
from dagger.rollout import Rollout

Opener = Callable[[Callable[[Any], int]], Envs]


class Validation:
    def __init__(self, config: Config, worker: int, training: Episodes, open_own: Opener | None) -> None:
        """Without `open_own`, it borrows the envs of `training`."""
        self._config, self._worker, self._training, self._open_own = config, worker, training, open_own
        self._envs = None if open_own else training.envs
        self._due = self._cuts_long = False

    def prepare(self, plan: Plan, expert: Expert, rate: float) -> None:
        """Decide, before the round's last checkpoint, what becomes of the episodes under way."""
        envs, rows = self._training.envs, self._training.rows
        self._due = plan.eval_episodes != 0
        if self._open_own or not self._due:
            return
        round_steps = plan.labels_per_round / rate // (self._config.workers * envs.size)  # at the gate's `rate`
        self._cuts_long = (rows.steps * rows.running).max() >= round_steps
        if self._cuts_long and plan.eval_episodes is None:
            self._due = False  # or the learner might never see how episodes end
        elif not envs.can_wait or expert.remembers:
            self._training.abandon()

    def run(self, policy: Policy, round: int, count: int, steps: float) -> list[Episode]:
        """This worker's share of up to `count` episodes, in about `steps`."""
        config, training = self._config, self._training
        if not (self._due and (share := len(range(self._worker, count, config.workers)))):
            return []
        if self._envs is None:
            assert self._open_own
            separate = training.envs.size if steps == math.inf else 1  # one by one, to see how many fit
            self._envs = self._open_own(lambda first: min(share, WIDEST if first is None else separate))
        envs, lent = self._envs, None if self._open_own else training.envs.save()
        rebuilds = list(envs.rebuilds)
        starts = Starts(seeds.first_seed(config.seed, seeds.VALIDATION), self._worker, config.workers, count)
        episodes = Episodes.whole(envs, config, starts)
        ended = Rollout(episodes, policy, Gate(), Expert(envs)).finish(steps / config.workers)
        if not self._open_own:
            envs.forget()
            back = envs.load(lent, np.ones(envs.size, bool)) & np.equal(rebuilds, envs.rebuilds)
            training.rows = training.rows._replace(running=training.rows.running & back)
        if round == 0 and self._cuts_long and not training.rows.running.any():
            log.warning(
                "Validation cuts off episodes that are longer than a round, so their ends are never learned. "
                "Leave eval_episodes unset, or raise labels_per_round."
            )
        return episodes.confirmed(ended, warn=round == 0)


def require_outcomes(training: Episodes, config: Config) -> None:
    """Refuse an env that does not say how episodes went. One episode with nobody at the wheel shows it."""
    if training.judge.has_signal:
        return
    envs, starts = training.envs, Starts(seeds.first_seed(config.seed, seeds.VALIDATION), stop=1)
    ended = Rollout(
        Episodes.whole(envs, config, starts), Blank(envs.action_space, envs.size), Gate(), Expert(envs)
    ).finish()
    training.abandon()
    if ended[0].outcome == UNKNOWN:
        raise DaggerError(
            f"{config.method if config.gate is None else 'The gate'} learns from failures, but the env does not say "
            "how an episode went. Pass success= or failure=, each an info key or a function."
        )
