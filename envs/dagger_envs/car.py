"""The driven car: a bicycle model with limits on steering rate, power and grip."""

import math

import numpy as np

from dagger_envs.jit import Array, Record, clip, kernel
from dagger_envs.road import SPACING, ahead_by

TICK = 0.05  # s
LENGTH, WIDTH = 4.4, 1.8  # m, of every car
REAR_AXLE = 1.3  # m behind the centre
TURNING_RADIUS = 4.0  # m at full lock, at a crawl
STEER_RATE = 4.0  # full locks a second
STEER_AUTHORITY = 18.0  # m/s² that full lock asks of the tyres at high speed
GRIP = 9.0  # m/s², shared between cornering and the pedal
TRACTION = 4.0  # m/s²
POWER = 50.0  # W/kg
BRAKES = 8.0  # m/s²
TOP_SPEED = 25.0  # m/s, where drag takes all the power
DRAG = POWER / TOP_SPEED**3  # 1/m

CAR = np.dtype(
    [
        ("x", "f8"),  # m, its centre
        ("y", "f8"),
        ("heading_x", "f8"),  # a unit vector
        ("heading_y", "f8"),
        ("speed", "f8"),  # m/s
        ("steer", "f8"),  # where the wheel is, in [-1, 1]
        # Where it is on its road, kept by `locate`.
        ("point", "i8"),  # the nearest
        ("station", "f8"),  # m from the road's point 0
        ("offset", "f8"),  # m to the right of the middle
        ("drift", "f8"),  # rad by which it points to the right of the road
        ("distance", "f8"),  # m along its route
        # Its episode.
        ("road", "i8"),
        ("route", "f8"),  # m to the finish from the start
        ("ticks_left", "i8"),
        ("ending", "i8"),
        ("random", "u8"),
    ]
)


@kernel
def full_lock(speed: float) -> float:
    """The curvature that full steering asks for. It shrinks with speed, so that a stick stays usable."""
    return 1 / (TURNING_RADIUS + speed * speed / STEER_AUTHORITY)


@kernel
def full_throttle(speed: float) -> float:
    return min(TRACTION, POWER / max(speed, 1.0))


@kernel
def move(car: Record, steer: float, pedal: float, seconds: float) -> None:
    car.steer += clip(steer - car.steer, -STEER_RATE * seconds, STEER_RATE * seconds)
    push = pedal * (full_throttle(car.speed) if pedal > 0 else BRAKES)
    curvature = car.steer * full_lock(car.speed)
    asked = math.sqrt(push**2 + (curvature * car.speed**2) ** 2)
    if asked > GRIP:  # the tyres slide, and the car runs wide
        push *= GRIP / asked
        curvature *= GRIP / asked
    speed = max(car.speed + (push - DRAG * car.speed**2) * seconds, 0.0)
    travel = (car.speed + speed) / 2 * seconds
    east, north = _turned(car.heading_x, car.heading_y, curvature * (REAR_AXLE + travel / 2))
    car.x += travel * east
    car.y += travel * north
    car.heading_x, car.heading_y = _turned(car.heading_x, car.heading_y, curvature * travel)
    car.speed = speed


@kernel
def _turned(x: float, y: float, angle: float) -> tuple[float, float]:
    """The unit vector turned right by a small angle, without the cost of a sine."""
    tangent = angle * (1 + angle * angle / 3)
    x, y = x + tangent * y, y - tangent * x
    scale = 1 / math.sqrt(x * x + y * y)
    return x * scale, y * scale


@kernel
def locate(car: Record, road: Array) -> None:
    """Follow the car along its road. The search is local, so where a road crosses itself it keeps its branch."""
    nearest = (road[car.point].x - car.x) ** 2 + (road[car.point].y - car.y) ** 2
    for step in (1, -1):
        while True:
            i = car.point + step
            i = 0 if i == len(road) else len(road) - 1 if i < 0 else i
            squared = (road[i].x - car.x) ** 2 + (road[i].y - car.y) ** 2
            if not squared < nearest:
                break
            car.point, nearest = i, squared
    at = road[car.point]
    forward = (car.x - at.x) * at.tangent_x + (car.y - at.y) * at.tangent_y
    right = (car.x - at.x) * at.tangent_y - (car.y - at.y) * at.tangent_x
    # The road is an arc here: a car on the inside of a bend covers more of it per metre.
    along = clip(forward / max(1 - at.curvature * right, 0.2), -SPACING, SPACING)
    station = car.point * SPACING + along
    car.distance += ahead_by(road, car.station, station)
    car.station = station
    car.offset = right - at.curvature * along * forward / 2
    across = car.heading_x * at.tangent_y - car.heading_y * at.tangent_x
    car.drift = _angle(across, car.heading_x * at.tangent_x + car.heading_y * at.tangent_y) - at.curvature * along


@kernel
def _angle(sine: float, cosine: float) -> float:
    """atan2 of a unit vector, by a series (within 0.001 rad) for the small angles of ordinary driving."""
    return sine * (1 + sine * sine / 6) if cosine > 0.92 else math.atan2(sine, cosine)
