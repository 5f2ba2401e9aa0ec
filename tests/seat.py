"""Sittings in the real window, worked by a script through a virtual pad."""

import time

import gymnasium as gym
import numpy as np
import pygame
from gymnasium import spaces
from virtual_pad import VirtualPad

from dagger.config import Driving
from dagger.live.console import Scene
from dagger.live.driving import sit
from dagger.live.pacer import Clock
from dagger_experts.human.window import Window

A, B, X, Y, BACK, START, LB, RB = 0, 1, 2, 3, 4, 6, 9, 10
STICK, LT, RT = 0, 4, 5
QUICK = {"fit_steps": 30, "size": 16, "progress": False}


class Road(gym.Env):
    """A car that drifts right, and fails at the edge. The observation is [offset, speed, steps so far]."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20, "controls": ["steer", "pedal"]}  # noqa: RUF012
    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float32)
    action_space = spaces.Box(-1, 1, (2,), np.float32)

    def __init__(self, render_mode=None, length=45, edge=1e9, delay=0.0):
        self.render_mode, self.length, self.edge, self.delay = render_mode, length, edge, delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.speed, self.t = self.np_random.uniform(-0.1, 0.1), 1.0, 0
        return self.observe(), {}

    def observe(self):
        return np.array([self.x, self.speed, self.t], np.float32)

    def step(self, action):
        time.sleep(self.delay) if self.delay else None
        self.x, self.speed, self.t = self.x + 0.1 + 0.2 * action[0], self.speed + 0.01 * action[1], self.t + 1
        crashed, over = bool(abs(self.x) > self.edge), self.t >= self.length
        return self.observe(), 1.0, crashed, over, {"is_success": over and not crashed}

    def render(self):
        return np.full((30, 40, 3), 90, np.uint8)


class Virtual(Clock):
    """Only waits take time. They are real while the background works, so that no script outruns a fit."""

    def __init__(self):
        self.time = 1.0

    def now(self):
        return self.time

    def sleep_until(self, moment, idle):
        time.sleep(0 if idle else 0.001)
        self.time = max(self.time, moment)


class Seat(Window):
    """The script is a generator, which goes on at each look at the controls. When it ends, the window is closed."""

    def __init__(self, wish, envs, script, pad):
        super().__init__(wish, envs)
        self.pad = VirtualPad(**pad) if pad is not None else None
        self.steps, self.view, self.script = 0, None, script(self)
        self.env = envs.env(0).unwrapped

    def poll(self):
        if self.view and self.script and next(self.script, "over") == "over":
            self.script = None
            pygame.event.post(pygame.Event(pygame.QUIT))
        return super().poll()

    def action(self):
        self.steps += 1
        return super().action()

    def show(self, view, moved):
        self.view = view
        super().show(view, moved)

    def close(self):
        if self.pad and self.pad._handle:
            self.pad.unplug()
        super().close()

    def tap(self, button):
        self.pad.button(button, True)
        yield
        self.pad.button(button, False)
        yield

    def start(self):
        """The next look at the controls is for the first step."""
        self.pad.button(START, True)
        yield
        self.pad.button(START, False)

    def until(self, wanted):
        deadline = time.monotonic() + 60
        while not (self.view.scene is wanted if isinstance(wanted, Scene) else wanted()):
            assert time.monotonic() < deadline, self.view
            yield

    def run(self, steps):
        goal = self.steps + steps
        yield from self.until(lambda: self.steps >= goal)

    def hold(self, steps):
        self.pad.button(RB, True)
        yield from self.run(steps)
        self.pad.button(RB, False)

    def screenshot(self):
        return pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)


def drive(script, out, env=Road, pad={}, clock=Virtual, **settings):  # noqa: B006
    wish = Driving.of(env=env, out=out, **QUICK | settings)
    return sit(wish, lambda envs: Seat(wish, envs, script, pad), clock())
