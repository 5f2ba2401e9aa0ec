"""Scoring a policy, unaided, or an expert."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dagger import defaults, seeds, spaces
from dagger.config import Trial
from dagger.envs.base import Envs
from dagger.envs.outcomes import CUT_OFF, SUCCESS, UNKNOWN, Judge
from dagger.envs.source import Source
from dagger.episodes import Episode, Episodes, Limits, Starts, step_limit
from dagger.errors import DaggerError, Tolerance
from dagger.experts.expert import Expert
from dagger.experts.forms import Form
from dagger.experts.scripted import Scripted
from dagger.gates import Gate
from dagger.gates.beta import Beta
from dagger.learners.policy import Blank, Policy
from dagger.process import one_blas_thread
from dagger.rollout import Rollout
from dagger.run import ABOUT, Run, load
from dagger.video import Video


@dataclass(frozen=True)
class Evaluation:
    """An entry for each episode, in the order of their seeds."""

    returns: list[float]
    steps: list[int]
    outcomes: list[str]
    seeds: list[int]

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> "Evaluation":
        """An episode in which the env crashed is never scored."""
        scored = sorted((e for e in episodes if e.outcome != CUT_OFF), key=lambda episode: episode.number)
        return cls(*([getattr(e, name) for e in scored] for name in ("total_reward", "steps", "outcome", "seed")))

    @property
    def mean_return(self) -> float | None:
        return float(np.mean(self.returns)) if self.returns else None

    @property
    def success_rate(self) -> float | None:
        """`None` where the env gave no signal."""
        return self.outcomes.count(SUCCESS) / len(self.outcomes) if set(self.outcomes) - {UNKNOWN} else None

    def as_dict(self) -> dict[str, Any]:
        return {
            "episodes": len(self.returns),
            "success_rate": self.success_rate,
            "mean_return": self.mean_return,
        } | vars(self)

    def __str__(self) -> str:
        if not self.returns:
            return "No episode could be scored."
        scores = f"mean return {self.mean_return:.1f} (standard deviation {np.std(self.returns):.1f})"
        count = f"{len(self.returns)} episode{'s' * (len(self.returns) > 1)}"
        if self.success_rate is None:
            return f"{count}: {scores}. The env gives no success signal."
        counts = ", ".join(f"{outcome} {count}" for outcome, count in Counter(self.outcomes).most_common())
        return f"{count}: {self.success_rate:.1%} success ({counts}), {scores}."


def evaluate(policy: Any, env: Any = None, **settings: Any) -> Evaluation:
    """Drive `episodes` whole episodes with a policy, a run or its folder, or any expert.

    A run drives on its own env by default.
    Takes `episodes`, `seed`, `video`, and `train`'s settings for the env, the expert and outcomes.
    """
    if "expert" in settings:
        raise DaggerError("No expert helps in an evaluation. To score one, pass it in the policy's place.")
    if isinstance(policy, str | os.PathLike) and (Path(policy) / ABOUT).exists():
        policy = load(policy)
    given = {name: value for name, value in (settings | {"env": env}).items() if value is not None}
    trial = Trial.of(**(_on_own_env(policy, given) if isinstance(policy, Run) else given))
    driver = policy.policy if isinstance(policy, Run) else policy
    driver = driver if isinstance(driver, Policy) else Form(driver, trial.expert_kwargs)
    tolerance = Tolerance(trial.max_errors)
    with one_blas_thread(), ExitStack() as stack:
        video = stack.enter_context(Video(trial.video)) if trial.video else None
        envs, count = _open(trial, driver, tolerance)
        stack.enter_context(closing(envs))
        starts = Starts(seeds.first_seed(trial.seed, seeds.EVALUATION), stop=count)
        limits = Limits(step_limit(envs.has_time_limit, trial.max_episode_steps))
        episodes = Episodes(envs, Judge(envs, trial.success, trial.failure), starts, limits)
        rollout = _rollout(driver, episodes, tolerance)
        ended: list[Episode] = []
        while not episodes.over:
            tick = rollout.step(envs.size)
            ended += tick.ended.values()
            if video and tick.live[0] and tick.rows.number[0] == 0:
                video.add(envs)
        return Evaluation.of(episodes.confirmed(ended, warn=True))


def _on_own_env(run: Run, given: dict[str, Any]) -> dict[str, Any]:
    """The settings, on top of how the run made its env and judged episodes, unless they name another env."""
    if not isinstance(env := given.get("env", run.settings["env"]), str) or env != run.settings["env"]:
        return given
    task = {name: run.settings[name] for name in ("env", "env_kwargs", "success", "failure", "max_episode_steps")}
    for name in task.keys() & run.about["unnamed"] - given.keys():
        raise DaggerError(
            f"The run's {name} was given in Python, in a form that no name leads back to. Pass "
            f"--{name.replace('_', '-')}, or {name}= in Python."
        )
    kwargs = {} if "env_kwargs" in run.about["unnamed"] else task["env_kwargs"]
    return task | given | {"env_kwargs": kwargs | given.get("env_kwargs", {})}


def _open(trial: Trial, driver: Policy | Form, tolerance: Tolerance) -> tuple[Envs, int]:
    """The envs, and the number of episodes."""
    source = Source(trial.env, trial.env_kwargs, rendered=trial.video is not None)
    form = driver if isinstance(driver, Form) else None
    count = trial.episodes or (200 if source.is_batched else 20)

    def size(first: Any) -> int:
        return min(
            count,
            trial.num_envs or (256 if first is None else defaults.separate_envs(first.observation_space, source, form)),
        )

    batched = not (trial.video or (form and form.needs_single_env))
    return source.open(size, tolerance, lambda row: row, batched), count


def _rollout(driver: Policy | Form, episodes: Episodes, tolerance: Tolerance) -> Rollout:
    """The step loop with one driver alone at the wheel."""
    envs = episodes.envs
    if isinstance(driver, Form):
        (gate := Beta(1.0)).start(0, np.random.default_rng(0))
        return Rollout(
            episodes, Blank(envs.action_space, envs.size), gate, Scripted(driver, envs, tolerance, checks=False)
        )
    for kind in ("observation_space", "action_space"):
        learned, found = spaces.outline(getattr(driver, kind)), spaces.outline(getattr(envs, kind))
        if learned != found:
            raise DaggerError(
                f"The policy's {kind} is {learned}, but this env's is {found}. Name the env that it learned on."
            )
    return Rollout(episodes, driver, Gate(), Expert(envs))
