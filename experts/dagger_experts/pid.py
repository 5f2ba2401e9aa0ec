"""A rule-based driver: it tracks a line, plans its speed for the bends ahead, and passes or follows cars.

Its rules blend into each other instead of switching, because a small network has to learn them.
"""

import math
from typing import Any, NamedTuple

from dagger_envs.car import LENGTH, WIDTH
from dagger_envs.jit import Array, Record, clip, kernel
from dagger_envs.road import ahead_by
from dagger_envs.sensors import BEHIND, RANGE
from dagger_experts.control import bend_speed, passing_side, pedal_to, spare_beside, steer_to
from dagger_experts.scripted import Scripted

MOVE_OVER = 42.0  # m before meeting a car, at which the line is half-way to passing it
BLEND = 2.5  # m nearer that makes one car count e times as much as another
OVERTAKING = 8.0  # m/s that it expects to gain on a moving car
STANDOFF = 7.0  # m left behind a car that it waits for: room to pull out, as it has no reverse
CREEP = 3.0  # m/s at which it closes on a car while pulling out
PEDAL_GAIN = 1.0  # m/s² for each m/s of error; higher makes the pedal jumpy, and hard to learn
LEAD = 0.5  # s by which it brakes early for a car, since so soft a pedal lags


class Style(NamedTuple):
    speed: float = 18.0  # m/s on a straight
    cornering: float = 5.5  # m/s² sideways
    braking: float = 4.0  # m/s² planned for
    clearance: float = 1.4  # m beside a car that it passes, where the road has room
    lookahead: float = 0.55  # s over which it corrects its line
    passing: float = 14.0  # m/s faster past a car for each metre between them


class PID(Scripted):
    """The `pid` expert. Its keyword arguments are `Style`'s."""

    def __init__(self, **style: float) -> None:
        super().__init__(_drive, Style(), style)


@kernel
def _drive(
    actions: Array, rows: Array, cars: Array, traffic: Array, points: Array, bounds: Array, settings: Any
) -> None:
    for i, row in enumerate(rows):
        car = cars[row]
        road = points[bounds[car.road] : bounds[car.road + 1]]
        actions[i, 0], actions[i, 1] = act(car, traffic[row], road, Style(*settings))


@kernel
def act(car: Record, others: Array, road: Array, style: Style) -> tuple[float, float]:
    half_width = float(road[car.point].half_width)
    line = _line(car, others, road, style.clearance)
    speed = bend_speed(road, car.station, style.speed, style.cornering, style.braking)
    speed /= 1 + 2 * car.drift**2 + 0.02 * max(abs(car.offset) - 2.0, 0.0) ** 2  # slowly, when astray
    for other in others:
        gap = ahead_by(road, car.station, other.station)
        if -BEHIND < gap < RANGE:
            side = passing_side(car, other, gap, half_width)
            speed = min(speed, _speed_behind(car, other, gap, side, line, style))
    return steer_to(car, road, line, style.lookahead), pedal_to(car, speed, PEDAL_GAIN)


@kernel
def _line(car: Record, others: Array, road: Array, clearance: float) -> float:
    """The offset to drive at: beside the car that it will meet first, or else the middle."""
    half_width = float(road[car.point].half_width)
    line, total = 0.0, 1.0  # the middle has weight 1
    for other in others:
        gap = ahead_by(road, car.station, other.station)
        if -BEHIND < gap < RANGE:
            side = passing_side(car, other, gap, half_width)
            spare = spare_beside(other, side, half_width)
            meeting = gap * (1 + other.speed / OVERTAKING)
            # A car fades as it drops behind; later if it moves, as it may catch up.
            fade = clip((gap + BEHIND) / (BEHIND - 1.0 - 0.3 * other.speed), 0.0, 1.0)
            weight = math.exp((fade * MOVE_OVER - max(meeting, 0.0)) / BLEND)
            line += weight * fade * (other.offset + side * (WIDTH + min(clearance, 0.55 * spare)))
            total += weight
    return line / total


@kernel
def _speed_behind(car: Record, other: Record, gap: float, side: float, line: float, style: Style) -> float:
    """The speed from which it can still wait behind `other`, raised as it gets clear of it."""
    standoff = STANDOFF - 0.7 * other.speed  # a moving car makes room by itself
    room = gap - LENGTH - standoff - LEAD * (car.speed - other.speed)
    # The braking curve, with a straight foot: a square root is infinitely steep at 0.
    closing = math.sqrt(2 * style.braking * max(room, 0.0) + 4.0) - 2.0 + clip(room, -1.0, 0.0)
    planned = side * (line - other.offset) - WIDTH  # m between the two, once it is on its line
    present = side * (car.offset + 0.3 * car.speed * car.drift - other.offset) - WIDTH
    pulling_out = clip(5.0 * (planned - 0.2), -1.0, CREEP)  # m/s, only if its line leads past
    clear = style.passing * max(min(planned, present) - 0.2, 0.0)
    alongside = 3.0 * max(LENGTH / 2 - gap, 0.0)  # braking no longer helps
    return float(other.speed + max(closing, pulling_out) + clear + alongside)
