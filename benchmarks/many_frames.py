"""Private memory and seconds a round, as 200,000 frames of 96x96x3 pile up. It needs 6 GB of disk, and Linux.

python benchmarks/many_frames.py
"""

import re
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import dagger


class Noise(gym.Env):
    """Frames that cost nothing to make, so that the time is the framework's."""

    observation_space = gym.spaces.Box(0, 255, (96, 96, 3), np.uint8)
    action_space = gym.spaces.Box(-1, 1, (2,))
    frames = np.random.default_rng(0).integers(256, size=(64, 96, 96, 3), dtype=np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self.frames[0], {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        return self.frames[self.np_random.integers(64)], 0.0, False, self.np_random.random() < 0.005, {}


def private_megabytes() -> float:
    """Mapped files are left out: the system takes those pages back whenever it needs them."""
    return int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def watch(seen: list[float]) -> None:
    while True:
        seen.append(private_megabytes())
        time.sleep(0.02)


def report(run: dagger.Run) -> None:
    entry = run.history[-1]
    print(
        f"| {entry['labels']:,} | {entry['seconds']:.1f} | {entry['fit_seconds']:.1f} | {max(seen):.0f} |", flush=True
    )


if __name__ == "__main__":
    seen: list[float] = []
    threading.Thread(target=watch, args=(seen,), daemon=True).start()
    print("| frames | the round's seconds | of which fitting | peak private MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as out:
        settings = {"labels_per_round": 20_000, "num_envs": 8, "progress": False, "on_round": report}
        dagger.train(Noise, lambda obs: obs[0, 0, :2] / 255, out=out, **settings)
