"""A receding-horizon driver: at every query it optimises a plan on the car's own model, by iterative LQR."""

from typing import Any, NamedTuple

import numpy as np

from dagger_envs.car import BRAKES, CAR, GRIP, LENGTH, STEER_RATE, full_lock, full_throttle, locate, move
from dagger_envs.jit import Array, Record, clip, kernel
from dagger_envs.road import ahead_by
from dagger_envs.sensors import RANGE
from dagger_envs.traffic import OTHER
from dagger_experts.control import passing_side, pedal_for
from dagger_experts.ilqr import CONTROLS, SIZE, STATE, STEER, backward, linearise
from dagger_experts.objective import TERMS, Aims, weigh
from dagger_experts.pid import Style, act
from dagger_experts.scripted import Scripted

STEPS = 16  # of a plan
ITERATIONS = 12  # at most
SETTLED = 1e-4  # the share of the cost that an iteration must save for another to follow
STRIDES = (1.0, 0.5, 0.2, 0.05)  # of the line search
GUESS = Style()  # of the driver whose path the optimiser starts from


class MPC(Scripted):
    """The `mpc` expert. Its keyword arguments are `Aims`'s."""

    def __init__(self, **aims: float) -> None:
        super().__init__(_drive, Aims(), aims)


class Problem(NamedTuple):
    road: Array
    forecast: Array  # the other cars at each step
    sides: Array  # on which to pass each
    aims: Aims
    seconds: float  # of a step


class Plan(NamedTuple):
    cars: Array  # the car before each step, and after the last
    controls: Array  # [steer, push] of each step
    slack: Array  # how far down and up each control could still go
    terms: Array  # of each step's cost


@kernel
def _drive(
    actions: Array, rows: Array, cars: Array, traffic: Array, points: Array, bounds: Array, settings: Any
) -> None:
    for i, row in enumerate(rows):
        car = cars[row]
        road = points[bounds[car.road] : bounds[car.road + 1]]
        plan = _optimise(car, _foresee(car, traffic[row], road, Aims(*settings)))
        actions[i, 0], actions[i, 1] = plan.controls[0, 0], pedal_for(plan.controls[0, 1], car.speed)


@kernel
def _foresee(car: Record, others: Array, road: Array, aims: Aims) -> Problem:
    """Cars keep their speed. Those that a learner cannot see are left out, and those behind, which yield."""
    gaps = [ahead_by(road, car.station, other.station) for other in others]
    seen = [j for j, gap in enumerate(gaps) if -LENGTH - 1.0 < gap < RANGE]
    seconds = aims.horizon / STEPS
    forecast, sides = np.empty((STEPS, len(seen)), OTHER), np.empty(len(seen))
    for i, j in enumerate(seen):
        sides[i] = passing_side(car, others[j], gaps[j], float(road[car.point].half_width))
        for k in range(STEPS):
            forecast[k, i] = others[j]
            forecast[k, i].station += others[j].speed * k * seconds
    return Problem(road, forecast, sides, aims, seconds)


@kernel
def _optimise(car: Record, problem: Problem) -> Plan:
    plan, trial = _blank(car), _blank(car)
    slopes, gains = np.zeros((STEPS, STATE, SIZE)), np.zeros((STEPS, CONTROLS, SIZE))
    cost = _guess(plan, problem)
    for _ in range(ITERATIONS):
        for k in range(STEPS):
            linearise(slopes[k], plan.cars[k], plan.cars[k + 1], problem.road, problem.seconds)
        backward(gains, plan.terms, slopes, plan.slack)
        before = cost
        for stride in STRIDES:
            tried = _forward(trial, plan, gains, stride, problem)
            if tried < cost:
                plan, trial, cost = trial, plan, tried
                break
        if before - cost <= SETTLED * before:
            break
    return plan


@kernel
def _blank(car: Record) -> Plan:
    cars = np.empty(STEPS + 1, CAR)
    cars[0] = car
    controls, slack = np.zeros((STEPS, CONTROLS)), np.zeros((STEPS, CONTROLS, 2))
    return Plan(cars, controls, slack, np.zeros((STEPS, TERMS, SIZE)))


@kernel
def _guess(plan: Plan, problem: Problem) -> float:
    """Start from what `pid` would do. The last plan would not serve: a learner may have driven since."""
    cost = 0.0
    for k in range(STEPS):
        car = plan.cars[k]
        steer, pedal = act(car, problem.forecast[k], problem.road, GUESS)
        cost += _step(plan, k, steer, pedal * (full_throttle(car.speed) if pedal > 0 else BRAKES), problem)
    return cost


@kernel
def _forward(plan: Plan, old: Plan, gains: Array, stride: float, problem: Problem) -> float:
    """Make `plan` go `stride` of the way from `old` to the optimum in `gains`, and give its cost."""
    cost = 0.0
    for k in range(STEPS):
        car, was = plan.cars[k], old.cars[k]
        change = (  # in the order of `ilqr`'s vector
            stride,
            car.distance - was.distance,
            car.offset - was.offset,
            car.drift - was.drift,
            car.speed - was.speed,
            car.steer - was.steer,
        )
        steer = push = 0.0
        for j in range(STATE):
            steer += gains[k, 0, j] * change[j]
            push += gains[k, 1, j] * change[j]
        push += gains[k, 1, STEER] * steer
        cost += _step(plan, k, old.controls[k, 0] + steer, old.controls[k, 1] + push, problem)
    return cost


@kernel
def _step(plan: Plan, k: int, steer: float, push: float, problem: Problem) -> float:
    """Drive step `k` of `plan`, within what the car can do, and give its cost."""
    road, forecast, sides, aims, seconds = problem
    car = plan.cars[k]
    lock = GRIP / max(full_lock(car.speed) * car.speed**2, GRIP)  # more would only slide
    left, right = car.steer - STEER_RATE * seconds, car.steer + STEER_RATE * seconds
    steer = _limit(plan, k, 0, steer, clip(-lock, left, right), clip(lock, left, right))
    push = _limit(plan, k, 1, push, -min(BRAKES, car.speed / seconds), full_throttle(car.speed))
    plan.cars[k + 1] = car
    move(plan.cars[k + 1], steer, pedal_for(push, car.speed), seconds)
    locate(plan.cars[k + 1], road)
    return weigh(plan.terms[k], car, steer, push, forecast[k], sides, road, aims)


@kernel
def _limit(plan: Plan, k: int, control: int, value: float, low: float, high: float) -> float:
    plan.controls[k, control] = value = clip(value, low, high)
    plan.slack[k, control, 0], plan.slack[k, control, 1] = low - value, high - value
    return value
