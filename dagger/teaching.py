"""The fit between rounds: first the policy, then the gate."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from dagger import earlier, history, seeds
from dagger.config import Config
from dagger.data import erasures
from dagger.data.dataset import Dataset
from dagger.data.parts import NOTE
from dagger.defaults import Plan
from dagger.evaluation import Evaluation
from dagger.gates import Lesson
from dagger.learners.mixture import ALPHA, mixed
from dagger.learners.policy import Policy
from dagger.learners.rows import Examples, Mirror, Rows
from dagger.methods import METHODS, gate_for
from dagger.run import Run
from dagger.spaces import Array

if TYPE_CHECKING:
    from dagger.learners.fit import Fitted

ONSETS = NOTE + "onset"
AFRESH = 5  # the most rounds' worth of steps in a fit that starts over


class Teaching:
    def __init__(self, config: Config, plan: Plan, run: Run, num_envs: int, mirror: Mirror | None) -> None:
        self._num_envs = num_envs
        self._config, self._plan, self._run, self._mirror = config, plan, run, mirror
        self._untrained = Policy(run.observation_space, run.action_space, plan.learner, {}, plan.device)
        self._untrained.network  # noqa: B018 (a faulty network should fail before labels are spent)
        self._first = start.policy if (start := earlier.start(config, plan.learner)) else self._untrained
        self._earlier = [
            Examples.of(one.dataset, self._teachable(one.dataset), one.settings["anticipate"])
            for one in earlier.runs(config)
            if len(one.dataset)
        ]
        self.policy = run.policy_of(-1) if run.history else self._first
        self.learned = run.learned_by_gate(-1, run.about["edition"]) if run.history else {}
        if run.history and not self.learned:  # the gate or its settings may be new to the run
            self._fit_gate(len(run.history) - 1)

    def conclude(
        self, round: int, collect_seconds: float, validate: Callable[[], tuple[Evaluation, int]]
    ) -> dict[str, Any]:
        """Fit and validate a round that has been collected, and return its entry for the history."""
        run, began = self._run, time.perf_counter()
        same = self._nothing_is_new(round)
        losses = {"loss": None, "constant_loss": None} if same else self._fit_policy(round)
        figures = self._fit_gate(round)
        fitted = time.perf_counter()
        score, errors = (Evaluation.of([]), 0) if same else validate()
        scores = history.scores(score)
        scores = {name: run.history[-1][name] for name in scores} if same and round else scores
        seconds = {
            "collect_seconds": collect_seconds,
            "fit_seconds": fitted - began,
            "validate_seconds": time.perf_counter() - fitted,
        }
        totals = history.totals(run.dataset, round, run.history[-1] if round else {}, errors, run.auditioned)
        entry = {"round": round} | totals | scores | losses | {"seconds": sum(seconds.values())} | seconds
        return entry | {f"gate.{name}" if name in entry else name: value for name, value in figures.items()}

    def _fit_policy(self, round: int) -> dict[str, float | None]:
        config, dataset, shares = self._config, self._run.dataset, METHODS[self._config.method].shares
        rng, labelled = np.random.default_rng([config.seed, seeds.FIT, round]), self._teachable(dataset)
        if shares:
            latest = labelled[dataset["round"][labelled] == round]
            policy, loss, constant_loss = self._fitted(self._untrained, latest if len(latest) else labelled, rng)
            self.policy = mixed(self.policy, policy, shares(config.alpha or ALPHA, round + 1))
        elif self._has_learned_what_is_erased(round):
            self.policy, loss, constant_loss = self._fitted(self._first, labelled, rng, min(round + 1, AFRESH))
            return {"loss": loss, "constant_loss": constant_loss, "afresh": True}
        else:
            self.policy, loss, constant_loss = self._fitted(self.policy, labelled, rng)
        return {"loss": loss, "constant_loss": constant_loss}

    def _teachable(self, dataset: Dataset) -> Array:
        kept = dataset["labelled"]
        if not self._config.fit_onsets and ONSETS in dataset:
            kept = kept & ~dataset[ONSETS]
        return np.flatnonzero(kept)

    def _nothing_is_new(self, round: int) -> bool:
        """The expert has found nothing to correct."""
        dataset = self._run.dataset
        changed = dataset.of_round(round, "labelled").any() or erasures.any_in(dataset.log_of(round))
        return bool(self.policy.weights) and gate_for(self._config).may_run_dry and not changed

    def _has_learned_what_is_erased(self, round: int) -> bool:
        dataset = self._run.dataset
        if not (spans := erasures.standing(dataset.log_of(round), ("erase",))):
            return False
        erased = erasures.within(spans, dataset["episode"], dataset["step"]) & dataset["erased"]
        return bool((dataset["round"][erased] < round).any())

    def _fitted(self, start: Policy, rows: Array, rng: np.random.Generator, times: int = 1) -> "Fitted":
        from dagger.learners.fit import fit  # torch takes a second to import

        sources = [*self._earlier, Examples.of(self._run.dataset, rows, self._plan.anticipate)]
        return fit(start, Rows(sources, self._mirror, rng), self._plan._replace(steps=times * self._plan.steps), rng)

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
