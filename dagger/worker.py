"""A worker runs the step loop with its own envs and expert, and writes its own part of the dataset."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dagger import checkpoint, defaults, seeds
from dagger.config import Config
from dagger.data.journal import Journal, Place
from dagger.data.parts import PartWriter
from dagger.data.recorder import Recorder
from dagger.envs.base import Envs
from dagger.envs.outcomes import Judge
from dagger.envs.source import Source
from dagger.envs.vectors import Masked
from dagger.episodes import Episode, Episodes, Limits, Starts
from dagger.errors import Tolerance
from dagger.experts.forms import Form
from dagger.experts.lineup import Lineup
from dagger.experts.panel import seated
from dagger.gates import Gate
from dagger.gates.beta import cloning
from dagger.learners.policy import Blank, Policy
from dagger.methods import METHODS, gate_for, settings_for
from dagger.rollout import Rollout
from dagger.spaces import Array, Obs
from dagger.validation import Validation, require_outcomes

Pulse = Callable[[int], None]
"""Called after every step, with the labels that it gave."""


class Job(NamedTuple):
    config: Config
    source: Source
    form: Form | Lineup | None  # `None` for a person


class Order(NamedTuple):
    """A worker's share of a round."""

    folder: Path
    round: int
    sitting: int
    arrangement: list[int]
    policy: Policy | None
    learned: dict[str, Any]  # the attributes that the gate's fits have set
    limits: Limits
    labels: int  # still to collect
    steps: int  # that it may take for them
    plan: defaults.Plan
    place: Place | None  # given with a sitting's first order


def training_episodes(config: Config, source: Source, envs: Envs, gate: Gate, worker: int = 0) -> Episodes:
    kind, starts = (
        METHODS[config.method].starts,
        Starts(seeds.first_seed(config.seed, seeds.TRAINING), worker, config.workers),
    )
    episodes = kind(envs, Judge(envs, config.success, config.failure), starts, Limits())
    if gate.needs_outcomes:
        require_outcomes(episodes, config)
    episodes.prepare(bool(source.known_package), **settings_for(kind.prepare, config))
    return episodes


class Worker:
    def __init__(self, job: Job, index: int, pulse: Pulse) -> None:
        assert job.form
        self.config, self._source, self._form = job.config, job.source, job.form
        self._index, self._pulse, self._stack = index, pulse, ExitStack()
        self._tolerance, self._round = Tolerance(self.config.max_errors), -1
        self._journal: Journal | None = None

    def open(self) -> defaults.Facts:
        config, source, self.gate = self.config, self._source, gate_for(self.config)

        def size(first: Any) -> int:
            if first is None:
                return config.num_envs or defaults.batched_envs(config, self.gate)
            return config.num_envs or defaults.separate_envs(first.observation_space, source, self._form)

        self.envs = envs = self._open(size, 0)
        how = {"checks": config.checks, "may_abstain": self.gate.lets_abstain}
        self.expert = seated(self._form, envs, config, self._tolerance, self._index, **how)
        self.episodes = training_episodes(config, source, envs, self.gate, self._index)
        lends = source.is_instance or (envs.size == 1 and not isinstance(envs, Masked))
        open_own = None if lends else lambda size: self._open(size, envs.size)
        self._validation = Validation(config, self._index, self.episodes, open_own)
        return defaults.facts(config, envs, self.gate, lends)._replace(seconds_to_choose=self.expert.seconds_to_choose)

    def _open(self, size: Callable[[Any], int], first_row: int) -> Envs:
        def index(row: int) -> int:
            self._pulse(0)
            return (first_row + row) * self.config.workers + self._index

        envs = self._source.open(size, self._tolerance, index, batched=not self._form.needs_single_env)
        envs.alive = lambda: self._pulse(0)
        return self._stack.enter_context(closing(envs))

    def collect(self, order: Order) -> None:
        envs, errors = self.envs, self._tolerance.count
        self.episodes.limits, self.episodes.demonstrating = order.limits, not order.policy
        gate = cloning() if self.gate.needs_policy and order.round == 0 else self.gate
        rollout = Rollout(self.episodes, order.policy or Blank(envs.action_space, envs.size), gate, self.expert)
        self._round, rng = order.round, np.random.default_rng([self.config.seed, seeds.GATE, order.round, self._index])

        def start_gate() -> None:
            gate.load(order.learned)
            gate.seat(envs.size, envs.action_space, rng)
            gate.meet(envs.hz, self.expert.judges)
            gate.consult(self.expert.advantage)
            gate.start(order.round, rng)
            if order.round == 1 and gate.needs_policy and self.episodes.rows.running.any():
                gate.reset(self.episodes.rows.running.nonzero()[0])  # these episodes are new to it

        self.expert.meet(rollout.learner)
        if order.place:
            checkpoint.resume(rollout, order.place, order.round, start_gate)
        else:
            start_gate()

        self.expert.notes(self.episodes.rows.running)  # what was retraced is counted already
        self.episodes.log, logged = [], 0  # entries of a step that is not over would come again on resuming

        def notes() -> dict[str, Any]:
            count, held = self._tolerance.count - errors, self.expert.held or self.expert.in_hand()
            return {"arrangement": order.arrangement, "errors": count, "held": held, "log": self.episodes.log[:logged]}

        kept = self.config.keep_info, order.plan.keep_frames
        recorder = Recorder(envs, order.round, self._form.name, *kept, notes=self.expert.notes)
        writer = PartWriter(order.folder, order.round, self._index, order.sitting)
        place = self._journal.place if self._journal else order.place
        assert place is not None
        labels, steps = order.labels, order.steps
        with Journal(recorder, writer, place, notes) as self._journal:
            if order.place:
                self._journal.commit(checkpoint.take(rollout, order.round))
            while labels > 0 and steps > 0:
                dropped = self.episodes.dropped
                tick, logged = rollout.step(labels), len(self.episodes.log)
                if self._journal.add(tick, labels):
                    self._journal.commit(checkpoint.take(rollout, order.round))
                labels -= (gained := int(np.count_nonzero(tick.choice.labelled)) - (self.episodes.dropped - dropped))
                steps -= int(np.count_nonzero(tick.live))
                self._pulse(gained)
            self._validation.prepare(order.plan, self.expert, gate.rate)
            self._journal.commit(checkpoint.take(rollout, order.round))

    def validate(self, policy: Policy, count: int, steps: float) -> tuple[list[Episode], int]:
        """The episodes, and the errors that it went on after."""
        errors = self._tolerance.count
        return self._validation.run(policy, self._round, count, steps), self._tolerance.count - errors

    def mirror(self, obs: Obs, action: Array) -> tuple[Obs, Array]:
        return self.envs.mirrored(obs, action)

    def rescue(self) -> None:
        if self._journal:
            self._journal.rescue()

    def close(self) -> None:
        self._stack.close()
