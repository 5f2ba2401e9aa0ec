"""A worker runs the step loop with its own envs and expert, and writes its own part of the dataset."""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dagger import defaults, memory, seeds, spaces
from dagger.config import Config
from dagger.data.journal import Journal
from dagger.data.parts import PartWriter
from dagger.data.recorder import Recorder
from dagger.envs.base import Envs
from dagger.envs.outcomes import Judge
from dagger.envs.source import Source
from dagger.envs.vectors import Masked
from dagger.episodes import Episode, Episodes, Limits, Rows, Starts, step_limit
from dagger.errors import Tolerance, blame, log
from dagger.experts.expert import Expert, Scripted
from dagger.experts.forms import Form
from dagger.gates import Gate
from dagger.learners.policy import Blank, Policy
from dagger.methods import gate_for
from dagger.rollout import Rollout
from dagger.spaces import Array, Obs

Pulse = Callable[[int], None]
"""Called after every step, with the labels that it gave."""


class Job(NamedTuple):
    config: Config
    source: Source
    form: Form


class Order(NamedTuple):
    """A worker's share of a round."""

    folder: Path
    round: int
    sitting: int
    arrangement: list[int]
    policy: Policy | None
    limits: Limits
    labels: int  # still to collect
    steps: int  # that it may take for them
    plan: defaults.Plan
    place: dict[str, Any] | None  # where the data on disk ends; given with a sitting's first order


class Worker:
    def __init__(self, job: Job, index: int, pulse: Pulse) -> None:
        self.config, self._source, self._form = job
        self._index, self._pulse, self._stack = index, pulse, ExitStack()
        self._tolerance, self._round = Tolerance(self.config.max_errors), -1
        self._journal: Journal | None = None
        self._judged: Envs | None = None  # where validation runs

    def open(self) -> defaults.Facts:
        config, source = self.config, self._source

        def size(first: Any) -> int:
            if first is None:
                return config.num_envs or defaults.batched_envs(config)
            return config.num_envs or defaults.separate_envs(first.observation_space, source, self._form)

        self.envs = envs = self._open(size, 0)
        self.expert, self.gate = Scripted(self._form, envs, self._tolerance, config.checks), gate_for(config)
        starts = Starts(seeds.first_seed(config.seed, seeds.TRAINING), self._index, config.workers)
        self.episodes = Episodes(envs, Judge(envs, config.success, config.failure), starts, Limits())
        self._shares_envs = source.is_instance or (envs.size == 1 and not isinstance(envs, Masked))
        return defaults.Facts(
            envs.observation_space,
            envs.action_space,
            envs.size,
            batched=isinstance(envs, Masked),
            restarts_each_round=self._shares_envs and not envs.can_wait and config.eval_episodes != 0,
            has_time_limit=envs.has_time_limit,
            has_mirror=config.mirror and envs.mirror() is not None,
        )

    def _open(self, size: Callable[[Any], int], first_row: int) -> Envs:
        def index(row: int) -> int:
            self._pulse(0)
            return (first_row + row) * self.config.workers + self._index

        envs = self._source.open(size, self._tolerance, index, batched=not self._form.needs_single_env)
        envs.alive = lambda: self._pulse(0)
        return self._stack.enter_context(closing(envs))

    def collect(self, order: Order) -> None:
        envs, errors = self.envs, self._tolerance.count
        self.episodes.limits = order.limits
        rollout = Rollout(self.episodes, order.policy or Blank(envs.action_space, envs.size), self.gate, self.expert)
        if order.place:
            self._resume(order.place, rollout, order.round)
        self._enter(order.round)

        def notes() -> dict[str, Any]:
            count, held = self._tolerance.count - errors, self.expert.held or self.expert.in_hand()
            return {"arrangement": order.arrangement, "errors": count, "held": held}

        recorder = Recorder(envs, order.round, self._form.name, self.config.keep_info)
        writer = PartWriter(order.folder, order.round, self._index, order.sitting)
        place = self._journal.place if self._journal else order.place
        assert place is not None
        labels, steps = order.labels, order.steps
        with Journal(recorder, writer, place, notes) as self._journal:
            if order.place:
                self._journal.commit(self._checkpoint())
            while labels > 0 and steps > 0:
                tick = rollout.step(room := min(labels, envs.size))
                if self._journal.add(tick, room):
                    self._journal.commit(self._checkpoint())
                labels -= (gained := int(np.count_nonzero(tick.choice.labelled)))
                steps -= int(np.count_nonzero(tick.live))
                self._pulse(gained)
            self._make_room(order.plan)
            self._journal.commit(self._checkpoint())

    def _make_room(self, plan: defaults.Plan) -> None:
        """Decide what becomes of episodes under way, where validation needs their envs."""
        envs, rows = self.envs, self.episodes.rows
        self._validates = plan.eval_episodes != 0
        if not (self._shares_envs and self._validates):
            return
        long = (rows.steps * rows.running).max() >= plan.labels_per_round // (self.config.workers * envs.size)
        if long and plan.eval_episodes is None:
            self._validates = False  # or the learner might never see how episodes end
        elif not envs.can_wait or self.expert.remembers:
            self.episodes.abandon()
        self._long = bool(long) and self._round == 0

    def _enter(self, round: int) -> None:
        if round != self._round:
            self._round = round
            self.gate.start(round, np.random.default_rng([self.config.seed, seeds.GATE, round, self._index]))

    def _checkpoint(self) -> dict[str, Any]:
        return {
            "round": self._round,
            "next_episode": self.episodes.starts.next,
            "rows": memory.capture(tuple(self.episodes.rows)),
            "envs": self.envs.save(),
            "expert": self.expert.save(),
            "gate": memory.attributes(self.gate),
        }

    def _restore(self, checkpoint: dict[str, Any]) -> bool:
        """Returns whether every episode is back. Any other stays cut off, and its row starts a new one."""
        rows = Rows(*memory.restore(checkpoint["rows"]))
        back = rows.running & self.envs.load(checkpoint["envs"], np.ones(self.envs.size, bool))
        back &= self.expert.load(checkpoint["expert"], back)
        self.episodes.rows = rows._replace(running=back)
        self.episodes.starts = self.episodes.starts._replace(next=checkpoint["next_episode"])
        if not back.any() and rows.running.any():
            self.episodes.abandon()
        return bool((back == rows.running).all())

    def _resume(self, place: dict[str, Any], rollout: Rollout, round: int) -> None:
        whole = True
        if checkpoint := place["checkpoint"]:
            whole = self._restore(checkpoint)
            self._enter(checkpoint["round"])
            memory.restore_attributes(self.gate, checkpoint["gate"])
        self._enter(round)
        for room in place["behind"] if whole else []:
            rollout.step(room)
            self._pulse(0)
        if place["behind"] and not (whole and spaces.digest(self.envs.obs) == place["digest"]):
            self.episodes.abandon()
        if not checkpoint or not self.episodes.rows.running.any():  # numbers on disk are never used again
            starts = self.episodes.starts
            behind = max(place["newest_episode"] + 1 - starts.next, 0)
            self.episodes.starts = starts._replace(next=starts.next - (-behind // starts.stride) * starts.stride)
        self.expert.held = place.pop("held")

    def validate(self, policy: Policy, count: int, steps: float) -> tuple[list[Episode], int]:
        """This worker's share of up to `count` episodes in about `steps`, and the errors that it went on after."""
        config, errors = self.config, self._tolerance.count
        if not (self._validates and (share := len(range(self._index, count, config.workers)))):
            return [], 0

        def size(first: Any) -> int:
            return min(share, 256 if first is None else self.envs.size if steps == math.inf else 1)

        envs = self._judged = self._judged or (self.envs if self._shares_envs else self._open(size, self.envs.size))
        starts = Starts(seeds.first_seed(config.seed, seeds.VALIDATION), self._index, config.workers, count)
        limits = Limits(step_limit(envs.has_time_limit, config.max_episode_steps))
        under_way = envs.save() if self._shares_envs else None
        episodes = Episodes(envs, Judge(envs, config.success, config.failure), starts, limits)
        rollout, ended = Rollout(episodes, policy, Gate(), Expert(envs)), list[Episode]()
        while not episodes.over:
            if newly := rollout.step(envs.size).ended:
                ended += newly.values()
                if sum(episode.steps for episode in ended) * (1 + 1 / len(ended)) > steps / config.workers:
                    episodes.starts = episodes.starts._replace(stop=0)  # another would not fit
            self._pulse(0)
        if self._round == 0:
            episodes.judge.unseen()
        if self._shares_envs:
            self._return_to(under_way)
        return ended, self._tolerance.count - errors

    def _return_to(self, saved: Any) -> None:
        self.envs.forget()
        rows = self.episodes.rows
        self.episodes.rows = rows._replace(running=rows.running & self.envs.load(saved, np.ones(self.envs.size, bool)))
        if self._long and not self.episodes.rows.running.any():
            log.warning(
                "Validation cuts off episodes that are longer than a round, so their ends are never learned. "
                "Leave eval_episodes unset, or raise labels_per_round."
            )

    def mirror(self, obs: Obs, action: Array) -> tuple[Obs, Array]:
        mirror = self.envs.mirror()
        assert mirror is not None
        try:
            return mirror(obs, action)
        except Exception as error:
            blame(error, "the env's mirror(); mirror=False leaves it out")
            raise

    def rescue(self) -> None:
        if self._journal:
            self._journal.rescue()

    def close(self) -> None:
        self._stack.close()
