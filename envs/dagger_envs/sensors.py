"""What the learner sees: only what a car's own sensors and its map could tell it."""

import numpy as np

from dagger_envs.car import LENGTH, TOP_SPEED, WIDTH
from dagger_envs.jit import Array, Record, clip, kernel
from dagger_envs.road import SPACING, ahead_by, curvature_at, pose_at

Point = tuple[np.float32, np.float32]  # m ahead of the car, and to its right

RANGE = 50.0  # m
BEHIND = 8.0  # m back to which the radar keeps a car that is being passed
NEAR = 1.0  # m at which a ray reads 1

_half = np.radians([1, 3, 5, 7.5, 10, 13, 17, 22, 28, 35, 44, 55, 70, 90, 115, 145])
ANGLES = np.concatenate([-_half[::-1], _half])  # left to right, closest together straight ahead
_FORWARD, _RIGHT = np.cos(ANGLES).astype(np.float32), np.sin(ANGLES).astype(np.float32)
_SEAM = np.float32(-1e-5)  # so that no ray slips between two segments
PREVIEW = (2.0, 7.0, 13.0, 20.0, 28.0, 37.0)  # m ahead at which the map gives the road's curvature

# The observation's columns.
RAYS = len(ANGLES)
SPEED, STEER, OFFSET, DRIFT, BENDS = range(RAYS, RAYS + 5)
RADAR = BENDS + len(PREVIEW)  # the next car on the left, then the next on the right
NEARNESS, CAR_OFFSET, CAR_SPEED, PER_CAR = range(4)
SIZE = RADAR + 2 * PER_CAR

_ORDER = np.r_[RAYS - 1 : -1 : -1, RAYS:RADAR, RADAR + PER_CAR : SIZE, RADAR : RADAR + PER_CAR]
_SIGN = np.ones(SIZE, np.float32)
_SIGN[STEER:RADAR] = -1


def mirror(obs: Array, action: Array) -> tuple[Array, Array]:
    """The same moments in a world with left and right exchanged."""
    return np.asarray(obs)[..., _ORDER] * _SIGN, np.asarray(action) * np.array([-1, 1], np.float32)


@kernel
def sense(obs: Array, car: Record, others: Array, road: Array) -> None:
    for i in range(SIZE):
        obs[i] = NEAR / RANGE if i < RAYS else 0.0
    _see_edges(obs, car, road)
    for other in others:
        gap = ahead_by(road, car.station, other.station)
        if -BEHIND < gap < RANGE:
            _see_car(obs, car, other, road)
            slot = RADAR + PER_CAR * (other.offset > 0)
            nearness = (RANGE - gap) / (RANGE + BEHIND)
            if nearness > obs[slot + NEARNESS]:
                obs[slot + NEARNESS] = nearness
                obs[slot + CAR_OFFSET] = abs(other.offset) / 10
                obs[slot + CAR_SPEED] = other.speed / TOP_SPEED
    for i in range(RAYS):
        obs[i] = min(obs[i], np.float32(1))
    obs[SPEED] = car.speed / TOP_SPEED
    obs[STEER] = car.steer
    obs[OFFSET] = clip(car.offset / 10, -1.0, 1.0)
    obs[DRIFT] = clip(car.drift, -1.0, 1.0)
    for i in range(len(PREVIEW)):
        obs[BENDS + i] = clip(5 * curvature_at(road, car.station + PREVIEW[i]), -1.0, 1.0)


@kernel
def _relative(car: Record, x: float, y: float) -> Point:
    """A position in metres ahead of the car and to its right."""
    x, y = x - car.x, y - car.y
    return np.float32(x * car.heading_x + y * car.heading_y), np.float32(x * car.heading_y - y * car.heading_x)


@kernel
def _cast(obs: Array, a: Point, b: Point) -> None:
    """Shorten the rays that hit a segment, which faces the car if `a` is its left end.

    Rays hold NEAR / distance. That is linear in a ray's direction, so this loop needs no division.
    """
    area = a[0] * b[1] - a[1] * b[0]
    if area > 1e-6:
        scale = np.float32(NEAR) / area
        # Most segments lie wholly to one side of the car, where only half the rays point.
        if min(a[1], b[1]) < 0:
            for i in range(RAYS // 2):
                _shorten(obs, i, a, b, scale)
        if max(a[1], b[1]) > 0:
            for i in range(RAYS // 2, RAYS):
                _shorten(obs, i, a, b, scale)


@kernel
def _shorten(obs: Array, i: int, a: Point, b: Point, scale: np.float32) -> None:
    past_a = a[0] * _RIGHT[i] - a[1] * _FORWARD[i]
    before_b = b[1] * _FORWARD[i] - b[0] * _RIGHT[i]
    hit = (past_a + before_b) * scale if (past_a >= _SEAM) & (before_b >= _SEAM) else np.float32(0)
    obs[i] = hit if hit > obs[i] else obs[i]


@kernel
def _see_edges(obs: Array, car: Record, road: Array) -> None:
    k = car.point - int(BEHIND / SPACING)
    at = road[k]
    left, right = _relative(car, at.left_x, at.left_y), _relative(car, at.right_x, at.right_y)
    while k < car.point + RANGE / SPACING:
        k += 1 if k < car.point + 6 else 2 - (k & 1)  # far away, every second point is enough
        at = road[k if k < len(road) else k - len(road)]
        next_left, next_right = _relative(car, at.left_x, at.left_y), _relative(car, at.right_x, at.right_y)
        _cast(obs, left, next_left)
        _cast(obs, next_right, right)
        left, right = next_left, next_right


@kernel
def _see_car(obs: Array, car: Record, other: Record, road: Array) -> None:
    x, y, east, north = pose_at(road, other.station, other.offset)
    forward, right = LENGTH / 2, -WIDTH / 2
    corner = _relative(car, x + forward * east + right * north, y + forward * north - right * east)
    for forward, right in ((-LENGTH, -WIDTH), (-LENGTH, WIDTH), (LENGTH, WIDTH), (LENGTH, -WIDTH)):
        following = _relative(car, x + (forward * east + right * north) / 2, y + (forward * north - right * east) / 2)
        _cast(obs, corner, following)
        corner = following
