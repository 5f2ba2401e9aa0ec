"""How an episode starts, is rewarded and ends: the kernels that run a batch of cars."""

import math

from dagger_envs.car import LENGTH, TICK, WIDTH, locate, move
from dagger_envs.jit import Array, Record, clip, kernel
from dagger_envs.road import SPACING, ahead_by, between, pose_at
from dagger_envs.sensors import sense
from dagger_envs.traffic import advance, scatter, uniform

DRIVING, FINISHED, COLLISION, OFF_ROAD, TIMEOUT = range(5)  # a car's `ending`
IDLE, STEP, START = range(3)  # what `tick` does with a car

LEAST_PACE = 10.0  # m/s that a route's time limit asks for
START_SPEED = (3.0, 8.0)  # m/s
MARGIN = 0.6  # m from an edge or a car within which closeness costs
CLOSENESS_COST = 1.0  # a tick, on touching; progress earns 1 a metre


@kernel
def tick(
    orders: Array,
    actions: Array,
    route: float,
    cars: Array,
    traffic: Array,
    points: Array,
    bounds: Array,
    obs: Array,
    rewards: Array,
) -> None:
    for i in range(len(cars)):
        car, others = cars[i], traffic[i]
        if orders[i] == START:
            car.road = int(uniform(car, 0.0, float(len(bounds) - 1)))
        road = points[bounds[car.road] : bounds[car.road + 1]]
        if orders[i] == START:
            _start(car, road, route)
            scatter(others, car, road)
        elif orders[i] == STEP:
            before = car.distance
            move(car, clip(float(actions[i, 0]), -1.0, 1.0), clip(float(actions[i, 1]), -1.0, 1.0), TICK)
            locate(car, road)
            advance(others, car, road)
            rewards[i] = car.distance - before - _judge(car, others, road)
        if orders[i] != IDLE:
            sense(obs[i], car, others, road)


@kernel
def _start(car: Record, road: Array, route: float) -> None:
    lap = len(road) * SPACING
    car.station = uniform(car, 0.0, lap)
    car.point = between(road, car.station)[0]
    car.x, car.y, east, north = pose_at(road, car.station, uniform(car, -1.0, 1.0))
    heading = math.atan2(north, east) + uniform(car, -0.05, 0.05)
    car.heading_x, car.heading_y = math.cos(heading), math.sin(heading)
    car.speed, car.steer = uniform(car, START_SPEED[0], START_SPEED[1]), 0.0
    locate(car, road)
    car.distance, car.route, car.ending = 0.0, route if route > 0 else lap, DRIVING
    car.ticks_left = math.ceil(car.route / LEAST_PACE / TICK)


@kernel
def _judge(car: Record, others: Array, road: Array) -> float:
    """Set the car's ending, and give the cost of its closeness to edges and cars."""
    to_edge, to_car = clearances(car, others, road)
    car.ticks_left -= 1
    if to_car < 0:
        car.ending = COLLISION
    elif to_edge < 0:
        car.ending = OFF_ROAD
    elif car.distance >= car.route:
        car.ending = FINISHED
    elif car.ticks_left <= 0:
        car.ending = TIMEOUT
    return CLOSENESS_COST * (clip(1 - to_edge / MARGIN, 0.0, 1.0) + clip(1 - to_car / MARGIN, 0.0, 1.0))


@kernel
def clearances(car: Record, others: Array, road: Array) -> tuple[float, float]:
    """Metres to the road's edge, and to the nearest car if that is within `MARGIN`."""
    to_car = MARGIN
    for other in others:
        if abs(ahead_by(road, car.station, other.station)) < 3 * LENGTH:
            to_car = min(to_car, separation(car, other.station, other.offset, road))
    return road[car.point].half_width - abs(car.offset) - WIDTH / 2, to_car


@kernel
def separation(car: Record, station: float, offset: float, road: Array) -> float:
    """Metres between the car's body and another at that place, on the axis that parts them most; < 0 overlaps."""
    x, y, east, north = pose_at(road, station, offset)
    x, y = x - car.x, y - car.y
    cosine = abs(east * car.heading_x + north * car.heading_y)
    sine = abs(east * car.heading_y - north * car.heading_x)
    lengthwise = max(abs(x * east + y * north), abs(x * car.heading_x + y * car.heading_y))
    sideways = max(abs(x * north - y * east), abs(x * car.heading_y - y * car.heading_x))
    return float(
        max(
            lengthwise - (LENGTH * (1 + cosine) + WIDTH * sine) / 2,
            sideways - (WIDTH * (1 + cosine) + LENGTH * sine) / 2,
        )
    )
