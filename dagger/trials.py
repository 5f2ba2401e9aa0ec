"""Driving whole episodes outside training: with a policy, an expert, or both behind a gate."""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from dagger import defaults, seeds, spaces
from dagger.config import Trial
from dagger.envs.base import Envs
from dagger.envs.source import Source
from dagger.episodes import Episode, Episodes, Starts
from dagger.errors import DaggerError, Tolerance
from dagger.experts.expert import Expert
from dagger.experts.forms import Form
from dagger.experts.lineup import Lineup
from dagger.experts.panel import seated
from dagger.gates import Gate
from dagger.learners.policy import Blank, Policy
from dagger.process import one_blas_thread
from dagger.rollout import Rollout, Tick
from dagger.run import Run
from dagger.video import Video


def on_own_env(run: Run, given: dict[str, Any]) -> dict[str, Any]:
    """The settings, on top of how the run made its env and judged episodes, unless they name another env."""
    if not isinstance(env := given.get("env", run.settings["env"]), str) or env != run.settings["env"]:
        return given
    task = {name: run.settings[name] for name in ("env", "env_kwargs", "success", "failure", "max_episode_steps")}
    require_named(run, task.keys() - given.keys())
    kwargs = {} if "env_kwargs" in run.about["unnamed"] else task["env_kwargs"]
    return task | given | {"env_kwargs": kwargs | given.get("env_kwargs", {})}


def require_named(run: Run, names: set[str]) -> None:
    for name in names & set(run.about["unnamed"]):
        raise DaggerError(
            f"The run's {name} was given in Python, in a form that no name leads back to. Pass "
            f"--{name.replace('_', '-')}, or {name}= in Python."
        )


def drive(
    trial: Trial,
    policy: Policy | None,
    form: Form | Lineup | None,
    gate: Gate,
    watch: Callable[[Tick], None] = lambda tick: None,
    use: int = seeds.EVALUATION,
    steps: float = math.inf,
    widest: int = defaults.WIDEST,
    first_index: int = 0,
) -> list[Episode]:
    """The trial's episodes, or as many as fit into about `steps`. A native batch has `widest` rows at most."""
    tolerance = Tolerance(trial.max_errors)
    with one_blas_thread(), ExitStack() as stack:
        video = stack.enter_context(Video(trial.video)) if trial.video else None
        envs, count = _open(trial, form, tolerance, widest, first_index)
        stack.enter_context(closing(envs))
        if policy:
            require_fit(policy, envs)
        starts = Starts(seeds.first_seed(trial.seed, use), stop=count)
        episodes = Episodes.whole(envs, trial, starts)
        expert = seated(form, envs, trial, tolerance, checks=False) if form else Expert(envs)
        gate.seat(envs.size, envs.action_space, np.random.default_rng(0))

        def seen(tick: Tick) -> None:
            watch(tick)
            if video and tick.live[0] and tick.rows.number[0] == 0:
                video.add(envs)

        rollout = Rollout(episodes, policy or Blank(envs.action_space, envs.size), gate, expert)
        return episodes.confirmed(rollout.finish(steps, seen), warn=True)


def _open(
    trial: Trial, form: Form | Lineup | None, tolerance: Tolerance, widest: int, first_index: int
) -> tuple[Envs, int]:
    """The envs, and the number of episodes."""
    source = Source(trial.env, trial.env_kwargs, rendered=trial.video is not None)
    count = trial.episodes or (200 if source.is_batched else 20)

    def size(first: Any) -> int:
        usual = widest if first is None else defaults.separate_envs(first.observation_space, source, form)
        return min(count, trial.num_envs or usual)

    batched = not (trial.video or (form and form.needs_single_env))
    return source.open(size, tolerance, lambda row: first_index + row, batched), count


def require_fit(policy: Policy, envs: Envs) -> None:
    for kind in ("observation_space", "action_space"):
        learned, found = spaces.outline(getattr(policy, kind)), spaces.outline(getattr(envs, kind))
        if learned != found:
            raise DaggerError(
                f"The policy's {kind} is {learned}, but this env's is {found}. Name the env that it learned on."
            )
