"""The backward pass of iterative LQR, and the car's model to first order.

Every matrix is over one vector: a constant 1, then changes to the state, then changes to the controls.
The constant lets one matrix hold a quadratic's gradient and Hessian, and one row a step and its feedback.
"""

import math

import numpy as np

from dagger_envs.car import DRAG, REAR_AXLE, STEER_AUTHORITY, full_lock
from dagger_envs.jit import Array, Record, clip, kernel
from dagger_envs.road import curvature_at

ONE, STATION, OFFSET, DRIFT, SPEED, WHEEL, STEER, PUSH, SIZE = range(9)  # PUSH is the pedal in m/s²
STATE = STEER  # the entries before this one carry over to the next step
CONTROLS = SIZE - STATE


@kernel
def linearise(slopes: Array, car: Record, after: Record, road: Array, seconds: float) -> None:
    """Set `slopes[i, j]` to how entry `i` of the state `after` a step changes with entry `j` before it."""
    lock = full_lock(car.speed)
    turn = after.steer * lock  # 1/m
    travel = (car.speed + after.speed) / 2 * seconds
    bend, next_bend = curvature_at(road, car.station), curvature_at(road, after.station)
    stretch = 1 / max(1 - (bend * car.offset + next_bend * after.offset) / 2, 0.4)
    course = (car.drift + after.drift) / 2 + turn * REAR_AXLE
    along, across = math.cos(course) * stretch, math.sin(course)
    for j in range(SIZE):  # the chain rule: d_x is the slope of x
        d_speed = (j == SPEED) * (1 - 2 * DRAG * car.speed * seconds) + (j == PUSH) * seconds
        d_travel = ((j == SPEED) + d_speed) / 2 * seconds
        d_turn = (j == STEER) * lock + (j == SPEED) * turn * lock * -2 * car.speed / STEER_AUTHORITY
        d_station = (j == STATION) + along * (d_travel + travel * stretch * bend * (j == OFFSET))
        d_station -= travel * stretch * across * ((j == DRIFT) + d_turn * (REAR_AXLE + travel / 2))
        d_road = next_bend * d_station - bend * (j == STATION)  # of the angle that the road turns through
        d_drift = (j == DRIFT) + d_turn * travel + turn * d_travel - d_road
        d_course = ((j == DRIFT) + d_drift) / 2 + d_turn * REAR_AXLE
        slopes[ONE, j] = j == ONE
        slopes[STATION, j] = d_station
        slopes[OFFSET, j] = (j == OFFSET) + across * d_travel + travel * along / stretch * d_course
        slopes[DRIFT, j] = d_drift
        slopes[SPEED, j] = d_speed
        slopes[WHEEL, j] = j == STEER


@kernel
def backward(gains: Array, terms: Array, slopes: Array, slack: Array) -> None:
    """Set `gains[k, control]` to the change that minimises the squares of `terms` from step `k` on.

    `slack[k, control]` is how far down and up a control can still go.
    """
    cost, carried = np.zeros((SIZE, SIZE)), np.zeros((STATE, SIZE))
    for k in range(len(terms) - 1, -1, -1):
        # The cost of the later steps, seen from before this one, and then this step's own.
        carried[:] = 0.0
        for i in range(STATE):
            for m in range(STATE):
                for j in range(SIZE):
                    carried[i, j] += cost[i, m] * slopes[k, m, j]
        cost[:] = 0.0
        for m in range(STATE):
            for i in range(SIZE):
                for j in range(SIZE):
                    cost[i, j] += slopes[k, m, i] * carried[m, j]
        for m in range(terms.shape[1]):
            for i in range(SIZE):
                for j in range(SIZE):
                    cost[i, j] += terms[k, m, i] * terms[k, m, j]
        # Solve for each control in terms of the entries before it, and substitute.
        for control in range(CONTROLS - 1, -1, -1):
            c = STATE + control
            best = -cost[c, ONE] / cost[c, c]
            step = clip(best, slack[k, control, 0], slack[k, control, 1])
            for j in range(c):  # a control at its limit gives no feedback
                gains[k, control, j] = -cost[c, j] / cost[c, c] if step == best else 0.0
            gains[k, control, ONE] = step
            for i in range(c):
                pull = cost[i, c] + gains[k, control, i] * cost[c, c]
                for j in range(c):
                    cost[i, j] += gains[k, control, i] * cost[c, j] + pull * gains[k, control, j]
