"""How well and how fast the built-in experts drive, as a Markdown table.

    DAGGER_DATA=path/to/data python benchmarks/experts.py [--scale 4]

Real circuits are read from $DAGGER_DATA/tracks. `--scale` multiplies the number of routes.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from dagger_envs.car import LENGTH, TICK, locate
from dagger_envs.jit import Array
from dagger_envs.road import between, pose_at
from dagger_experts.mpc import MPC
from dagger_experts.pid import PID
from dagger_experts.scripted import Scripted

EXPERTS = {"pid": PID(), "mpc": MPC()}
CIRCUITS = {
    "TUMFTM circuits": "TUMFTM_racetrack-database/tracks/*.csv",
    "F1TENTH circuits": "f1tenth_f1tenth_racetracks/*_centerline.csv",
}


class Routes(NamedTuple):
    finished: Array
    seconds: Array
    metres: Array


def start(count: int, track: str | Path = "test", **settings: Any) -> Any:
    env = gym.make_vec("dagger_envs:Drive-v0", num_envs=count, track=track, **settings)
    env.reset(seed=0)
    return env


def drive(env: Any, expert: Scripted, burst: float = 0.0) -> Routes:
    """After 8 s each car holds one random action for `burst` seconds."""
    driving, ticks = np.ones(env.num_envs, bool), np.zeros(env.num_envs, int)
    actions = np.zeros((env.num_envs, 2), np.float32)
    wild = np.random.default_rng(0).uniform(-1, 1, actions.shape)
    while driving.any():
        actions[driving] = expert(env, np.flatnonzero(driving))
        bursting = 0 <= ticks.max() - round(8 / TICK) < round(burst / TICK)
        _, _, terminated, truncated, info = env.step(wild if bursting else actions, mask=driving)
        ticks += driving
        driving &= ~(terminated | truncated)
    return Routes(info["is_success"], ticks * TICK, info["distance"])


def stopped_behind(env: Any, metres: float) -> Any:
    """Stop each car in line with the first parked one, `metres` from its bumper."""
    for row, car in enumerate(env.world.cars):
        parked, road = env.world.traffic[row, 0], env.world.road(row)
        car["station"], car["speed"] = parked["station"] - LENGTH - metres, 0.0
        car["point"] = between(road, car["station"])[0]
        car["x"], car["y"], car["heading_x"], car["heading_y"] = pose_at(road, car["station"], parked["offset"])
        locate(car, road)
    return env


def success(*tracks: Routes) -> str:
    finished, seconds, metres = map(np.concatenate, zip(*tracks, strict=True))
    cell = f"{finished.mean():.1%} of {len(finished)}, {metres.sum() / seconds.sum():.1f} m/s"
    if len(tracks) > 1:
        least = min(each.finished.mean() for each in tracks)
        slowest = min(each.metres.sum() / each.seconds.sum() for each in tracks)
        cell += f" (worst circuit: {least:.0%}, {slowest:.1f} m/s)"
    return cell


def routes(expert: Scripted, tracks: list[Any], count: int, traffic: str) -> str:
    return success(*(drive(start(count, track, traffic=traffic), expert) for track in tracks))


def laps(expert: Scripted, tracks: list[Any], count: int, traffic: str) -> str:
    driven = [drive(start(count, track, traffic=traffic, route="lap"), expert) for track in tracks]
    finished, seconds, _ = map(np.concatenate, zip(*driven, strict=True))
    return f"{seconds[finished].mean():.1f} s ({finished.sum()} of {len(finished)} finished)"


def recovery(expert: Scripted, count: int, burst: float) -> str:
    return success(drive(start(count, route=200), expert, burst))


def pulling_out(expert: Scripted, count: int, metres: float) -> str:
    return success(drive(stopped_behind(start(count, route=200), metres), expert))


def label_rate(expert: Scripted, batch: int) -> str:
    """Over the states of its own driving in regular traffic, in processor time."""
    env, seconds, steps = start(64), 0.0, 400
    batches = np.arange(env.num_envs).reshape(-1, batch)
    for _ in range(steps):
        began = time.process_time()
        labels = [expert(env, rows) for rows in batches]
        seconds += time.process_time() - began
        env.step(np.concatenate(labels))
    return f"{env.num_envs * steps / seconds:,.0f}"


def report(title: str, measure: Callable[..., str], *arguments: Any) -> None:
    print("|", title, "|", *(f"{measure(expert, *arguments)} |" for expert in EXPERTS.values()), flush=True)


def roads(name: str, tracks: list[Any], route_count: int, lap_count: int) -> None:
    for traffic in ("regular", "dense"):
        report(f"{name}, {traffic}", routes, tracks, route_count, traffic)
    for traffic in ("empty", "regular"):
        report(f"{name}, a lap, {traffic}", laps, tracks, lap_count, traffic)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scale", type=int, default=1)
    scale = parser.parse_args().scale
    warnings.filterwarnings("ignore", ".*scale model")
    print("| |", " | ".join(f"`{name}`" for name in EXPERTS), "|\n|---|---|---|")
    roads("Test roads", ["test"], 200 * scale, 20 * scale)
    data = os.environ.get("DAGGER_DATA")
    for name, pattern in CIRCUITS.items():
        if data and (tracks := sorted(Path(data, "tracks").glob(pattern))):
            roads(f"{len(tracks)} {name}", tracks, 20 * scale, scale)
        else:
            report(name, lambda _: "not found in $DAGGER_DATA")
    for burst in (0.3, 0.5):
        report(f"200 m with a random action held for {burst} s", recovery, 200 * scale, burst)
    report("200 m from a stop 2.5 m behind a parked car", pulling_out, 100 * scale, 2.5)
    report("Labels/s on one core, 64 rows a call", label_rate, 64)
    report("Labels/s on one core, 1 row a call", label_rate, 1)


if __name__ == "__main__":
    main()
