"""A simulated driver for tests and benchmarks: `pid`, slow to react, unsteady, and loath to take over.

It is a model, and was fitted to no person.
"""

import math
from typing import Any

import numpy as np

from dagger_envs.car import TICK, locate, move
from dagger_envs.jit import Array, Record, kernel
from dagger_envs.rules import MARGIN, clearances
from dagger_envs.traffic import advance
from dagger_experts.pid import Style, act
from dagger_experts.scripted import world_of

REACTION = 0.3  # s: all that it does rests on what it saw so long ago
TREMOR = (0.05, 0.08)  # standard deviations of its steering and its pedal
TREMOR_TIME, HAND_TIME = 0.25, 0.07  # s over which a tremor lasts, and in which the hand follows its wish
LATE = 0.2  # s: it takes over only if, after so much more of the learner, it would scrape something itself
FORESIGHT = 1.2  # s of its own driving that it imagines after that
SCRAPE = 0.4 * MARGIN  # m from an edge or a car
HOLD = 0.4  # s that a take-over lasts at least
SLOW, MISSED, PATIENCE = 8.0, 0.6, 1.0  # it bears a learner below this m/s, with so much too little pedal, for these s

_DELAY = round(REACTION / TICK)
_NONE = 9.0  # for no action, since kernels take it that there is no NaN
_STYLE = tuple(Style())
_MIND = np.dtype(
    [
        ("looks", "i8"),  # in a row, so far
        ("learner", "f8", (_DELAY + 1, 2)),  # the action that it saw with each look, unless it was asked to drive
        ("meant", "f8", (_DELAY + 1, 2)),  # what its hand then did, unless it was off the wheel
        ("hand", "f8", (2,)),
        ("tremor", "f8", (2,)),
        ("held", "f8"),  # s
        ("dawdled", "f8"),  # s
    ]
)


class Simulated:
    """The `simulated` expert. Like a practised driver it makes up for its delay: it carries what it saw forward
    by what it meant to do since, or by what it last saw the learner do. It does not feel its own tremor.
    """

    batched = True

    def __init__(self, env: Any) -> None:
        world = world_of(env, self)
        self._minds = np.zeros(len(world.cars), _MIND)
        self._cars, self._traffic = (np.repeat(now[:, None], _DELAY + 1, 1) for now in (world.cars, world.traffic))
        self._rng = np.random.default_rng(0)

    def reset(self, env: Any, rows: Array) -> None:
        self._minds[rows] = 0
        self._rng = np.random.default_rng(env.world.cars["random"][rows])

    def __call__(self, env: Any, rows: Array, proposal: Array | None = None) -> list[Array | None]:
        """With no `proposal` it is asked to drive."""
        world, actions = env.world, list[Array | None]()
        shown = np.full((len(rows), 2), _NONE) if proposal is None else proposal.astype(float)
        for row, learner, shake in zip(rows, shown, self._rng.normal(size=shown.shape), strict=True):
            mind, look = self._minds[row : row + 1], self._minds["looks"][row] % (_DELAY + 1)
            self._cars[row, look], self._traffic[row, look], mind["learner"][0, look] = (
                world.cars[row],
                world.traffic[row],
                learner,
            )
            drives = _react(mind, self._cars[row], self._traffic[row], world.road(row), shake, _STYLE)
            actions.append(np.clip(mind["hand"][0] + mind["tremor"][0], -1, 1) if drives else None)
        return actions


@kernel
def _react(minds: Array, cars: Array, traffic: Array, road: Array, shake: Array, style: Any) -> bool:
    """Move the hand, and say whether it is on the wheel. `cars` and `traffic` are a ring of its latest looks."""
    mind = minds[0]
    now, first = mind.looks % (_DELAY + 1), max(mind.looks - _DELAY, 0)
    then, asked = first % (_DELAY + 1), mind.learner[now, 0] == _NONE
    believed, others = cars[then : then + 1].copy(), traffic[then].copy()
    car = believed[0]
    unready = asked and mind.looks < _DELAY and car.distance != 0  # it was called to the wheel on the way
    learner = np.array([car.steer, 0.0]) if mind.learner[then, 0] == _NONE else mind.learner[then]
    slow = car.speed < SLOW
    for look in range(first, mind.looks):
        meant = mind.meant[look % (_DELAY + 1)]
        done = learner if meant[0] == _NONE else meant
        _imagine(car, others, road, done[0], done[1])
    mind.looks += 1

    wish = act(car, others, road, Style(*style))
    mind.dawdled = (mind.dawdled + TICK) * (slow and wish[1] - learner[1] > MISSED)
    needed = asked or 0 < mind.held < HOLD or mind.dawdled > PATIENCE or _in_danger(car, others, road, learner, style)
    if unready or not needed:
        mind.held, mind.hand[:], mind.meant[now] = 0.0, 0.0, _NONE
        return False
    mind.held += TICK
    kept = math.exp(-TICK / TREMOR_TIME)
    for i in range(2):
        mind.hand[i] += (wish[i] - mind.hand[i]) * (1 - math.exp(-TICK / HAND_TIME))
        mind.tremor[i] = kept * mind.tremor[i] + math.sqrt(1 - kept**2) * TREMOR[i] * shake[i]
    mind.meant[now] = mind.hand
    return True


@kernel
def _in_danger(car: Record, others: Array, road: Array, learner: Array, style: Any) -> bool:
    for tick in range(round((LATE + FORESIGHT) / TICK)):
        wish = (learner[0], learner[1]) if tick < round(LATE / TICK) else act(car, others, road, Style(*style))
        _imagine(car, others, road, wish[0], wish[1])
        if min(clearances(car, others, road)) < SCRAPE:
            return True
    return False


@kernel
def _imagine(car: Record, others: Array, road: Array, steer: float, pedal: float) -> None:
    move(car, steer, pedal, TICK)
    locate(car, road)
    advance(others, car, road)
