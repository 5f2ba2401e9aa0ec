"""A rule-based driver: it tracks a line, plans its speed for the bends ahead, and passes or follows cars."""

import math
from typing import Any, NamedTuple

import numpy as np

from dagger_envs.car import LENGTH, WIDTH
from dagger_envs.jit import Array, Record, clip, kernel
from dagger_envs.road import ahead_by
from dagger_experts.control import bend_speed, pedal_to, steer_to


class Style(NamedTuple):
    speed: float = 18.0  # m/s on a straight
    cornering: float = 5.0  # m/s² sideways
    braking: float = 4.0  # m/s² planned for
    clearance: float = 1.4  # m beside a car that it passes
    lookahead: float = 0.55  # s over which it corrects its line


class PID:
    """The `pid` expert. Its keyword arguments are `Style`'s. It has no memory, so any state gets a fair label."""

    batched = True

    def __init__(self, **style: float) -> None:
        self.style = tuple(map(float, Style(**style)))

    def __call__(self, env: Any, rows: Array) -> Array:
        world = env.world
        actions = np.empty((len(rows), 2), np.float32)
        _drive(actions, rows, world.cars, world.traffic, world.atlas.points, world.atlas.bounds, self.style)
        return actions


@kernel
def _drive(
    actions: Array, rows: Array, cars: Array, traffic: Array, points: Array, bounds: Array, settings: Any
) -> None:
    style = Style(*settings)
    for i, row in enumerate(rows):
        car, others = cars[row], traffic[row]
        road = points[bounds[car.road] : bounds[car.road + 1]]
        line = _line(car, others, road, style.clearance)
        speed = bend_speed(road, car.station, style.speed, style.cornering, style.braking)
        speed /= 1 + 2 * car.drift**2 + 0.02 * max(abs(car.offset) - 2.0, 0.0) ** 2
        for other in others:
            speed = min(speed, _speed_behind(car, other, road, line, style.braking))
        actions[i, 0] = steer_to(car, road, line, style.lookahead)
        actions[i, 1] = pedal_to(car, speed, 2.0)


@kernel
def _line(car: Record, others: Array, road: Array, clearance: float) -> float:
    """The offset to drive at: beside the next car that it has not yet passed, or else the middle."""
    nearest, line = 45.0, 0.0
    for other in others:
        gap = ahead_by(road, car.station, other.station)
        if -LENGTH - 0.2 * other.speed - 0.3 < gap < nearest:
            nearest = gap
            line = other.offset - math.copysign(WIDTH + clearance, other.offset)
    return line * clip((45.0 - nearest) / 15.0, 0.0, 1.0)


@kernel
def _speed_behind(car: Record, other: Record, road: Array, line: float, braking: float) -> float:
    """The speed at which it can still stop behind `other`, raised by as much as it is clear of it sideways."""
    gap = ahead_by(road, car.station, other.station)
    if not 0 < gap < 50.0:
        return 99.0
    side = -math.copysign(1.0, other.offset)
    clear = side * (car.offset - other.offset) - WIDTH
    passing = side * (line - other.offset) > WIDTH
    room = gap - LENGTH - (1.0 if passing else 7.0)
    if not passing:
        clear = min(clear, 0.0) if gap > LENGTH else clear
    return other.speed + math.copysign(math.sqrt(2 * braking * abs(room)), room) * (room > 0 or clear < 0.3) + 14.0 * max(clear - 0.2, 0.0)
