"""Bare `dagger train`, from the shell, and cloning beside it. Real circuits are read from $DAGGER_DATA/tracks.

python benchmarks/main_job.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import dagger

CIRCUITS = sorted(Path(os.environ.get("DAGGER_DATA", "data")).glob("tracks/TUMFTM*/tracks/*.csv"))
TEST = {"env_kwargs": {"track": "test"}, "episodes": 200, "seed": 1}


def command(*arguments: str, cache: Path) -> tuple[float, float]:
    """Its seconds, and its peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "dagger", *arguments],
        env=os.environ | {"NUMBA_CACHE_DIR": str(cache)},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def main(folder: Path) -> None:
    print("| seed | seconds | MB | test roads | labels to 90% | real circuits | worst circuit | cloning |")
    print("|---" * 8 + "|")
    for seed in range(5):
        flags = ["train", "--seed", str(seed), "--no-progress", "--out"]
        seconds, memory = command(*flags, str(out := folder / f"dagger-{seed}"), cache=folder)
        command(*flags, str(cloned := folder / f"bc-{seed}"), "--method", "bc", cache=folder)
        run = dagger.load(out)
        reached = (
            f"{entry['labels']:,}"
            for entry in run.history
            if dagger.evaluate(run.policy_of(entry["round"]), **TEST).success_rate >= 0.9
        )
        real = [dagger.evaluate(run, env_kwargs={"track": path}, episodes=50).success_rate for path in CIRCUITS]
        print(
            f"| {seed}{', compiling' * (seed == 0)} | {seconds:.1f} | {memory:.0f} "
            f"| {dagger.evaluate(run, **TEST).success_rate:.1%} | {next(reached, 'never')} "
            f"| {np.mean(real or [np.nan]):.1%} | {min(real, default=np.nan):.0%} "
            f"| {dagger.evaluate(cloned, **TEST).success_rate:.1%} |",
            flush=True,
        )
    print(f"\n`dagger --help`: {np.median([command('--help', cache=folder)[0] for _ in range(9)]):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
