"""Small real envs and experts, and ways to compare runs."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import dagger
from dagger import spaces as trees

QUICK = {"rounds": 2, "labels_per_round": 60, "steps": 30, "size": 16, "eval_episodes": 2, "progress": False}


class Lane(gym.Env):
    """Keep a drifting point near zero. The observation is [offset, steps so far, the episode's seed]."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float32)
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, length=25):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t, self.mark = self.np_random.uniform(-1, 1), 0, (seed or 0) % 1000 / 1000
        return self.observe(), {}

    def observe(self):
        return np.array([self.x, self.t, self.mark], np.float32)

    def step(self, action):
        self.x += 0.3 * float(action[0]) + self.np_random.normal(0, 0.1)
        self.t += 1
        crashed, over = abs(self.x) > 2, self.t >= self.length
        return self.observe(), 1 - abs(self.x) / 2, crashed, over, {"is_success": over and not crashed, "x": self.x}


class HookedLane(Lane):
    """Ignores seeds, so that only its hooks can bring an episode back."""

    def __init__(self, length=25):
        super().__init__(length)
        self.np_random = np.random.default_rng(7)

    def reset(self, *, seed=None, options=None):
        return super().reset()

    def get_state(self):
        return self.x, self.t, self.np_random.bit_generator.state

    def set_state(self, state):
        self.x, self.t, self.np_random.bit_generator.state = state


def centre(obs):
    return np.clip(-2 * obs[:1], -1, 1)


def privileged(env):
    return [np.clip(-2 * env.x, -1, 1)]


class Integrator:
    def reset(self):
        self.total = 0.0

    def watch(self, obs):
        self.total += float(obs[0])

    def __call__(self, obs):
        self.watch(obs)
        return [np.clip(-obs[0] - 0.1 * self.total, -1, 1)]


class Trouble(gym.Wrapper):
    """Misbehaves at the step, counted in this process, that $TROUBLE names: as in "kill 40"."""

    steps = 0

    def step(self, action):
        Trouble.steps += 1
        what, _, when = os.environ.get("TROUBLE", "").partition(" ")
        if when == str(Trouble.steps):
            if what == "raise":
                raise ConnectionResetError("the simulator died")
            if what == "hang":
                Path(os.environ["HUNG"]).touch()
                time.sleep(600)
            os.kill(os.getpid(), getattr(signal, f"SIG{what.upper()}"))
        return super().step(action)


def troubled():
    return Trouble(Lane())


def train(out, env=Lane, expert=centre, **settings):
    return dagger.train(env, expert, out=out, **QUICK | settings)


def contents(run):
    """All that must be equal in two runs, as bytes."""
    run = dagger.load(run) if isinstance(run, Path) else run
    found = {}
    for prefix, table in {"": run.dataset, "episodes.": run.dataset.episodes}.items():
        for name in table:
            found[prefix + name] = trees.each(lambda leaf: np.asarray(leaf).tolist(), table[name])
    found["weights"] = [run.policy_path(round).read_bytes() for round in range(len(run.history))]
    found["history"] = [{k: v for k, v in entry.items() if "seconds" not in k} for entry in run.history]
    return found


def differences(one, other):
    one, other = contents(one), contents(other)
    unequal = [name for name in one if one[name] != other[name]]
    return [name for name in unequal if repr(one[name]) != repr(other[name])]  # NaN is unequal to itself


def episodes_of(run, column):
    values, episode = np.asarray(run.dataset[column]), run.dataset["episode"]
    return [values[episode == number] for number in np.unique(episode)]


class Sampled(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.t += 1
        return self.observation_space.sample(), 0, False, self.t == 9, {}


def spy(calls, expert=centre):
    return lambda obs: calls.append(obs) or expert(obs)
