"""A policy, its alarm and a fallback expert as one driver."""

import os
from typing import Any

import gymnasium as gym
import numpy as np

from dagger import trials
from dagger.envs.source import Source
from dagger.errors import DaggerError, Tolerance
from dagger.experts.forms import Form
from dagger.experts.scripted import Scripted
from dagger.gates.alarm import SIGNALS, Alarm
from dagger.learners.policy import Policy
from dagger.run import Run
from dagger.spaces import Array, Obs

_PREFIX = "guard."


class Guarded:
    """`dagger.guard` makes one."""

    def __init__(self, policy: Policy, alarm: Alarm, form: Form, run: Run | None = None) -> None:
        self.policy, self.alarm, self.form, self.run = policy, alarm, form, run
        self.queries = 0  # that it took to set the thresholds
        self.steps = self.expert_steps = 0  # of `predict`
        self.expert_drove = np.zeros(0, bool)  # in each row of its last call
        self._seated: tuple[Any, Scripted] | None = None
        self._restart = True

    @property
    def thresholds(self) -> dict[str, float]:
        """By signal. They can be changed in place."""
        return self.alarm.thresholds

    @property
    def expert_share(self) -> float | None:
        return self.expert_steps / self.steps if self.steps else None

    def reset(self) -> None:
        """The next call of `predict` begins an episode in every row."""
        self._restart = True

    def predict(
        self,
        observation: Obs,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        *,
        env: Any = None,
        info: Any = None,
    ) -> tuple[Array, None]:
        """As a policy's. An expert that reads the live `env`, or the last `info`, needs them here."""
        obs, rows = self.policy.batched(observation)
        if rows == 0:
            return self.policy.predict(observation)
        expert = self._expert(env, rows or 1)
        if missing := expert.wants & {name for name, value in (("env", env), ("info", info)) if value is None}:
            given = ", ".join(f"{name}={name}" for name in sorted(missing))
            raise DaggerError(
                f"The expert {self.form.name} reads more than the observation: call predict(obs, {given})."
            )
        expert.envs.present(obs, {} if info is None else info, batch=rows is not None)
        everyone = np.ones(rows or 1, bool)
        if len(starting := np.flatnonzero(everyone & (self._restart | np.asarray(episode_start, bool)))):
            expert.reset(starting)
            self.alarm.reset(starting)
        self._restart = False

        proposal = self.policy.propose(obs)
        choice = self.alarm.drive(proposal, expert.answer(obs, self.alarm.ask(obs, proposal), everyone))
        self.expert_drove = choice.expert_drove
        self.steps, self.expert_steps = self.steps + len(everyone), self.expert_steps + int(choice.expert_drove.sum())
        return choice.action[0] if rows is None else choice.action, None

    def _expert(self, env: Any, rows: int) -> Scripted:
        if self._seated and self._seated[0] is env and self._seated[1].envs.size == rows:
            return self._seated[1]
        if env is not None and (size := getattr(env, "num_envs", 1)) != rows:
            raise DaggerError(f"predict got {rows} observations, but an env of {size}.")
        envs = Source(self._stand_in if env is None else env, {}).open(lambda _: rows, Tolerance(), int, batched=False)
        trials.require_fit(self.policy, envs)
        self._seated, self._restart = (env, Scripted(self.form, envs, Tolerance(), checks=False)), True
        self.alarm.seat(rows, envs.action_space, np.random.default_rng(0))
        return self._seated[1]

    def _stand_in(self) -> Any:
        """Only its spaces are ever read."""
        env: Any = gym.Env()
        env.observation_space, env.action_space = self.policy.observation_space, self.policy.action_space
        return env

    def save(self, path: str | os.PathLike[str]) -> None:
        """All but the expert, in one file, which `Policy.load` opens too."""
        own = {f"{name}.{key}": array for name, probe in self.alarm.probes.items() for key, array in probe.items()}
        own |= {name: np.array([value]) for name, value in (self.thresholds | {"hold": self.alarm.hold}).items()}
        self.policy.with_weights(self.policy.weights | {_PREFIX + name: a for name, a in own.items()}).save(path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        expert: Any,
        expert_kwargs: dict[str, Any] | None = None,
        learner: Any = None,
        device: str = "auto",
    ) -> "Guarded":
        policy = Policy.load(path, learner, device)
        if not (own := policy.part(_PREFIX)):
            raise DaggerError(f"{path} holds a policy with no guard. Make one with dagger.guard(run).")
        thresholds = {name: float(own[name][0]) for name in SIGNALS if name in own}
        probes = {name: policy.part(f"{_PREFIX}{name}.") for name in thresholds}
        return cls(policy, Alarm(probes, thresholds, int(own["hold"][0])), Form(expert, expert_kwargs or {}))

    def __repr__(self) -> str:
        return f"Guarded({self.policy!r} by {', '.join(self.thresholds)}, handing over to {self.form.name})"
