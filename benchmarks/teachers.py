"""Learning from a panel, beside its teachers and the controls. Real circuits are read from $DAGGER_DATA/tracks.

python benchmarks/teachers.py [oil | controls | excellent | racetrack ...] [--seeds 0 1 2 3 4]
"""

import argparse
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from main_job import CIRCUITS, command

import dagger
from dagger.config import BUILT_IN_PANEL
from dagger.defaults import BATCHED_PANEL
from dagger.naming import find
from dagger_envs.car import TICK
from dagger_experts.teachers import BRISK
from experts import start

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import highway

SECONDS = 40
AS_OIL = BATCHED_PANEL | {"steps": 3000, "num_envs": 128, "progress": False}  # the same learner, for the controls
Driver = Callable[[Any, np.ndarray], np.ndarray]


def routes(driver: Driver, track: Any, count: int) -> tuple[float, float]:
    """The share that it finishes, and its mean metres in equal time. A car that has crashed stays where it is."""
    env, driving, tick = start(count, track), np.ones(count, bool), 0
    obs, _ = env.reset(seed=0)
    while driving.any():
        obs, _, terminated, truncated, info = env.step(driver(env, obs), mask=driving)
        driving, tick = driving & ~(terminated | truncated), tick + 1
        if tick <= round(SECONDS / TICK):
            metres = info["distance"].mean()
    return info["is_success"].mean(), metres


def scores(driver: Driver) -> np.ndarray:
    """Success and metres on test roads, and then on real circuits."""
    return np.array([*routes(driver, "test", 200), *np.mean([routes(driver, path, 50) for path in CIRCUITS], 0)])


def teacher(name: str, **style: float) -> np.ndarray:
    expert = find(name, "expert")(**style)
    return scores(lambda env, obs: expert(env, np.arange(len(obs))))


def learner(run: dagger.Run) -> np.ndarray:
    return scores(lambda env, obs: run.policy.predict(obs)[0])


def report(name: str, found: Any, *more: str) -> None:
    """The mean, and the range of several seeds."""
    cells = [
        format(np.mean(values), form) + f" ({min(values):{form}} to {max(values):{form}})" * (len(values) > 1)
        for values, form in zip(np.atleast_2d(found).T, (".1%", ".0f") * 2, strict=True)
    ]
    print("|", " | ".join([name, *cells, *more]), "|", flush=True)


def controls(folder: Path, seeds: list[int]) -> None:
    found = {name: teacher(name) for name in BUILT_IN_PANEL}
    for name, own in found.items():
        report(f"`{name}`", own)
    best = max(found, key=lambda name: found[name][1])
    others = {f"DAgger on `{best}`": {"expert": best}, "the random control": {"method": "oil", "selector": "random"}}
    for name, settings in others.items():
        runs = (dagger.train(seed=seed, out=folder / f"{name}-{seed}", **settings, **AS_OIL) for seed in seeds)
        report(name, list(map(learner, runs)))


def oil(folder: Path, seeds: list[int]) -> None:
    for seed in seeds:
        flags = ["--method", "oil", "--seed", str(seed), "--no-progress", "--out", str(out := folder / f"oil-{seed}")]
        seconds, _ = command("train", *flags, cache=folder)
        last = (run := dagger.load(out)).history[-1]
        costs = f"{seconds:.0f} s, {last['labels']:,} labels, {last['lookahead_queries']:,} look-ahead queries"
        report(f"`oil`, seed {seed}", learner(run), costs)


def excellent(folder: Path, seeds: list[int]) -> None:
    report("the excellent teacher", teacher("pid", **BRISK))
    panel = {"expert": [*BUILT_IN_PANEL, "pid"], "expert_kwargs": [{}] * len(BUILT_IN_PANEL) + [BRISK]}
    runs = (
        dagger.train(**panel, method="oil", seed=seed, out=folder / f"six-{seed}", progress=False) for seed in seeds
    )
    report("`oil` with it as a sixth", list(map(learner, runs)))


def racetrack(folder: Path, seeds: list[int]) -> None:
    env, teachers = highway.TASKS["panel"]

    def score(name: str, driver: Any) -> None:
        result = dagger.evaluate(driver, env, episodes=20, seed=1)
        print(f"| {name} | {result.mean_return:.0f} | {result.success_rate:.0%} |", flush=True)

    for seed in seeds:
        began = time.perf_counter()
        run = dagger.train(env, teachers, method="oil", selector="value", seed=seed, out=folder / f"race-{seed}")
        score(f"`value`, seed {seed}, {time.perf_counter() - began:.0f} s", run)
    for one in teachers:
        score(f"`{one.__name__}`", one)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (oil, controls, excellent, racetrack)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--seeds", type=int, nargs="*", default=range(5))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        for part in arguments.parts:
            parts[part](Path(scratch), arguments.seeds)
