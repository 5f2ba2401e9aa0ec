"""Concludes a sitting's rounds in another process, while the driving goes on."""

import math
import os
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

from dagger import defaults, seeds, trials
from dagger.config import Config, Task, Trial
from dagger.crew import Line, Processes
from dagger.data.dataset import Dataset
from dagger.envs.outcomes import MISSED
from dagger.episodes import Episode
from dagger.evaluation import Evaluation
from dagger.gates import Gate
from dagger.learners.policy import Policy
from dagger.learners.rows import Mirror
from dagger.run import DATA, Run
from dagger.teaching import Teaching

SCREENED = 200  # training routes that each new policy is tried on, to find hard ones


class Taught(NamedTuple):
    policy: Policy
    version: str
    hard_routes: list[int]


class Tutor:
    def __init__(
        self, config: Config, facts: defaults.Facts, plan: defaults.Plan, run: Run, mirror: Mirror, screens: bool
    ) -> None:
        """One that `screens` looks for hard routes."""
        # What the other process has no use for may be impossible to send, as a live env is.
        unused = ["expert", "on_round", *(["env", "success", "failure"] if plan.eval_episodes == 0 else [])]
        config = config.model_copy(
            update=dict.fromkeys(unused) | {"expert_kwargs": {}} | ({"env_kwargs": {}} if "env" in unused else {})
        )
        self._crew = Processes(partial(_Study, config, facts, plan, run.path), 1, lambda _: None, math.inf, mirror)
        self._screens = screens
        self._run, self._thread, self._closed = run, ThreadPoolExecutor(1), Event()
        self._opening = self._thread.submit(self._crew.call, "open", [()])
        self._jobs: list[Future[Taught | None]] = []

    @property
    def fitting(self) -> bool:
        return bool(self._jobs)

    @property
    def busy(self) -> bool:
        return self.fitting or not self._opening.done()

    def conclude(self, round: int, saved: Event | None = None) -> None:
        """Once the round is `saved`."""

        def job() -> Taught | None:
            while saved and not saved.wait(0.05):
                if self._closed.is_set():
                    return None
            [(entry, policy, learned)] = self._crew.call("conclude", [(round,)])
            self._run.add_round(entry, policy, learned)
            return Taught(policy, f"round {round}", self._crew.call("screen", [()])[0] if self._screens else [])

        self._jobs.append(self._thread.submit(job))

    def collect(self) -> Taught | None:
        """A round that has been concluded since. An error of the fit is raised here."""
        if self._opening.done():
            self._opening.result()
        return self._jobs.pop(0).result() if self._jobs and self._jobs[0].done() else None

    def close(self) -> None:
        self._closed.set()
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._crew.close()
        self._thread.shutdown()


class _Study:
    """The other process's side."""

    def __init__(
        self, config: Config, facts: defaults.Facts, plan: defaults.Plan, path: Path, index: int, line: Line
    ) -> None:
        getattr(os, "nice", int)(19)  # the window comes first, on systems that can be told so
        self._config, self._plan, self._budget = config, plan, defaults.validation_budget(plan, facts)
        self._run = run = Run(path, plan.learner, plan.device)
        run.dataset = Dataset(path / DATA, run.observation_space, last=len(run.history) - 1)
        self._teaching = Teaching(config, plan, run, 1, line.ask if facts.has_mirror else None)

    def open(self) -> None:
        import dagger.learners.fit  # noqa: F401 (torch takes a second to import)

    def conclude(self, round: int) -> tuple[dict[str, Any], Policy, dict[str, Any]]:
        run = self._run
        run.dataset = run.dataset.refreshed(last=round)
        own = sum(part.driver_seconds for part in run.dataset.parts if part.round == round)
        entry = self._teaching.conclude(round, own, self._validate)
        entry["driver_seconds"] = sum(part.driver_seconds for part in run.dataset.parts)
        run.history.append(entry)
        return entry, self._teaching.policy, self._teaching.learned

    def screen(self) -> list[int]:
        ended = self._drive(SCREENED, math.inf, seeds.TRAINING, self._config.seed * 2**20 + len(self._run.history))
        return [episode.seed for episode in sorted(ended) if episode.outcome in MISSED]

    def _validate(self) -> tuple[Evaluation, int]:
        count, steps = self._budget
        return Evaluation.of(self._drive(count, steps, seeds.VALIDATION, self._config.seed) if count else []), 0

    def _drive(self, count: int, steps: float, use: int, seed: int) -> list[Episode]:
        task = {name: getattr(self._config, name) for name in Task.model_fields}
        trial = Trial.of(**task | {"episodes": count, "seed": seed, "num_envs": None if steps == math.inf else 1})
        return trials.drive(trial, self._teaching.policy, None, Gate(), use=use, steps=steps, first_index=1)

    def rescue(self) -> None:
        pass

    def close(self) -> None:
        pass
