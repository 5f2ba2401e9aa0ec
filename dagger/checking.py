"""Tries an env and an expert for a few seconds, and says what to fix."""

import copy
import time
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dagger import seeds, spaces
from dagger.config import Choosing, Task
from dagger.envs import snapshots
from dagger.envs.base import Envs
from dagger.envs.excursions import Excursions
from dagger.envs.outcomes import UNKNOWN, Judge
from dagger.envs.singles import Singles
from dagger.envs.source import Source
from dagger.episodes import Episode, Episodes, Limits, Starts, step_limit
from dagger.errors import DaggerError, Tolerance
from dagger.evaluation import Evaluation
from dagger.experts.expert import Expert
from dagger.experts.forms import Form
from dagger.experts.lineup import Lineup, form_for
from dagger.experts.sanity import refuse_echo
from dagger.experts.scripted import Scripted
from dagger.gates import Gate
from dagger.gates.beta import Beta
from dagger.rollout import Rollout, Tick
from dagger.spaces import Obs
from dagger.steps import Proposal

RANDOM_SECONDS, EXPERT_SECONDS = 1.5, 2.5
PATIENCE = 4  # times as long for an expert that has not finished one episode
EPISODES = 20
ECHO_STEPS = 100


@dataclass
class Report:
    findings: dict[str, Any] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)  # training would fail, or learn nothing
    advice: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return {"ok": not self.faults} | self.findings | {"faults": self.faults, "advice": self.advice}

    def __str__(self) -> str:
        lines = [f"{name.replace('_', ' '):23} {_shown(value)}" for name, value in self.findings.items()]
        lines += ["", *(f"Advice: {line}" for line in self.advice), *(f"Fix: {line}" for line in self.faults)]
        return "\n".join(lines if self.faults else [*lines, "Ready to train."])


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return f"\n{'':24}".join(f"{name.replace('_', ' ')}: {_shown(item)}" for name, item in value.items())
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "unknown" if value is None else ("yes" if value else "no") if isinstance(value, bool) else str(value)


class _Random:
    def __init__(self, envs: Envs) -> None:
        self._space, self._size = copy.deepcopy(envs.action_space), envs.size
        self._space.seed(0)

    def propose(self, obs: Obs) -> Proposal:
        return Proposal(np.array([self._space.sample() for _ in range(self._size)]), np.zeros(self._size))


class _Timed:
    """Adds up the time spent in one method of an object."""

    def __init__(self, owner: Any, method: str) -> None:
        self._call, self.seconds = getattr(owner, method), 0.0
        setattr(owner, method, self)

    def __call__(self, *arguments: Any) -> Any:
        start = time.perf_counter()
        result = self._call(*arguments)
        self.seconds += time.perf_counter() - start
        return result


def check(env: Any = None, expert: Any = None, **settings: Any) -> Report:
    """Takes `train`'s settings for the env, the expert and outcomes."""
    task = Task.of(env=env, expert=expert, **settings)
    source, form, report = Source(task.env, task.env_kwargs), form_for(task.teacher, Choosing(**dict(task))), Report()
    with closing(source.open(lambda first: 1, Tolerance(), lambda row: row, batched=False)) as envs:
        report.findings |= {"observations": str(envs.observation_space), "actions": str(envs.action_space)}
        _seeding(envs, report, may_copy=bool(source.known_package) or (task.num_envs or 1) > 1)
        report.findings["mirror"] = envs.mirror() is not None
        if isinstance(form, Lineup):
            _panel(envs, task, form, report)
        else:
            _expert(envs, task, form, report)
    return report


def _expert(envs: Envs, task: Task, form: Form, report: Report) -> None:
    try:
        _driving(envs, task, form, report)
    except DaggerError as error:
        report.faults.append(str(error))


def _panel(envs: Envs, task: Task, lineup: Lineup, report: Report) -> None:
    try:
        report.findings["looking_ahead"] = f"by {Excursions.of(envs).way}"
    except DaggerError as error:
        report.advice.append(str(error))
    for name, form in zip(lineup.names, lineup.forms, strict=True):
        _expert(envs, task, form, own := Report(faults=report.faults))
        report.findings[f"teacher {name}"] = own.findings.pop("expert", None)
        report.findings |= own.findings
        report.advice += [f"Of {name}: {line}" for line in own.advice]


def _seeding(envs: Envs, report: Report, may_copy: bool) -> None:
    def first(seed: int) -> str:
        envs.forget()
        envs.start(np.arange(envs.size), np.arange(envs.size) + seed)
        return spaces.digest(envs.obs)

    start, again, others = first(1), first(1), {first(seed * envs.size) for seed in (2, 3, 4)}
    report.findings["seeding"] = {"same_seed_same_start": start == again, "seeds_differ": others != {start}}
    if start != again:
        report.advice.append(
            "reset(seed=...) does not repeat an episode, so runs will not repeat. Call super().reset(seed=seed) "
            "and draw everything random from self.np_random."
        )
    if isinstance(envs, Singles):
        ways: list[snapshots.Way] = [*snapshots.DURABLE, *([snapshots.Copy] if may_copy else [])]
        faults = {way.name: snapshots.probe(envs, way) for way in ways}
    else:
        faults = {"vector env": snapshots.probe_batch(envs)}
    report.findings["snapshots"] = {name: f"no, {fault}" if fault else "faithful" for name, fault in faults.items()}
    if all(fault for name, fault in faults.items() if name != snapshots.Copy.name):
        report.advice.append(
            "Add get_state() and set_state(state), or episodes under way cannot outlast a validation or a resume."
        )


def _driving(envs: Envs, task: Task, form: Form, report: Report) -> None:
    expert, judge = Scripted(form, envs, Tolerance(), task.checks), Judge(envs, task.success, task.failure)

    def drive(gate: Gate, helper: Expert, seconds: float, wait: int = 1, steps: float = np.inf) -> list[Tick]:
        starts = Starts(seeds.first_seed(task.seed, seeds.EVALUATION), stop=EPISODES if steps == np.inf else np.inf)
        episodes = Episodes(envs, judge, starts, Limits(step_limit(envs.has_time_limit, task.max_episode_steps)))
        gate.seat(envs.size, envs.action_space, rng := np.random.default_rng(0))
        gate.start(1, rng)
        rollout, ticks, ended = Rollout(episodes, _Random(envs), gate, helper), list[Tick](), False
        start = time.perf_counter()
        while (
            not episodes.over and len(ticks) < steps and time.perf_counter() - start < seconds * (1 if ended else wait)
        ):
            ticks.append(rollout.step(envs.size)._replace(obs=None, next_obs=None))
            ended |= bool(ticks[-1].ended)
        return ticks

    drive(Beta(1.0), expert, np.inf, steps=5)  # first calls may compile, and are watched for moving the env
    ticks = drive(Beta(0.0), expert, RANDOM_SECONDS * PATIENCE, steps=ECHO_STEPS)
    later = np.concatenate([tick.live & (tick.rows.steps > 1) for tick in ticks])[envs.size :]
    executed, labels = (np.concatenate([getattr(tick, part).action for tick in ticks]) for part in ("choice", "answer"))
    if task.checks:
        refuse_echo(form.name, executed[: -envs.size][later], labels[envs.size :][later], executed[envs.size :][later])

    chance = _score(drive(Gate(), Expert(envs), RANDOM_SECONDS))
    stepping, asking = _Timed(envs, "step"), _Timed(expert, "answer")
    ticks = drive(Beta(1.0), expert, EXPERT_SECONDS, PATIENCE)
    steps, score = sum(int(tick.live.sum()) for tick in ticks), _score(ticks)
    report.findings["speed"] = {
        "env_steps_a_second": steps / stepping.seconds,
        "labels_a_second": steps / asking.seconds,
    }
    for name, result in {"expert": score, "random_driver": chance}.items():
        report.findings[name] = {key: result.as_dict()[key] for key in ("episodes", "success_rate", "mean_return")}
    report.advice += _on_scores(score, chance, steps)


def _score(ticks: list[Tick]) -> Evaluation:
    ended: list[Episode] = [episode for tick in ticks for episode in tick.ended.values()]
    return Evaluation.of(ended)


def _on_scores(score: Evaluation, chance: Evaluation, steps: int) -> list[str]:
    if score.mean_return is None:
        return [f"No episode of the expert ended within {steps:,} steps. If none ever does, set max_episode_steps."]
    advice = []
    if set(score.outcomes + chance.outcomes) == {UNKNOWN}:
        advice.append('There is no success rate. Put "is_success" in info, or pass success= or failure=.')
    safer = (score.success_rate or 0) > (chance.success_rate or 0)  # where steps cost, an early crash pays
    if chance.mean_return is not None and score.mean_return <= chance.mean_return and any(chance.returns) and not safer:
        advice.append("The expert scores no better than random actions. Check its signs, units and action order.")
    elif score.success_rate is not None and score.success_rate < 0.5:
        advice.append("The expert fails most episodes, and a learner seldom does better than its expert.")
    return advice
