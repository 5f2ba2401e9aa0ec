"""The fit between rounds: first the policy, then the gate."""

from typing import Any

import numpy as np

from dagger import seeds
from dagger.config import Config
from dagger.defaults import Plan
from dagger.gates import Lesson
from dagger.learners.mixture import ALPHA, mixed
from dagger.learners.policy import Policy
from dagger.learners.rows import Mirror, Rows
from dagger.methods import METHODS, gate_for
from dagger.run import Run
from dagger.spaces import Array


class Teaching:
    def __init__(self, config: Config, plan: Plan, run: Run, num_envs: int, mirror: Mirror | None) -> None:
        self._num_envs = num_envs
        self._config, self._plan, self._run, self._mirror = config, plan, run, mirror
        self._untrained = Policy(run.observation_space, run.action_space, plan.learner, {}, plan.device)
        self._untrained.network  # noqa: B018 (a faulty network should fail before labels are spent)
        self.policy = run.policy_of(-1) if run.history else self._untrained
        self.learned = run.learned_by_gate(-1) if run.history else {}

    def fit(self, round: int) -> dict[str, Any]:
        """Returns figures for the history."""
        from dagger.learners.fit import Fitted, fit  # torch takes a second to import

        config, dataset, shares = self._config, self._run.dataset, METHODS[self._config.method].shares
        rng = np.random.default_rng([config.seed, seeds.FIT, round])

        def fitted(start: Policy, rows: Array) -> Fitted:
            return fit(start, Rows(dataset, rows, self._mirror, rng), self._plan, rng)

        labelled = np.flatnonzero(dataset["labelled"])
        if shares:
            rows = labelled[dataset["round"][labelled] == round]
            policy, loss, constant_loss = fitted(self._untrained, rows if len(rows) else labelled)
            self.policy = mixed(self.policy, policy, shares(config.alpha or ALPHA, round + 1))
        else:
            self.policy, loss, constant_loss = fitted(self.policy, labelled)
        lesson = Lesson(round, dataset, self.policy, rng, lambda rows: fitted(self._untrained, rows).policy)
        return self._fit_gate(lesson) | {"loss": loss, "constant_loss": constant_loss}

    def _fit_gate(self, lesson: Lesson) -> dict[str, Any]:
        """On a new gate, so that a resumed run and a run with workers learn the same."""
        gate = gate_for(self._config)
        gate.load(self.learned)
        gate.seat(self._num_envs, self._run.action_space, lesson.rng)
        before, figures, after = gate.save(), gate.fit(lesson) or {}, gate.save()
        del after["rng"]
        changed = {name: state for name, state in after.items() if name not in before or state != before[name]}
        self.learned = self.learned | changed
        return {
            name: None if value is None or not np.isfinite(value) else float(value) for name, value in figures.items()
        }
