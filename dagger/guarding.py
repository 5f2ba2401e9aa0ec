"""Setting up guarded driving: the signals that a run offers, and thresholds that give the expert its share."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from dagger import memory, seeds, spaces, trials
from dagger.config import Guarding, Trial
from dagger.errors import DaggerError, log, unknown
from dagger.experts.forms import Form
from dagger.gates import Gate, danger
from dagger.gates.alarm import SIGNALS, Alarm
from dagger.guarded import Guarded
from dagger.learners import probes
from dagger.rollout import Tick
from dagger.run import PERSON, Run, load
from dagger.spaces import Array

KNOWN = 8000  # labelled states that the autoencoder learns
FAILURES = 3  # the fewest that risk is learned from
EPISODES, STEPS, IMAGE_STEPS = 200, 20_000, 2000  # after which a drive begins no further episode
NARROW = 24  # rows of a native batch where steps cost queries or a CNN, since each row finishes its episode
ATTEMPTS, CLOSE = 3, 0.15  # guarded drives, until the expert's share is off by less than this part of it
BESIDE_RISK = 0.15  # how often each other signal fires, for each time that risk does: it foretells failures best

_NEEDS = {
    "classifier": "the method safe or lazy",
    "doubt": "several members, or dropout",
    "risk": f"{FAILURES} failures in an unaided drive: pass more episodes=, or success= or failure=",
}


def guard(run: Run | str | os.PathLike[str], expert: Any = None, env: Any = None, **settings: Any) -> Guarded:
    """A run's policy, which hands over to an expert where it should not be trusted. See `docs/guarded.md`.

    The env and the expert are the run's own by default.
    """
    if not isinstance(run, Run | str | os.PathLike):
        raise DaggerError(
            "guard needs a run or its folder, not a policy alone: novelty is learned from the run's data."
        )
    run = run if isinstance(run, Run) else load(run)
    given = {name: value for name, value in (settings | {"env": env, "expert": expert}).items() if value is not None}
    if run.risk_threshold and not given.keys() & {"signals", "thresholds", "expert_share"}:
        given |= {"signals": ["doubt"], "thresholds": {"doubt": run.risk_threshold}}
    wish = Guarding.of(**given)
    for name in {*wish.signals, *wish.thresholds} - SIGNALS.keys():
        raise unknown("signal", name, SIGNALS)
    task = {name: value for name, value in given.items() if name in Trial.model_fields}
    setup = _Setup(run, wish, task)
    found = {name: probe for name in wish.signals or SIGNALS if (probe := getattr(setup, name)()) is not None}
    for name in {*wish.signals, *wish.thresholds} - found.keys():
        raise DaggerError(f"There is no {name} to guard with. It needs {_NEEDS.get(name, 'to be among the signals')}.")
    alarm = Alarm(found, dict.fromkeys(found, np.inf) | wish.thresholds, wish.hold)
    guarded = Guarded(setup.policy, alarm, setup.form, run)
    if found.keys() - wish.thresholds.keys():
        guarded.queries = setup.calibrate(alarm)
    return guarded


class _Setup:
    """It has a method for each signal, which gives its probe, or `None` where the run cannot have that signal."""

    def __init__(self, run: Run, wish: Guarding, task: dict[str, Any]) -> None:
        self._run, self._wish, self._task, self._rng = run, wish, task, np.random.default_rng(wish.seed)
        self._round = run.best_round if wish.round is None else run.finished(wish.round)
        self.policy = run.policy_of(self._round)
        expert, kwargs = wish.expert, wish.expert_kwargs
        if expert is None and run.settings["expert"] == PERSON:
            raise DaggerError(
                "A person taught this run, so it has no expert to fall back on. Pass expert=, or --expert."
            )
        if expert is None and isinstance(run.settings["expert"], list):
            raise DaggerError(
                f"A panel taught this run, and a guard hands over to one expert. Pass expert=, or --expert: the "
                f"teachers were {', '.join(run.settings['expert'])}."
            )
        if expert is None:
            trials.require_named(run, {"expert", "expert_kwargs"} - task.keys())
            expert = run.settings["expert"]
            kwargs = kwargs if "expert_kwargs" in run.about["unnamed"] else run.settings["expert_kwargs"] | kwargs
        self.form = Form(expert, kwargs)

    def classifier(self) -> probes.Probe | None:
        learned = {} if self._run.settings["gate"] else self._run.learned_by_gate(self._round)
        return memory.restore(learned.get("classifier")) or None

    def doubt(self) -> probes.Probe | None:
        return {} if self._run.settings["members"] > 1 or self._run.settings["dropout"] else None

    def novelty(self) -> probes.Probe:
        dataset = self._run.dataset
        rows = self._rng.permutation(np.flatnonzero(dataset["labelled"] & (dataset["round"] <= self._round)))
        return probes.autoencoder(self.policy.propose_on(dataset, np.sort(rows[:KNOWN])).features, self._rng)

    def risk(self) -> probes.Probe | None:
        """Learned from the policy's own failures, which cost no query."""
        steps = self._drive(Gate(), lambda tick: {"evidence": danger.evidence(tick.proposal)}, seeds.TRAINING)
        if (danger.failed(steps["outcome"]) & (steps["left"] == 0)).sum() < FAILURES:
            return None
        return probes.classifier(steps["evidence"], danger.risks(steps["outcome"], steps["left"]), self._rng)

    def calibrate(self, alarm: Alarm) -> int:
        """An expert that steps in changes which states are met, so thresholds are tried out. Returns the queries."""

        def drive(costly: bool) -> dict[str, Array]:
            return self._drive(alarm, lambda tick: alarm.signals | {"asked": tick.asked}, seeds.VALIDATION, costly)

        drives = [drive(costly=False)]
        while True:
            alarm.thresholds = _thresholds(_joined(drives[1:] or drives), alarm, self._wish)
            if len(drives) > ATTEMPTS:
                break
            drives.append(drive(costly=True))
            if abs(drives[-1]["asked"].mean() / self._wish.expert_share - 1) < CLOSE:
                break
        if not 0.5 < (share := drives[-1]["asked"].mean()) / self._wish.expert_share < 1.5:
            log.warning("When the thresholds were last tried, the expert drove %.0f%% of the steps.", 100 * share)
        return sum(int(steps["asked"].sum()) for steps in drives)

    def _drive(
        self, gate: Gate, columns: Callable[[Tick], dict[str, Array]], use: int, costly: bool = False
    ) -> dict[str, Array]:
        """Those columns, episode after episode, with each `step`, the steps `left` and the episode's `outcome`."""
        ticks: list[dict[str, Array]] = []

        def watch(tick: Tick) -> None:
            seen = columns(tick) | {"episode": tick.rows.number, "step": tick.rows.steps}
            ticks.append({name: column[tick.live] for name, column in seen.items()})

        trial = Trial.of(**{"episodes": EPISODES} | trials.on_own_env(self._run, self._task))
        images = spaces.has_images(self.policy.observation_space)
        most = np.inf if self._wish.episodes else IMAGE_STEPS if images else STEPS
        rows = NARROW if images or costly else EPISODES
        ended = trials.drive(trial, self.policy, self.form, gate, watch, use, most, rows)
        ended.sort(key=lambda episode: episode.number)
        steps = _joined(ticks)
        order, lengths = np.argsort(steps["episode"], kind="stable"), [episode.steps for episode in ended]
        steps = {name: column[order] for name, column in steps.items()}
        outcomes = np.repeat([episode.outcome for episode in ended], lengths)
        return steps | {"outcome": outcomes, "left": np.repeat(lengths, lengths) - steps["step"]}


def _joined(tables: Iterable[dict[str, Array]]) -> dict[str, Array]:
    first, *_ = tables = list(tables)
    return {name: np.concatenate([table[name] for table in tables]) for name in first}


def _thresholds(steps: dict[str, Array], alarm: Alarm, wish: Guarding) -> dict[str, float]:
    """The lowest at which the expert would have had no more than its share of those steps."""
    index, falling = np.arange(len(steps["step"])), {name: np.sort(steps[name])[::-1] for name in alarm.thresholds}
    rates = {name: BESIDE_RISK if "risk" in falling and name != "risk" else 1 for name in falling}

    def passed_by(count: int) -> dict[str, float]:
        return {name: float(values[int(rates[name] * count)]) for name, values in falling.items()} | wish.thresholds

    def too_many(count: int) -> bool:
        fired = np.any([steps[name] > threshold for name, threshold in passed_by(count).items()], 0)
        since = index - np.maximum.accumulate(np.where(fired, index, -len(index)))
        return bool((since < np.minimum(alarm.hold, steps["step"])).mean() > wish.expert_share)

    return passed_by(bisect_left(range(1, len(index)), True, key=too_many))
