"""The fit between rounds: first the policy, then the gate."""

from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from dagger.learners.fit import Fitted


class Teaching:
    def __init__(self, config: Config, plan: Plan, run: Run, num_envs: int, mirror: Mirror | None) -> None:
        self._num_envs = num_envs
        self._config, self._plan, self._run, self._mirror = config, plan, run, mirror
        self._untrained = Policy(run.observation_space, run.action_space, plan.learner, {}, plan.device)
        self._untrained.network  # noqa: B018 (a faulty network should fail before labels are spent)
        self.policy = run.policy_of(-1) if run.history else self._untrained
        self.learned = run.learned_by_gate(-1, run.about["edition"]) if run.history else {}
        if run.history and not self.learned:  # the gate or its settings may be new to the run
            self._fit_gate(len(run.history) - 1)

    def fit(self, round: int) -> tuple[dict[str, float], dict[str, float | None]]:
        """Returns the policy's losses and the gate's figures, for the history."""
        config, dataset, shares = self._config, self._run.dataset, METHODS[self._config.method].shares
        rng, labelled = np.random.default_rng([config.seed, seeds.FIT, round]), np.flatnonzero(dataset["labelled"])
        if shares:
            latest = labelled[dataset["round"][labelled] == round]
            policy, loss, constant_loss = self._fitted(self._untrained, latest if len(latest) else labelled, rng)
            self.policy = mixed(self.policy, policy, shares(config.alpha or ALPHA, round + 1))
        else:
            self.policy, loss, constant_loss = self._fitted(self.policy, labelled, rng)
        return {"loss": loss, "constant_loss": constant_loss}, self._fit_gate(round)

    def _fitted(self, start: Policy, rows: Array, rng: np.random.Generator) -> "Fitted":
        from dagger.learners.fit import fit  # torch takes a second to import

        return fit(start, Rows(self._run.dataset, rows, self._mirror, rng), self._plan, rng)

    def _fit_gate(self, round: int) -> dict[str, float | None]:
        """On a new gate, so that a resumed run and a run with workers learn the same."""
        gate, rng = gate_for(self._config), np.random.default_rng([self._config.seed, seeds.GATE_FIT, round])
        gate.load(self.learned)
        gate.seat(self._num_envs, self._run.action_space, rng)
        lesson = Lesson(
            round, self._run.dataset, self.policy, rng, lambda rows: self._fitted(self._untrained, rows, rng)[0]
        )
        before, figures, after = gate.save(), gate.fit(lesson) or {}, gate.save()
        del after["rng"]
        self.learned = self.learned | {name: state for name, state in after.items() if state != before.get(name, ...)}
        return {
            name: None if value is None or not np.isfinite(value) else float(value) for name, value in figures.items()
        }
