"""Scoring a policy, unaided, or an expert."""

import copy
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dagger import trials
from dagger.config import Trial
from dagger.envs.outcomes import CUT_OFF, SUCCESS, UNKNOWN
from dagger.episodes import Episode
from dagger.errors import DaggerError
from dagger.experts.lineup import Lineup, form_for, refuse_choosing
from dagger.gates import Gate
from dagger.gates.beta import cloning
from dagger.guarded import Guarded
from dagger.learners.policy import Policy
from dagger.rollout import Tick
from dagger.run import ABOUT, Run, load


@dataclass(frozen=True)
class Evaluation:
    """An entry for each episode, in the order of their seeds."""

    returns: list[float]
    steps: list[int]
    outcomes: list[str]
    seeds: list[int]
    guarded: "Evaluation | None" = None  # the same episodes under guard; all else here is unaided
    expert_share: float | None = None  # of the steps, in a guarded evaluation

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> "Evaluation":
        """An episode in which the env crashed is never scored."""
        scored = sorted((e for e in episodes if e.outcome != CUT_OFF), key=lambda episode: episode.number)
        returns, steps, outcomes, seeds = (
            [getattr(e, name) for e in scored] for name in ("total_reward", "steps", "outcome", "seed")
        )
        return cls(returns, steps, outcomes, seeds)

    @property
    def mean_return(self) -> float | None:
        return float(np.mean(self.returns)) if self.returns else None

    @property
    def success_rate(self) -> float | None:
        """`None` where the env gave no signal."""
        return self.outcomes.count(SUCCESS) / len(self.outcomes) if set(self.outcomes) - {UNKNOWN} else None

    def as_dict(self) -> dict[str, Any]:
        scores = {"episodes": len(self.returns), "success_rate": self.success_rate, "mean_return": self.mean_return}
        own = vars(self) | {"guarded": self.guarded and self.guarded.as_dict()}
        return scores | {name: value for name, value in own.items() if value is not None}

    def __str__(self) -> str:
        if not self.guarded:
            return self._line()
        share = f"The expert drove {self.guarded.expert_share:.1%} of the steps."
        return f"Unaided, {self._line()}\nGuarded, {self.guarded._line()} {share}"

    def _line(self) -> str:
        if not self.returns:
            return "No episode could be scored."
        scores = f"mean return {self.mean_return:.1f} (standard deviation {np.std(self.returns):.1f})"
        count = f"{len(self.returns)} episode{'s' * (len(self.returns) > 1)}"
        if self.success_rate is None:
            return f"{count}: {scores}. The env gives no success signal."
        counts = ", ".join(f"{outcome} {count}" for outcome, count in Counter(self.outcomes).most_common())
        return f"{count}: {self.success_rate:.1%} success ({counts}), {scores}."


def evaluate(policy: Any, env: Any = None, **settings: Any) -> Evaluation:
    """Drive `episodes` whole episodes with a policy, a run or its folder, a guarded policy, or any expert.

    A run drives on its own env by default.
    Takes `episodes`, `seed`, `video`, and `train`'s settings for the env, the expert and outcomes.
    """
    if "expert" in settings:
        raise DaggerError("No expert helps in an evaluation. To score one, pass it in the policy's place.")
    if isinstance(policy, str | os.PathLike) and (Path(policy) / ABOUT).exists():
        policy = load(policy)
    elif isinstance(policy, str | os.PathLike) and Path(policy).suffix == ".safetensors":
        policy = Policy.load(policy)
    given = {name: value for name, value in (settings | {"env": env}).items() if value is not None}
    run = policy.run if isinstance(policy, Guarded) else policy
    trial = Trial.of(**(trials.on_own_env(run, given) if isinstance(run, Run) else given))
    if isinstance(policy, Guarded | Run | Policy):
        refuse_choosing(trial)
    if isinstance(policy, Guarded):
        return _both_ways(trial, policy)
    if isinstance(policy, Run | Policy):
        return Evaluation.of(trials.drive(trial, policy.policy if isinstance(policy, Run) else policy, None, Gate()))
    if isinstance(form := form_for(policy, trial), Lineup) and form.studies:
        raise DaggerError(f"A panel cannot be scored with {form.selector_name}, which learns only in training.")
    return Evaluation.of(trials.drive(trial, None, form, cloning()))


def _both_ways(trial: Trial, driver: Guarded) -> Evaluation:
    steps: Counter[str] = Counter()

    def count(tick: Tick) -> None:
        steps.update(all=tick.live.sum(), expert=tick.choice.expert_drove.sum())

    guarded = Evaluation.of(trials.drive(trial, driver.policy, driver.form, copy.copy(driver.alarm), count))
    unaided = Evaluation.of(trials.drive(trial.model_copy(update={"video": None}), driver.policy, None, Gate()))
    return replace(unaided, guarded=replace(guarded, expert_share=float(steps["expert"] / steps["all"])))
