"""The round loop: collect, aggregate, fit, evaluate, checkpoint."""

import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from dagger import auditions, defaults, earlier, folder, orders
from dagger.config import Config
from dagger.crew import Crew, crew_for
from dagger.data.parts import INFO
from dagger.envs.source import Source
from dagger.errors import log
from dagger.evaluation import Evaluation
from dagger.experts.forms import Form
from dagger.experts.lineup import Lineup, form_for
from dagger.experts.sanity import judge_labels
from dagger.learners.policy import VECTORS_ONLY
from dagger.methods import METHODS, gate_for
from dagger.naming import find
from dagger.process import interruptible, one_blas_thread
from dagger.progress import Progress
from dagger.run import DATA, TEACHERS, Run
from dagger.spaces import Array, Obs
from dagger.teaching import Teaching
from dagger.worker import Job, Order


def train(env: Any = None, expert: Any = None, **settings: Any) -> Run:
    """Teach a policy on `env` from `expert`. Calling again with the same `out` resumes.

    `dagger train --help` and `docs/settings.md` list the settings.
    """
    config = Config.of(env=env, expert=expert, **settings)
    job = job_for(config)
    on_round = find(config.on_round, "function")
    with (
        folder.claim(job) as path,
        interruptible(path),
        one_blas_thread(),
        Progress(config.progress) as progress,
        ExitStack() as opened,
    ):
        rounds = _set_up(job, path, progress, opened)
        run, plan = rounds.run, rounds.plan
        progress.start(run, plan)
        while len(run.history) < plan.rounds and (config.rounds or not _has_nothing_to_correct(run)):
            rounds.play(len(run.history))
            progress.round(run.history[-1])
            if stops(on_round, run):
                break
        if isinstance(job.form, Lineup):
            _draw(run)
        progress.finish(run)
    return run


def _draw(run: Run) -> None:
    from dagger import pictures  # matplotlib takes half a second to import

    pictures.teachers(run).savefig(run.path / TEACHERS)


def _set_up(job: Job, path: Path, progress: Progress, opened: ExitStack) -> "Rounds":
    def hire(job: Job) -> tuple[Crew, defaults.Facts]:
        crew = opened.enter_context(closing(crew_for(job, progress.pulse)))
        return crew, crew.call("open", [()] * job.config.workers)[0]

    crew, facts = hire(job)
    plan = defaults.plan(job.config, job.source, facts)
    if defaults.replace_looking_ahead(job.config, path, facts, plan):
        job = job_for(job.config.model_copy(update={"selector": "value"}))
    run = folder.settle(path, job, facts, plan)
    if isinstance(job.form, Lineup) and job.form.studies and len(run.history) < plan.rounds:
        opened.close()  # an outside simulator may allow only one client
        auditions.hold(job.form, job.config, run, facts, plan, progress, train)
        crew, _ = hire(job)
    return Rounds(job, facts, plan, run, crew, progress)


def _has_nothing_to_correct(run: Run) -> bool:
    """The last round found no label, and left the policy as it was."""
    return bool(run.history) and run.history[-1]["loss"] is None


def stops(on_round: Any, run: Run) -> bool:
    return bool(on_round and (wish := on_round(run)) is not None and not wish)


def job_for(config: Config, at_the_wheel: bool = False) -> Job:
    """Everything that can be refused before a folder is made."""
    gate_for(config)
    earlier.runs(config)
    if config.learner not in (None, VECTORS_ONLY):
        find(config.learner, "learner")
    if config.device not in ("auto", "cpu"):
        from dagger.learners.network import pick_device

        pick_device(config.device)
    source = Source(config.env, config.env_kwargs, rendered=at_the_wheel)
    if at_the_wheel:
        return Job(config, source, None if config.expert is None else Form(config.expert, config.expert_kwargs))
    return Job(config, source, form_for(config.teacher, config, METHODS[config.method].panel))


class Rounds:
    def __init__(
        self, job: Job, facts: defaults.Facts, plan: defaults.Plan, run: Run, crew: Crew, progress: Progress
    ) -> None:
        self.config, self.facts, self.plan, self.run, self.crew = job.config, facts, plan, run, crew
        self._source, self._teacher, self._progress = job.source, job.form.name if job.form else "", progress
        self._teaching = Teaching(job.config, plan, run, facts.num_envs, self._mirror if facts.has_mirror else None)
        self._sitting = run.dataset.next_sitting
        self._arrangement = [self.config.workers, facts.num_envs, run.about["edition"]]
        self._places: list[Any] = orders.places(run.dataset, self._arrangement)

    def play(self, round: int) -> None:
        began, teaching = time.perf_counter(), self._teaching
        self._collect(round)
        self._progress.stage(f"round {round}: fitting")
        entry = teaching.conclude(round, time.perf_counter() - began, self._validate)
        self.run.add_round(entry, teaching.policy, teaching.learned)

    def _collect(self, round: int) -> None:
        config, dataset = self.config, self.run.dataset
        shares = orders.shares(dataset, round, self.plan.labels_per_round, config.workers, self.facts.steps_per_label)
        self._progress.stage(f"round {round}: collecting", sum(labels for labels, _ in shares))
        limits = defaults.training_limits(config, self._source, self.facts, dataset, round)
        taught = self._teaching.policy if round or config.policy else None, self._teaching.learned
        common = self.run.path / DATA, round, self._sitting, self._arrangement, *taught, limits
        places, self._places = self._places, [None] * config.workers
        self.crew.call(
            "collect", [(Order(*common, *share, self.plan, at),) for share, at in zip(shares, places, strict=True)]
        )
        self.run.dataset = dataset = dataset.refreshed()
        labels = dataset.of_round(round, "labelled")
        if labels.sum() < self.plan.labels_per_round and not self.facts.may_run_dry:
            log.warning(
                "Round %d ended early, with %s of its %s labels, after %s steps: the gate has stopped asking, or the "
                "expert answering. More rounds will teach little, unless a threshold that you set is lowered.",
                round, *(f"{count:,}" for count in (labels.sum(), self.plan.labels_per_round, len(labels))),
            )  # fmt: skip
        if config.checks:
            judge_labels(self._teacher, dataset, round)
        for key in config.keep_info if round == 0 else []:
            if set(dataset.of_round(0, INFO + key)) == {"null"}:
                log.warning("keep_info names %r, which no info of the first round had.", key)

    def _mirror(self, obs: Obs, action: Array) -> tuple[Obs, Array]:
        [(obs, action)] = self.crew.call("mirror", [(obs, action)])
        return obs, action

    def _validate(self) -> tuple[Evaluation, int]:
        self._progress.stage(f"round {len(self.run.history)}: validating")
        budget = defaults.validation_budget(self.plan, self.facts)
        parts = self.crew.call("validate", [(self._teaching.policy, *budget)] * self.config.workers)
        return Evaluation.of([episode for ended, _ in parts for episode in ended]), sum(errors for _, errors in parts)
