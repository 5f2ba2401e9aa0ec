"""A road is a closed loop of evenly spaced points along its middle.

The map has x to the east and y to the north. Everything sideways (offsets, curvature, steering) is
positive to the right.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dagger_envs.jit import Array, kernel

SPACING = 2.0  # m between points, to within the stretch that closes the loop

POINT = np.dtype(
    [
        ("x", "f4"),
        ("y", "f4"),
        ("tangent_x", "f4"),
        ("tangent_y", "f4"),
        ("curvature", "f4"),  # 1/m
        ("half_width", "f4"),  # m
        ("left_x", "f4"),  # the two edges
        ("left_y", "f4"),
        ("right_x", "f4"),
        ("right_y", "f4"),
    ]
)


class Atlas(NamedTuple):
    """A set of roads. Road `i` is `points[bounds[i]:bounds[i + 1]]`."""

    points: Array
    bounds: Array
    origin: tuple[float, float] = (0.0, 0.0)  # added to give map positions; keeps float32 precise

    @classmethod
    def of(cls, roads: Sequence[Array], origin: tuple[float, float] = (0.0, 0.0)) -> "Atlas":
        return cls(np.concatenate(roads), np.cumsum([0, *map(len, roads)]), origin)


def lay(middle: Array, half_width: Array) -> Array:
    """The road through `middle`: complex positions x + iy, `SPACING` apart."""
    ahead = np.roll(middle, -1) - middle
    behind = np.roll(ahead, 1)
    tangent = (ahead + behind) / np.abs(ahead + behind)
    left, right = middle + 1j * tangent * half_width, middle - 1j * tangent * half_width
    road = np.empty(len(middle), POINT)
    for name, line in {"": middle, "tangent_": tangent, "left_": left, "right_": right}.items():
        road[f"{name}x"], road[f"{name}y"] = line.real, line.imag
    road["curvature"] = -np.angle(ahead / behind) / SPACING
    road["half_width"] = half_width
    return road


@kernel
def between(road: Array, station: float) -> tuple[int, int, float]:
    """The points before and after `station` (m from point 0, less than a lap out of range), and how far on."""
    at = station / SPACING + len(road)
    before = int(at)
    part = at - before
    while before >= len(road):
        before -= len(road)
    return before, before + 1 if before + 1 < len(road) else 0, part


@kernel
def curvature_at(road: Array, station: float) -> float:
    i, j, part = between(road, station)
    return float(road[i].curvature + part * (road[j].curvature - road[i].curvature))


@kernel
def pose_at(road: Array, station: float, offset: float) -> tuple[float, float, float, float]:
    """The position `offset` to the right of the middle at `station`, and the road's direction there."""
    i, j, part = between(road, station)
    a, b = road[i], road[j]
    east = a.tangent_x + part * (b.tangent_x - a.tangent_x)
    north = a.tangent_y + part * (b.tangent_y - a.tangent_y)
    return a.x + part * (b.x - a.x) + offset * north, a.y + part * (b.y - a.y) - offset * east, east, north


@kernel
def ahead_by(road: Array, station: float, other: float) -> float:
    """How far `other` lies ahead of `station`, the short way round the loop."""
    lap = len(road) * SPACING
    gap = other - station
    return gap - lap if gap > lap / 2 else gap + lap if gap < -lap / 2 else gap
