"""What the `mpc` expert minimises: a sum of squared terms for each step of its plan."""

import math
from typing import NamedTuple

from dagger_envs.car import LENGTH, REAR_AXLE, STEER_AUTHORITY, WIDTH, full_lock
from dagger_envs.jit import Array, Record, clip, kernel
from dagger_envs.road import ahead_by, between, curvature_at
from dagger_experts.control import spare_beside
from dagger_experts.ilqr import DRIFT, OFFSET, ONE, PUSH, SPEED, STATION, STEER, WHEEL

PACE, CENTRING, HEADING, STEERING, CORNERING, PEDAL, SLIDING, EDGE, CAR_LEFT, CAR_RIGHT, TERMS = range(11)

# A term is a quantity times its weight. Being 1 m/s too slow weighs about 1.
CENTRING_WEIGHT = 0.7  # per m from the middle
HEADING_WEIGHT = 4.0  # per rad from the road's direction
STEERING_WEIGHT = 3.0  # per full lock that the wheel turns in a step
CORNERING_WEIGHT = 0.25  # per m/s² sideways
PEDAL_WEIGHT = 0.8  # per m/s²
SLIDING_WEIGHT = 3.0  # per m/s² over the planned grip
WALL_WEIGHT = 10.0  # per m inside the margin of an edge or a car
PATIENCE = 2.0  # m/s too slow from which the cost grows only linearly, so that it will wait for a gap
LEAST_CLEARANCE = 0.6  # m from a car, to which a narrow road can squeeze it
TAIL_TAPER, NOSE_TAPER = 0.35, 0.6  # m sideways per m, of the wedges behind and before a car


class Aims(NamedTuple):
    speed: float = 19.0  # m/s on a straight
    grip: float = 6.0  # m/s² that it plans to ask of the tyres at most
    clearance: float = 1.6  # m that it tries to keep from a car, where the road has room
    margin: float = 0.8  # m that it tries to keep from an edge
    horizon: float = 2.4  # s that it plans for


@kernel
def weigh(
    terms: Array, car: Record, steer: float, push: float, others: Array, sides: Array, road: Array, aims: Aims
) -> float:
    """One step's cost. Sets each row of `terms` to a term's value (at `ONE`) and its slopes."""
    terms[:] = 0.0
    error = car.speed - aims.speed
    squared = 1 + (error / PATIENCE) ** 2
    ease = 1 / math.sqrt(math.sqrt(squared))
    terms[PACE, ONE], terms[PACE, SPEED] = ease * error, ease * (1 + 1 / squared) / 2

    terms[CENTRING, ONE], terms[CENTRING, OFFSET] = CENTRING_WEIGHT * car.offset, CENTRING_WEIGHT
    course = car.drift + REAR_AXLE * curvature_at(road, car.station)
    terms[HEADING, ONE], terms[HEADING, DRIFT] = HEADING_WEIGHT * course, HEADING_WEIGHT
    terms[STEERING, ONE] = STEERING_WEIGHT * (steer - car.steer)
    terms[STEERING, STEER], terms[STEERING, WHEEL] = STEERING_WEIGHT, -STEERING_WEIGHT
    terms[PEDAL, ONE], terms[PEDAL, PUSH] = PEDAL_WEIGHT * push, PEDAL_WEIGHT

    _tyres(terms, car.speed, steer, push, aims.grip)
    i, j, part = between(road, car.station)
    half_width = road[i].half_width + part * (road[j].half_width - road[i].half_width)
    _edges(terms, car, half_width, aims.margin)
    for k in range(len(others)):
        # On a narrow road it asks for no more than fits, or it would rather follow than pass.
        spare = spare_beside(others[k], sides[k], half_width)
        clearance = min(aims.clearance, max(spare - aims.margin, spare / 2, LEAST_CLEARANCE))
        _car(terms, car, others[k], sides[k], road, clearance)
    cost = 0.0
    for m in range(TERMS):
        cost += terms[m, ONE] ** 2
    return cost


@kernel
def _tyres(terms: Array, speed: float, steer: float, push: float, grip: float) -> None:
    lock = full_lock(speed)
    by_steer = lock * speed**2
    by_speed = steer * 2 * speed * lock * (1 - by_steer / STEER_AUTHORITY)
    sideways = steer * by_steer  # m/s²
    terms[CORNERING, ONE] = CORNERING_WEIGHT * sideways
    terms[CORNERING, STEER], terms[CORNERING, SPEED] = (
        CORNERING_WEIGHT * by_steer,
        CORNERING_WEIGHT * by_speed,
    )
    asked = math.sqrt(sideways**2 + push**2)
    if asked > grip:
        scale = SLIDING_WEIGHT / asked
        terms[SLIDING, ONE], terms[SLIDING, PUSH] = SLIDING_WEIGHT * (asked - grip), scale * push
        terms[SLIDING, STEER], terms[SLIDING, SPEED] = (
            scale * sideways * by_steer,
            scale * sideways * by_speed,
        )


@kernel
def _edges(terms: Array, car: Record, half_width: float, margin: float) -> None:
    inside = abs(car.offset) + WIDTH / 2 + margin - half_width
    if inside > 0:
        terms[EDGE, ONE], terms[EDGE, OFFSET] = WALL_WEIGHT * inside, math.copysign(WALL_WEIGHT, car.offset)


@kernel
def _car(terms: Array, car: Record, other: Record, side: float, road: Array, clearance: float) -> None:
    """A car is a wall that tapers off at both ends, and always pushes towards `side`.

    A round obstacle would leave the optimiser balanced right behind it. Two wedges abreast form a funnel,
    which stops the car with room to pull out.
    """
    gap = ahead_by(road, car.station, other.station)
    taper = TAIL_TAPER if gap > 0 else -NOSE_TAPER
    beyond = max(abs(gap) - LENGTH, 0.0)
    rounded = math.sqrt(beyond**2 + 1.0)  # a corner in the wall would make the labels jump
    lever = clip(gap / 2, -LENGTH / 2, LENGTH / 2)  # m ahead of the centre, to the part nearest the other
    apart = side * (car.offset + lever * car.drift - other.offset)
    inside = WIDTH + clearance - abs(taper) * (rounded - 1.0) - apart
    term = CAR_LEFT if side > 0 else CAR_RIGHT  # on each side, the car that intrudes most counts
    if WALL_WEIGHT * inside > terms[term, ONE]:
        terms[term, ONE] = WALL_WEIGHT * inside
        terms[term, STATION] = WALL_WEIGHT * (taper * beyond / rounded + side * car.drift / 2 * (beyond == 0))
        terms[term, OFFSET], terms[term, DRIFT] = -WALL_WEIGHT * side, -WALL_WEIGHT * side * lever
