"""The control laws that the scripted experts share."""

import math

from dagger_envs.car import BRAKES, DRAG, REAR_AXLE, WIDTH, full_lock, full_throttle
from dagger_envs.jit import Array, Record, clip, kernel
from dagger_envs.road import SPACING, curvature_at

EARLY = 8.0  # m before a bend at which to be at its speed, since the pedal lags


@kernel
def steer_to(car: Record, road: Array, offset: float, lookahead: float) -> float:
    """Follow the road at `offset`: its curvature fed forward, and PD feedback on the sideways error.

    The error closes over about `lookahead` seconds.
    """
    bend = curvature_at(road, car.station + 0.5 + 0.1 * car.speed)
    bend /= max(1 - bend * car.offset, 0.4)
    reach = 2.0 + lookahead * car.speed
    approach = clip((offset - car.offset) / reach, -0.7, 0.7)
    # In a steady bend the nose points outwards of the path, by the slip angle of the bicycle model.
    course = car.drift + REAR_AXLE * bend
    return clip((bend + 3.0 / reach * (approach - course)) / full_lock(car.speed), -1.0, 1.0)


@kernel
def pedal_to(car: Record, speed: float, gain: float) -> float:
    """Proportional speed control, with drag fed forward."""
    return pedal_for(gain * (speed - car.speed) + DRAG * car.speed**2, car.speed)


@kernel
def pedal_for(push: float, speed: float) -> float:
    """The pedal that gives an acceleration of `push`, before drag."""
    return clip(push / (full_throttle(speed) if push > 0 else BRAKES), -1.0, 1.0)


@kernel
def bend_speed(road: Array, station: float, top: float, cornering: float, braking: float) -> float:
    """The highest speed from which every bend ahead can be met, within the two accelerations."""
    squared = top * top
    sight = min(EARLY + squared / (2 * braking), len(road) * SPACING)
    for k in range(int(station / SPACING) - 4, int((station + sight) / SPACING)):
        ahead = k * SPACING - station
        # A bend lets go gradually once it is behind, so that the pedal does not jump.
        distance = max(ahead - EARLY, -2 * ahead, 0.0)
        bend = max(abs(road[k if k < len(road) else k % len(road)].curvature), 1e-4)
        squared = min(squared, cornering / bend + 2 * braking * distance)
    return math.sqrt(squared)


@kernel
def passing_side(car: Record, other: Record, gap: float, half_width: float) -> float:
    """1 to pass on the right of `other`, -1 on its left.

    That is the side of the road's middle, unless the car is already on the other and too near to cross.
    """
    outwards = math.copysign(1.0, other.offset)
    fits = spare_beside(other, outwards, half_width) > 0.3
    outside = outwards * (car.offset - other.offset) > 0.6 + 0.1 * max(gap, 0.0)
    return outwards if fits and outside else -outwards


@kernel
def spare_beside(other: Record, side: float, half_width: float) -> float:
    """The metres left over, to share between `other` and the edge, when passing on `side`."""
    return float(half_width - side * other.offset - 1.5 * WIDTH)
