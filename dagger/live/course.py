"""A sitting's record and its rounds: what is written, when a round closes, and which policy drives."""

import math
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from dagger import defaults, earlier
from dagger.config import Driving
from dagger.data import erasures
from dagger.data.recorder import Recorder
from dagger.envs.source import Source
from dagger.episodes import Limits
from dagger.learners.policy import Blank
from dagger.live.routes import Routes
from dagger.live.scribe import Scribe
from dagger.live.tally import Tally
from dagger.live.tutor import Taught, Tutor
from dagger.rollout import Rollout, Tick
from dagger.run import DATA, Run


class Course:
    """It goes on from wherever the run's last sitting stopped."""

    def __init__(
        self,
        wish: Driving,
        source: Source,
        facts: defaults.Facts,
        plan: defaults.Plan,
        run: Run,
        rollout: Rollout,
        tutor: Tutor,
        told: Callable[[], bool],
    ) -> None:
        """`told` is called after each round that the history gains, and says whether that is enough."""
        self.quota, self.enough = plan.labels_per_round, bool(wish.rounds and len(run.history) >= wish.rounds)
        self._limits: Callable[[], Limits] = lambda: defaults.training_limits(
            wish.training, source, facts, run.dataset.refreshed(last=0), min(len(run.history), 1)
        )
        self.limits = self._limits()
        self.run, self._wish, self._plan, self._rollout, self._tutor, self._told = run, wish, plan, rollout, tutor, told
        dataset, episodes, done = run.dataset, rollout.episodes, len(run.history)
        round = max([done, *(part.round for part in dataset.parts)])
        for unfitted in range(done, round):
            tutor.conclude(unfitted)

        self._dropped = 0
        self.about: dict[int, dict[str, Any]] = {}  # the episodes' own columns
        self.scribe = Scribe(run.path / DATA, dataset.next_sitting, round, self._recorder)
        episodes.log = self.scribe.page.log
        self.tally = Tally(dataset, episodes.envs.hz, self.note)
        self.labels_before = self.tally.labels
        self._seconds_before = sum(part.driver_seconds for part in dataset.parts)
        self._closed_at = self.tally.labels - int(dataset.of_round(round, "labelled").sum()), 0
        self._open = bool(len(dataset.of_round(round, "step"))) or erasures.any_in(dataset.log_of(round))

        self.routes = Routes(wish.routes, episodes.starts.first_seed, dataset)
        used = [entry["episode"] for entry in dataset.log]  # an episode may be logged before its first step is saved
        used += dataset.episode_column("episode").tolist() if len(dataset) else []
        episodes.starts = episodes.starts._replace(next=max(used, default=-1) + 1)

        start = earlier.start(wish, plan.learner)
        self._inherited = start.history[start.best_round] | {"risk_threshold": start.risk_threshold} if start else {}
        self.version = "none"  # of the policy at the wheel
        self.ready: Taught | None = None  # a newer one
        if done:
            self.ready = Taught(run.policy_of(-1), f"round {done - 1}", [])
        elif start:
            self.ready = Taught(start.policy, f"{start.path.name}, round {start.best_round}", [])
        self._taught: Taught | None = None
        self.demonstration = 0 if start or wish.method == "bc" else math.ceil(wish.demonstration * episodes.envs.hz)
        self.swap()
        self.note("sitting", episode=episodes.starts.next, **wish.model_dump(include=Driving.own(), mode="json"))

    def _recorder(self, round: int) -> Recorder:
        wish, envs = self._wish, self._rollout.episodes.envs
        return Recorder(envs, round, wish.driver, wish.keep_info, self._plan.keep_frames, self.about)

    @property
    def seconds(self) -> float:
        """Of the driver's time, in all sittings."""
        return self._seconds_before + self.scribe.page.seconds

    @property
    def risk_threshold(self) -> float | None:
        return self.run.risk_threshold or self._inherited.get("risk_threshold")

    @property
    def success(self) -> float | None:
        """Of the newest policy, in validation."""
        return (self.run.history[-1] if self.run.history else self._inherited).get("success_rate")

    @property
    def fresh_labels(self) -> int:
        return self.tally.labels - self._closed_at[0]

    @property
    def fitting(self) -> bool:
        return self._tutor.fitting

    @property
    def idle(self) -> bool:
        return not self._tutor.busy

    @property
    def episode(self) -> int:
        return int(self._rollout.episodes.rows.number[0])

    def note(self, event: str, **details: Any) -> None:
        """In the log of the present episode, at its present step, unless the details name others."""
        here = {"episode": self.episode, "step": int(self._rollout.episodes.rows.steps[0])}
        self._rollout.episodes.note(
            event=event, **here | details, at=datetime.now(UTC).isoformat(timespec="milliseconds")
        )

    def describe(self, device: str, speed: float) -> None:
        """An episode keeps the device that was last used in it, and its lowest speed."""
        slowest = min(self.about.get(self.episode, {}).get("speed", speed), speed)
        self.about[self.episode] = {"device": device, "policy": self.version, "speed": slowest}

    def add(self, tick: Tick, seconds: float | None = None) -> None:
        """A step with no `seconds` was unattended."""
        self.scribe.add(tick, seconds)
        self.scribe.page.errors += len(tick.result.crashed)
        self._open = True
        if seconds is not None:
            self.tally.add(tick)
            self.heed_drops()

    def heed_drops(self) -> None:
        if self._dropped < (dropped := self._rollout.episodes.dropped):
            self.tally.drop(self.episode)
            self._dropped = dropped

    def check(self) -> None:
        """Take in what the background has finished."""
        if taught := self._tutor.collect():
            self.ready = taught
            self.enough |= self._told()

    def swap(self) -> bool:
        """Put the newest policy at the wheel, or none while the demonstration is short. Returns whether it is new."""
        rollout, envs, new = self._rollout, self._rollout.episodes.envs, self.ready
        if new:
            self._taught, self.ready, self.routes.hard = new, None, new.hard_routes
            self.limits = self._limits() if len(self.run.history) == 1 else self.limits
            new.policy.propose(envs.obs)  # its first call is slow
        taught = self._taught if self.tally.labels >= self.demonstration else None
        rollout.learner, self.version = taught[:2] if taught else (Blank(envs.action_space, 1), "none")
        rollout.episodes.demonstrating = not taught
        return bool(new and taught)

    def close_round(self, labels: int) -> bool:
        """If it has so many labels, or has taken some back from a policy, and no fit is running."""
        due = self.fresh_labels >= labels or self.fresh_labels < 0
        return due and not self.fitting and self.finish()

    def finish(self) -> bool:
        """Close the round, if anything has happened in it and there is something to make a policy of."""
        happened = self._open or self.tally.changes > self._closed_at[1]
        if self.enough or not (happened and (self.tally.labels or self._wish.policy)):
            return False
        page = self.scribe.turn()
        self._rollout.episodes.log = self.scribe.page.log
        self._seconds_before += page.seconds
        self._closed_at, self._open = (self.tally.labels, self.tally.changes), False
        self._tutor.conclude(self.scribe.round - 1, page.saved)
        return True
