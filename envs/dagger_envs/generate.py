"""Seeded roads: irregular polygons whose corners are rounded into bends."""

from functools import cache

import numpy as np

from dagger_envs.jit import Array
from dagger_envs.road import SPACING, Atlas, lay

SETS = {"train": range(256), "test": range(256, 512)}  # road seeds
TIGHTEST, WIDEST = 10.0, 120.0  # m, the radius of a bend
WIDTH, WIDTH_SWING = 8.0, 1.0  # m


@cache
def generated(name: str) -> Atlas:
    return Atlas.of([generate(seed) for seed in SETS[name]])


def generate(seed: int) -> Array:
    rng = np.random.default_rng(seed)
    while (middle := _rounded(_polygon(rng), rng)) is None:
        pass
    lap = np.linspace(0, 2 * np.pi, len(middle), endpoint=False)
    width = WIDTH + WIDTH_SWING * np.sin(rng.integers(2, 6) * lap + rng.uniform(0, 2 * np.pi))
    return lay(middle, width / 2)


def _polygon(rng: np.random.Generator) -> Array:
    """Corners in order of their angle round a centre, so that no two sides cross."""
    count = rng.integers(12, 19)
    angles = (np.arange(count) + rng.uniform(-0.3, 0.3, count)) * 2 * np.pi / count
    corners: Array = rng.uniform(110, 240, count) * np.exp(1j * angles * rng.choice([-1, 1]))
    corners.real *= rng.uniform(1, 1.5)
    return corners


def _rounded(corners: Array, rng: np.random.Generator) -> Array | None:
    """Evenly spaced points along straights and arcs, or None if a corner has no room for the tightest bend."""
    out = np.roll(corners, -1) - corners
    into = np.roll(out, 1)
    turn = np.angle(out / into)
    cut = np.tan(np.abs(turn) / 2)  # of each side, per metre of radius
    room = np.minimum(np.abs(out), np.abs(into)) / 2 / cut
    if room.min() < TIGHTEST:
        return None
    radius = np.clip(np.exp(rng.uniform(np.log(0.7 * TIGHTEST), np.log(WIDEST), len(corners))), TIGHTEST, room)
    arc, cut = radius * np.abs(turn), radius * cut
    ends = np.cumsum(arc + np.abs(out) - cut - np.roll(cut, -1))  # of each arc and the straight after it
    along = np.linspace(0, ends[-1], round(ends[-1] / SPACING), endpoint=False)
    k = np.searchsorted(ends, along, side="right")
    along -= np.append(0, ends)[k]
    curved = np.minimum(along, arc[k])
    bend = np.copysign(radius, turn)[k]
    swept = np.exp(1j * curved / bend)
    local = 1j * bend * (1 - swept) + (along - curved) * swept - cut[k]
    middle: Array = corners[k] + local * (into / np.abs(into))[k]
    return middle
