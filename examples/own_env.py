"""Bring your own env: Dict observations, and an expert that reads the true state.

A car must move to the lane it is told to, and reach the speed limit. The learner needs all three keys: the
image for where the car is, the command for where it should be, and the speed for the pedal.

    python examples/own_env.py
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import dagger

LANES = (-3.0, 0.0, 3.0)  # centres, in metres to the right of the middle of the road
EDGE, SPEED_LIMIT, DT, STEPS = 4.5, 10.0, 0.1, 100  # m, m/s, s, steps an episode
AHEAD, RIGHT = np.meshgrid(np.linspace(16, 0, 32), np.linspace(-10, 10, 32), indexing="ij")  # of each pixel


class LaneEnv(gym.Env):
    """A straight road of three lanes, seen from above the car. Actions are [steer, pedal]."""

    def __init__(self) -> None:
        self.action_space = spaces.Box(-1, 1, (2,))
        self.observation_space = spaces.Dict(
            image=spaces.Box(0, 255, (32, 32, 1), np.uint8),
            speed=spaces.Box(0, 2 * SPEED_LIMIT, (1,)),
            command=spaces.Discrete(len(LANES)),
        )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.offset, self.heading, self.speed = self.np_random.uniform([-3, -0.2, 2], [3, 0.2, 15])
        self.command = self.np_random.integers(len(LANES))
        self.steps = 0
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        steer, pedal = np.clip(action, -1, 1)
        self.speed = np.clip(self.speed + 4 * pedal * DT, 0, 2 * SPEED_LIMIT)
        self.heading += 0.1 * steer * self.speed * DT
        self.offset += np.sin(self.heading) * self.speed * DT
        self.steps += 1

        error = max(abs(self.offset - LANES[self.command]), abs(self.speed - SPEED_LIMIT))
        off_road, timed_out = bool(abs(self.offset) > EDGE), self.steps == STEPS
        info = {"is_success": bool(timed_out and error < 0.5)}
        return self.observe(), float(np.exp(-error)), off_road, timed_out, info

    def observe(self) -> dict:
        across = self.offset + AHEAD * np.sin(self.heading) + RIGHT * np.cos(self.heading)
        road = np.clip(EDGE + 0.5 - abs(across), 0, 1)  # soft edges show shifts of less than a pixel
        return {
            "image": (255 * road[..., None]).astype(np.uint8),
            "speed": np.array([self.speed], np.float32),
            "command": self.command,
        }


def expert(env: LaneEnv) -> np.ndarray:
    """A parameter named `env` gets the env itself, so the expert has no need to understand images."""
    steer = 0.25 * (LANES[env.command] - env.offset) - 3 * env.heading
    pedal = 0.3 * (SPEED_LIMIT - env.speed)
    return np.clip([steer, pedal], -1, 1).astype(np.float32)


def main(episodes: int = 20, **settings: Any) -> dagger.Run:
    run = dagger.train(env=LaneEnv, expert=expert, **settings)
    print(dagger.evaluate(run.policy, LaneEnv, episodes=episodes))
    return run


if __name__ == "__main__":
    main()
