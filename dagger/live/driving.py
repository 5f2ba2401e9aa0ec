"""Setting up a sitting, and winding it up."""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from dagger import defaults, folder, seeds
from dagger.config import Config, Driving
from dagger.envs.base import Envs
from dagger.envs.singles import Singles
from dagger.envs.source import Source
from dagger.errors import DaggerError, Tolerance, log
from dagger.experts.forms import Form
from dagger.experts.scripted import Scripted
from dagger.learners.policy import Blank
from dagger.live.console import Console
from dagger.live.course import Course
from dagger.live.desk import Desk, Over
from dagger.live.pacer import Clock, Skipping
from dagger.live.person import Person
from dagger.live.sitting import Sitting
from dagger.live.tutor import Tutor
from dagger.loop import job_for, stops
from dagger.methods import gate_for
from dagger.naming import find
from dagger.process import interruptible, one_blas_thread, punctual
from dagger.progress import Progress
from dagger.rollout import Rollout
from dagger.run import ABOUT, Run
from dagger.worker import Job, training_episodes


def sit(wish: Driving, console_for: Callable[[Envs], Console], clock: Clock | None = None) -> Run:
    """Teach in real time. The console, which may set the envs' `hz`, has the driver's window and devices."""
    config = wish.training
    job = job_for(config, at_the_wheel=True)
    on_round = find(config.on_round, "function")
    with folder.claim(job) as path, interruptible(path), one_blas_thread(), ExitStack() as stack:
        tolerance = Tolerance(config.max_errors)
        envs = stack.enter_context(closing(job.source.open(lambda _: 1, tolerance, int, batched=False)))
        if not isinstance(envs, Singles) or envs.size > 1:
            raise DaggerError("One driver drives one env. Pass its id or factory, not a vector env.")
        console = stack.enter_context(closing(console_for(envs)))
        envs.hz = wish.hz or envs.hz
        rollout = _rollout(job, envs, console, tolerance)
        facts = defaults.facts(config, envs, rollout.gate, lends=False)
        plan = _plan(config, job.source, facts, envs.hz, path)
        run = folder.settle(path, job, facts, plan)
        progress = Progress(config.progress, live=False)

        def told() -> bool:
            progress.round(run.history[-1])
            asked_to = stops(on_round, Run(path, plan.learner, plan.device)) if on_round else False
            return asked_to or len(run.history) >= (config.rounds or math.inf)

        screens = (
            wish.hard_routes
            and job.source.is_batched
            and not (wish.routes or wish.method == "bc" or plan.eval_episodes == 0)
        )
        tutor = stack.enter_context(closing(Tutor(config, facts, plan, run, envs.mirrored, screens)))
        course = Course(wish, job.source, facts, plan, run, rollout, tutor, told)
        person = rollout.expert if isinstance(rollout.expert, Person) else None
        desk = Desk(wish, course, console, person, clock or (Clock() if console.shows else Skipping()), envs.hz)
        sitting = Sitting(wish, rollout, course, desk)
        progress.sit(run, wish.driver)
        rounds_before = len(run.history)
        with closing(course.scribe), punctual():
            try:
                sitting.play()
            except Over as over:
                remarks = [str(over), desk.pacer.evenness * console.shows]
            course.finish()
        desk.see_out()
        if console.shows and desk.pacer.shortfall:
            log.warning(desk.pacer.shortfall)
        run, labels = Run(path, plan.learner, plan.device), course.tally.labels - course.labels_before
        learned = any(entry["loss"] is not None for entry in run.history[rounds_before:])
        progress.stand(run, sitting.steps, labels, learned, course.seconds, remarks)
    return run


def _rollout(job: Job, envs: Envs, console: Console, tolerance: Tolerance) -> Rollout:
    config, gate = job.config, gate_for(job.config)
    form = job.form if isinstance(job.form, Form) else None
    expert = Scripted(form, envs, tolerance, checks=False, may_abstain=True) if form else Person(envs, console)
    gate.seat(1, envs.action_space, rng := np.random.default_rng([config.seed, seeds.GATE]))
    gate.meet(envs.hz, expert.judges)
    gate.start(0, rng)
    return Rollout(training_episodes(config, job.source, envs, gate), Blank(envs.action_space, 1), gate, expert)


def _plan(config: Config, source: Source, facts: defaults.Facts, hz: float, path: Path) -> defaults.Plan:
    """A driver's labels are few and dear, so rounds are small and fits thorough. Validation needs a second env."""
    labels, anticipate = max(round(defaults.ROUND_SECONDS[config.method] * hz), 5), round(defaults.HAND * hz)
    if (path / ABOUT).exists() and (stored := Run(path).settings)["method"] == config.method:  # whatever `hz` is now
        labels, anticipate = stored["labels_per_round"], stored["anticipate"]
    usual = 100 if source.is_batched else None if source.known_package else 0
    if config.eval_episodes and source.is_instance:
        raise DaggerError("Validation runs beside the driving, on an env of its own. Pass an id or a factory.")
    plan = defaults.plan(config, source, facts._replace(sparing=True, may_run_dry=True))
    return plan._replace(
        labels_per_round=config.labels_per_round or labels,
        anticipate=anticipate if config.anticipate is None else config.anticipate,
        eval_episodes=usual if config.eval_episodes is None else config.eval_episodes,
        keep_frames=plan.keep_frames or (config.keep_frames is None and config.method != "rewind"),
    )
