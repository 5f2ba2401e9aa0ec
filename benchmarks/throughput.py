"""Steps a second of the simulator and of collection, each beside what it is measured against.

pip install ".[bench]"
python benchmarks/throughput.py
"""

import os
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import envpool
import gymnasium as gym
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic
from loky import ProcessPoolExecutor

import dagger
from dagger_experts.pid import PID

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import car_racing

ROWS = 256


def stepping(envs: Any, act: Any, ticks: int) -> float:
    """Only the time inside `step` counts."""
    envs.reset()
    seconds = []
    for _ in range(ticks):
        actions, start = act(), time.perf_counter()
        envs.step(actions)
        seconds.append(time.perf_counter() - start)
    return ROWS / np.mean(seconds[10:])


def collection(env: str, expert: Any, labels: int, rounds: int = 6, **settings: Any) -> tuple[float, dagger.Policy]:
    """In rounds where the learner drives, with recording and its flushes to disk."""
    with tempfile.TemporaryDirectory() as out:
        run = dagger.train(
            env, expert, out=out, rounds=rounds, labels_per_round=labels, eval_episodes=0, progress=False, **settings
        )
        return labels / np.median([entry["collect_seconds"] for entry in run.history[1:]]), run.policy


def bare(name: str, expert: Any, steps: int) -> float:
    env = gym.make(name, disable_env_checker=True)
    obs, start = env.reset(seed=0)[0], time.perf_counter()
    for _ in range(steps):
        obs, _, terminated, truncated, _ = env.step(expert(env.unwrapped, obs))
        if terminated or truncated:
            obs = env.reset()[0]
    return steps / (time.perf_counter() - start)


def bare_cars(processes: int) -> float:
    """What the machine gives, with no learner and nothing recorded. As in a round, the slowest sets the pace."""
    with ProcessPoolExecutor(processes) as pool:
        loop = partial(bare, car_racing.ENV, lambda env, obs: car_racing.driver(env))
        return processes * min(pool.map(loop, [1000] * processes))


def row(name: str, rate: float, other: float | None = None) -> None:
    print(f"| {name} | {rate:,.0f} | {f'{rate / other:.2f}' if other else ''} |", flush=True)


def pair(names: tuple[str, str], first: Callable[[], float], second: Callable[[], float], turns: int) -> None:
    """Two rates, taken in turn, since a shared machine's speed drifts."""
    rates = np.array([(first(), second()) for _ in range(turns)])
    ratios = rates[:, 1] / rates[:, 0]
    row(names[0], np.median(rates[:, 0]))
    spread = f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
    print(f"| {names[1]} | {np.median(rates[:, 1]):,.0f} | {spread} |", flush=True)


def workers() -> None:
    def cars(workers: int) -> float:
        return collection(car_racing.ENV, car_racing.driver, 1000, rounds=4, workers=workers)[0]

    pair(("a bare loop of CarRacing and its driver", "two at once"), lambda: bare_cars(1), lambda: bare_cars(2), 3)
    pair(("collection on CarRacing, one worker", "two workers"), lambda: cars(1), lambda: cars(2), 3)


def main() -> None:
    print("| what | steps/s | times the row above |\n|---|---|---|")
    workers()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # one core from here on
    pool = envpool.make_gymnasium("racetrack-v0", num_envs=ROWS, num_threads=1)
    row("envpool's `racetrack-v0`, 256 envs", peer := stepping(pool, lambda: np.zeros((ROWS, 1), np.float32), 300))
    drive, pid, rows = gym.make_vec("dagger_envs:Drive-v0", ROWS), PID(), np.arange(ROWS)
    row("`Drive-v0`, 256 envs", stepping(drive, lambda: pid(drive, rows), 10_000), peer)
    rate, policy = collection("dagger_envs:Drive-v0", "pid", 256_000, num_envs=ROWS)
    row("collection on it, with learner, `pid` and recording", rate)
    row("the same with the default settings", collection("dagger_envs:Drive-v0", "pid", 16_000)[0])
    pair(
        ("a bare loop of LunarLander and its heuristic", "collection on it, with the default settings"),
        lambda: bare("LunarLander-v3", heuristic, 20_000),
        lambda: collection("LunarLander-v3", heuristic, 1000)[0],
        5,
    )
    obs = np.zeros(policy.observation_space.shape, np.float32)
    row(
        "`predict` of the default policy, one observation a call",
        10_000 / timeit.timeit(lambda: policy.predict(obs), number=10_000),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
