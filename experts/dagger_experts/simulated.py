"""A simulated driver for tests and benchmarks: `pid`, slow to react, unsteady, and loath to take over.

It is a model, and was fitted to no person.
"""

import math
from collections import deque
from typing import Any

import numpy as np

from dagger_envs.car import TICK, locate, move
from dagger_envs.jit import Array, Record, kernel
from dagger_envs.rules import MARGIN, clearances
from dagger_envs.traffic import advance
from dagger_experts.pid import Style, act

REACTION = 0.3  # s: all that it does rests on what it saw so long ago
TREMOR = np.array([0.05, 0.08])  # standard deviations of its steering and its pedal
TREMOR_TIME, HAND_TIME = 0.25, 0.07  # s over which a tremor lasts, and in which the hand follows its wish
LATE = 0.2  # s: it takes over only if after so much more of the learner it would scrape something itself
FORESIGHT = 1.2  # s of its own driving that it imagines after that
SCRAPE = 0.4 * MARGIN  # m from an edge or a car
HOLD = 0.4  # s that a take-over lasts at least
CRAWL, PATIENCE = 0.6, 1.0  # the pedal that it misses in a dawdling learner, and for how many seconds it bears that

_DELAY = round(REACTION / TICK)
_STYLE = tuple(Style())


class Simulated:
    """The `simulated` expert. Like a practised driver it makes up for its delay: it carries what it saw forward
    by what it meant to do since, or by what it last saw the learner do. It does not feel its own tremor.
    """

    def reset(self, env: Any) -> None:
        world = getattr(env, "world", None)
        if world is None:
            raise TypeError(f"The simulated driver drives only dagger_envs:Drive-v0, but the env is {env}.")
        self._rng = np.random.default_rng(int(world.cars["random"][0]))
        self._seen: deque[tuple[Array, Array, Array | None]] = deque(maxlen=_DELAY + 1)
        self._meant: deque[Array | None] = deque([None] * _DELAY, maxlen=_DELAY)
        self._hand, self._tremor = np.zeros(2), np.zeros(2)
        self._held, self._dawdled = 0.0, 0.0

    def __call__(self, env: Any, proposal: Array | None = None) -> Array | None:
        """With no `proposal` it is asked to drive."""
        world = env.world
        self._seen.append((world.cars.copy(), world.traffic[0].copy(), proposal))
        cars, others, learner = self._seen[0]
        if proposal is None and len(self._seen) <= _DELAY and cars["distance"][0]:
            return None  # called to the wheel on the way, it has yet to react

        passive = np.array([cars["steer"][0], 0.0]) if learner is None else learner.astype(float)
        since = [passive if meant is None else meant for meant in self._meant][_DELAY + 1 - len(self._seen) :]
        since_array = np.array(since).reshape(-1, 2)
        steer, pedal, danger = _think(cars.copy(), others.copy(), world.road(0), since_array, passive, _STYLE)
        self._dawdled = (self._dawdled + TICK) * (pedal - passive[1] > CRAWL and cars["speed"][0] < 8)
        if not (proposal is None or danger or 0 < self._held < HOLD or self._dawdled > PATIENCE):
            self._held, self._hand = 0.0, np.zeros(2)
            self._meant.append(None)
            return None

        self._held += TICK
        self._hand = self._hand + (np.array([steer, pedal]) - self._hand) * (1 - math.exp(-TICK / HAND_TIME))
        self._meant.append(self._hand)
        kept = math.exp(-TICK / TREMOR_TIME)
        self._tremor = kept * self._tremor + math.sqrt(1 - kept**2) * TREMOR * self._rng.normal(size=2)
        return np.asarray(np.clip(self._hand + self._tremor, -1, 1))


@kernel
def _think(
    cars: Array, others: Array, road: Array, since: Array, learner: Array, style: Any
) -> tuple[float, float, bool]:
    """What it would do where it believes the car to be by now, and whether the learner is leading it into danger."""
    car = cars[0]
    for action in since:
        _imagine(car, others, road, action[0], action[1])
    steer, pedal = act(car, others, road, Style(*style))
    least = MARGIN
    for tick in range(round((LATE + FORESIGHT) / TICK)):
        wish = (learner[0], learner[1]) if tick < round(LATE / TICK) else act(car, others, road, Style(*style))
        _imagine(car, others, road, wish[0], wish[1])
        least = min(least, min(clearances(car, others, road)))
    return steer, pedal, least < SCRAPE


@kernel
def _imagine(car: Record, others: Array, road: Array, steer: float, pedal: float) -> None:
    move(car, steer, pedal, TICK)
    locate(car, road)
    advance(others, car, road)
