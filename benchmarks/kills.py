"""Kills `dagger train` at a random instant, resumes it, and compares its data and weights with a run never killed.

python benchmarks/kills.py [TRIALS]
"""

import hashlib
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import dagger

LUNAR = "--env LunarLander-v3 --expert gymnasium.envs.box2d.lunar_lander:heuristic"
TASKS = [  # rounds are long enough for kills to land between checkpoints too
    "--rounds 4 --labels-per-round 100000 --steps 200 --beta 0.5",
    "--rounds 2 --labels-per-round 40000 --steps 200 --expert mpc",
    f"--rounds 2 --labels-per-round 70000 --steps 200 {LUNAR}",
    f"--rounds 6 --num-envs 1 --beta 0.5 {LUNAR}",
    f"--rounds 3 --labels-per-round 60000 --steps 200 --workers 2 {LUNAR}",
]


def start(task: str, out: Path) -> subprocess.Popen:
    command = [sys.executable, "-m", "dagger", "train", *task.split(), "--no-progress", "--out", str(out)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def digest(out: Path) -> str:
    run, hashed = dagger.load(out), hashlib.sha256()
    for table in (run.dataset, run.dataset.episodes):
        for name in table:
            column = np.asarray(table[name])
            hashed.update(repr(column.tolist()).encode() if column.dtype == object else column.tobytes())
    for round in range(len(run.history)):
        hashed.update(run.policy_path(round).read_bytes())
    return hashed.hexdigest()


def main(folder: Path, trials: int) -> None:
    print("| task | killed | identical |\n|---|---|---|")
    for number, task in enumerate(TASKS):
        began, whole = time.perf_counter(), folder / str(number)
        assert start(task, whole).wait() == 0
        seconds, expected, results = time.perf_counter() - began, digest(whole), []
        while len(results) < trials // len(TASKS):
            with tempfile.TemporaryDirectory(dir=folder) as out:
                process = start(task, Path(out))
                try:
                    process.wait(random.uniform(0, seconds))
                except subprocess.TimeoutExpired:
                    process.kill()
                    process.wait()
                    results.append(start(task, Path(out)).wait() == 0 and digest(Path(out)) == expected)
        print(f"| `{task}` | {len(results)} | {sum(results)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 50)
