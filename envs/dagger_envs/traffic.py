"""Other cars. On each route one side of the road has parked cars, and the other has slow moving ones."""

import numpy as np

from dagger_envs.car import LENGTH, TICK, WIDTH
from dagger_envs.jit import Array, Record, clip, kernel
from dagger_envs.road import SPACING, ahead_by, between

CARS_PER_KM = {"empty": 0, "regular": 9, "dense": 18}
MOVING_EVERY = 3  # one car in this many moves
CLEAR_START = 40.0  # m with no car, ahead of the start
CRUISE = (4.0, 7.0)  # m/s
OFFSET = (1.2, 2.0)  # m from the middle, however wide the road, so that they are always in the way
HEADWAY = 30.0  # m at which one moving car would stop behind another

OTHER = np.dtype(
    [
        ("station", "f8"),  # m from the road's point 0
        ("offset", "f8"),  # m to the right of the middle
        ("speed", "f8"),  # m/s
        ("cruise", "f8"),  # m/s that it would like; 0 if parked
    ]
)


@kernel
def uniform(car: Record, low: float, high: float) -> float:
    """The next number of the car's own stream (SplitMix64), which snapshots carry with it."""
    car.random += np.uint64(0x9E3779B97F4A7C15)
    z = car.random
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return low + (high - low) * float((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@kernel
def scatter(others: Array, car: Record, road: Array) -> None:
    """Place each car somewhere in its own slot of the route, in order."""
    lap = len(road) * SPACING
    slot = (min(car.route, lap - 3 * LENGTH) - CLEAR_START) / max(len(others), 1)
    parking_side = 1.0 if uniform(car, 0.0, 1.0) < 0.5 else -1.0
    for k in range(len(others)):
        other = others[k]
        moving = k % MOVING_EVERY == 1
        other.station = (car.station + CLEAR_START + slot * (k + uniform(car, 0.0, 0.8))) % lap
        other.cruise = other.speed = uniform(car, CRUISE[0], CRUISE[1]) if moving else 0.0
        # On a narrow road it keeps nearer the edge, which leaves room to pass.
        least = max(OFFSET[0], 4.5 - road[between(road, other.station)[0]].half_width)
        other.offset = uniform(car, least, OFFSET[1]) * (-parking_side if moving else parking_side)


@kernel
def advance(others: Array, car: Record, road: Array) -> None:
    """Moving cars keep their lane, and slow down behind each other and behind the driven car."""
    lap = len(road) * SPACING
    for k in range(1, len(others), MOVING_EVERY):
        other = others[k]
        wanted = other.cruise
        leader = others[k + MOVING_EVERY if k + MOVING_EVERY < len(others) else 1]
        gap = ahead_by(road, other.station, leader.station)
        if gap > 0:
            wanted = min(wanted, (gap - HEADWAY) / 2)
        gap = ahead_by(road, other.station, car.station)
        if gap > LENGTH / 2 and abs(car.offset - other.offset) < WIDTH + 0.5:
            wanted = min(wanted, 1.5 * (gap - LENGTH - 2.0))
        other.speed += clip(max(wanted, 0.0) - other.speed, -8.0 * TICK, 2.0 * TICK)
        other.station += other.speed * TICK
        if other.station >= lap:
            other.station -= lap
