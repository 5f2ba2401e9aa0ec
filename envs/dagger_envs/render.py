"""The picture from above. It follows the car, heading up. Positions are complex, x + iy, in metres."""

import cmath
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dagger_envs import rules, sensors
from dagger_envs.car import LENGTH, WIDTH
from dagger_envs.jit import Array, Record
from dagger_envs.road import SPACING
from dagger_envs.world import World

SIZE = (640, 480)  # pixels
CAR_AT = 320 + 400j  # pixels from the top left
ZOOM = 8.0  # pixels a metre
GRASS, MOWN, VERGE, ASPHALT = (104, 152, 88), (110, 159, 93), (170, 172, 128), (62, 66, 74)
PAINT, KERB, DARK, GLASS = (236, 238, 236), (208, 62, 56), (22, 25, 30), (34, 46, 62)
DRIVEN, MOVING, PARKED = (255, 190, 30), (66, 160, 250), (190, 195, 204)
SHADOW, PANEL, RAY = (0, 10, 0, 60), (16, 20, 26, 215), (255, 226, 130, 50)
HIT, FAINT = (255, 214, 90), (120, 128, 138)
LEAVES = ((52, 108, 62), (66, 124, 62), (44, 98, 66))

_FINE = 3  # it is drawn this many times too large and then reduced, which smooths the edges
_PIECE = 16  # half-steps of road that are drawn together
_CELL = 32.0  # m, the side of a square in the index of pieces
_MARGIN = 28.0  # m beyond its road's edge that a piece's trees reach
_OWN = 80.0  # m along the road, either way, that count as the car's own stretch
_ENDINGS = {
    rules.FINISHED: "Finished",
    rules.COLLISION: "Collision",
    rules.OFF_ROAD: "Off the road",
    rules.TIMEOUT: "Out of time",
}
_DISC = np.exp(2j * np.pi * np.arange(20) / 20)

Colour: TypeAlias = tuple[int, ...]
Shape: TypeAlias = tuple[Colour, Array]  # a polygon


class Scenery:
    """A road cut into pieces and indexed by place, so that a frame's cost does not depend on its length."""

    def __init__(self, road: Array) -> None:
        self.middle = _doubled(road["x"] + 1j * road["y"].astype(float))
        self.tangent = np.exp(1j * np.angle(_doubled(road["tangent_x"] + 1j * road["tangent_y"])))
        self.half_width = _doubled(road["half_width"])
        self.bend = np.repeat(np.max([np.roll(abs(road["curvature"]), k) for k in range(-2, 3)], axis=0), 2)
        self.lap, self.reach = len(road) * SPACING, float(self.half_width.max()) + _MARGIN
        self._cells: dict[tuple[float, float], list[int]] = defaultdict(list)
        for start, at in zip(range(0, len(self.middle), _PIECE), self.middle[::_PIECE], strict=True):
            self._cells[at.real // _CELL, at.imag // _CELL].append(start)
        self.piece, self.trees = cache(self._piece), cache(self._trees)

    def at(self, stations: Array) -> Array:
        """The middle of the road, to the nearest metre along it."""
        return np.asarray(self.middle.take((2 * stations / SPACING).astype(int), mode="wrap"))

    def near(self, place: complex, radius: float) -> list[int]:
        """Where the pieces within `radius` start."""
        low, high = (place - radius * (1 + 1j)) / _CELL, (place + radius * (1 + 1j)) / _CELL
        xs, ys = np.arange(low.real // 1, high.real), np.arange(low.imag // 1, high.imag)
        found = (start for cell in product(xs, ys) for start in self._cells.get(cell, ()))
        return sorted(start for start in found if abs(self.middle[start] - place) < radius)

    def pose(self, station: float) -> tuple[complex, complex, float]:
        """The middle, the direction and the half-width there."""
        at, part = divmod(2 * station / SPACING, 1)
        i, j = int(at) % len(self.middle), int(at + 1) % len(self.middle)
        middle, tangent = (line[i] + part * (line[j] - line[i]) for line in (self.middle, self.tangent))
        return middle, tangent, self.half_width[i]

    def _piece(self, start: int) -> list[Shape]:
        points = np.arange(start, min(start + _PIECE, len(self.middle)) + 1) % len(self.middle)
        middle, left, half = self.middle[points], 1j * self.tangent[points], self.half_width[points]

        def band(one: Array | float, other: Array | float, part: slice = slice(None)) -> Array:
            return np.append((middle + left * one)[part], (middle + left * other)[part][::-1])

        shapes: list[Shape] = [(ASPHALT, band(-half, half))]
        shapes += [(PAINT, band(-0.08, 0.08, slice(k, k + 4))) for k in range(2, len(points) - 4, 8)]
        for side in (-1, 1):
            shapes.append((VERGE, band(side * half, side * (half + 0.9))))
            shapes.append((PAINT, band(side * (half - 0.2), side * half)))
            for k in np.flatnonzero(self.bend[points[:-1]] > 1 / 45):
                kerb = band(side * half, side * (half + 0.8), slice(k, k + 2))
                shapes.append((KERB if k % 2 else PAINT, kerb))
        return shapes

    def _trees(self, start: int) -> list[Shape]:
        rng, shapes = np.random.default_rng(start), list[Shape]()
        for _ in range(rng.integers(1, 5)):
            aside = rng.choice([-1j, 1j]) * (self.half_width[start] + rng.uniform(6, _MARGIN - 6))
            place = self.middle[start] + self.tangent[start] * (aside + rng.uniform(-8, 8))
            radius, leaves = rng.uniform(1.3, 2.6), LEAVES[rng.integers(len(LEAVES))]
            points = np.add.outer(self.near(place, self.reach), range(_PIECE)).astype(int) % len(self.middle)
            if (abs(self.middle[points] - place) > self.half_width[points] + radius + 2.5).all():
                crown = radius * _DISC * rng.uniform(0.92, 1.06, len(_DISC))
                shapes += [(SHADOW, place + crown + radius * (0.3 - 0.3j)), (leaves, place + crown)]
                shapes.append((tuple(c + 14 for c in leaves), place + 0.6 * crown - radius * (0.15 - 0.15j)))
        return shapes


_SCENERY: WeakKeyDictionary[World, dict[int, Scenery]] = WeakKeyDictionary()


def top_down(world: World, row: int) -> Array:
    """What car `row` and its surroundings look like now: RGB, of shape (480, 640, 3)."""
    car, known = world.cars[row], _SCENERY.setdefault(world, {})
    if car["road"] not in known:
        known[car["road"]] = Scenery(world.road(row))
    scenery = known[car["road"]]
    place, heading = complex(car["x"], car["y"]), complex(car["heading_x"], car["heading_y"]) or 1j

    def pixels(points: Array) -> list[float]:
        return _flat(CAR_AT - 1j * ZOOM * ((points - place) / heading).conj())

    image = Image.new("RGB", (SIZE[0] * _FINE, SIZE[1] * _FINE), GRASS)
    # Blending is slow, so only what is translucent goes through `glaze`.
    paint, glaze = ImageDraw.Draw(image), ImageDraw.Draw(image, "RGBA")
    for colour, polygon in _scene(scenery, car, world.traffic[row], place + heading * 20):
        (paint if len(colour) == 3 else glaze).polygon(pixels(polygon), colour)
    ranges = sensors.NEAR / np.maximum(world.obs[row, : sensors.RAYS], sensors.NEAR / sensors.RANGE)
    for end in place + heading * ranges * np.exp(-1j * sensors.ANGLES):
        glaze.line(pixels(np.array([place, end])), RAY, _FINE)
        if abs(end - place) < 0.99 * sensors.RANGE:
            paint.polygon(pixels(end + 0.2 * _DISC[::2]), HIT)
    for colour, polygon in _car(place, heading, DRIVEN, car["steer"]):
        glaze.polygon(pixels(polygon), colour)
    _minimap(glaze, scenery, car)
    _gauges(glaze, car)
    return np.array(image.reduce(_FINE))


def _scene(scenery: Scenery, car: Record, others: Array, centre: complex) -> Iterator[Shape]:
    """Everything but the driven car within sight of `centre`, from the ground up."""
    sight, lap = abs(complex(*SIZE)) / 2 / ZOOM, scenery.lap
    for south in 16 * np.arange((centre.imag - sight) // 16, (centre.imag + sight) // 16 + 1):
        yield MOWN, centre.real + 1j * south + np.array([-sight, sight, sight + 8j, 8j - sight])
    pieces = scenery.near(centre, sight + scenery.reach)
    for start in pieces:
        yield from scenery.trees(start)
    seen = others[abs(scenery.at(others["station"]) - centre) < sight + LENGTH]
    to_go = car["route"] - car["distance"]

    def is_own(station: float, within: float) -> bool:
        return bool(abs((station - car["station"] + lap / 2) % lap - lap / 2) < within)

    # Where the road crosses itself, the car's own stretch is the bridge, and covers the other's traffic.
    for own in (False, True):
        for start in pieces:
            if is_own(start * SPACING / 2, _OWN) == own:
                yield from scenery.piece(start)
        if own and to_go < _OWN:
            yield from _finish(*scenery.pose(car["station"] + to_go))
        for other in seen:
            if is_own(other["station"], _OWN + _PIECE * SPACING / 2 + LENGTH) == own:
                middle, tangent, _ = scenery.pose(other["station"])
                colour = MOVING if other["cruise"] else PARKED
                yield from _car(middle - 1j * tangent * other["offset"], tangent, colour)


def _finish(middle: complex, tangent: complex, half_width: float) -> Iterator[Shape]:
    count = round(2 * half_width / 0.7)
    side = 2 * half_width / count
    for along, across in product(range(3), range(count)):
        square = (along + 1j * across + np.array([0, 1, 1 + 1j, 1j])) * side - 1j * half_width
        yield DARK if (along + across) % 2 else PAINT, middle + tangent * square


def _symmetric(*left: complex) -> Array:
    """A part of a car from its left half, given in half-lengths forward and half-widths to the left."""
    half = np.real(left) * LENGTH / 2 + 1j * np.imag(left) * WIDTH / 2
    return np.append(half, half[::-1].conj())


_BODY = _symmetric(1 + 0.45j, 0.94 + 0.8j, 0.76 + 1j, -0.85 + 1j, -0.97 + 0.85j, -1 + 0.55j)
_CABIN = _symmetric(0.52 + 0.3j, 0.44 + 0.8j, -0.66 + 0.76j, -0.72 + 0.3j)
_ROOF = _symmetric(0.14 + 0.6j, -0.46 + 0.6j)
_WHEEL = _symmetric(0.17 + 0.15j, -0.17 + 0.15j)


def _car(place: complex, heading: complex, colour: Colour, steer: float = 0.0) -> Iterator[Shape]:
    yield SHADOW, place + heading * _BODY * 1.04 + (0.25 - 0.25j)
    for axle, side in product((-1, 1), repeat=2):
        hub = complex(0.3 * LENGTH * axle, 0.46 * WIDTH * side)
        yield DARK, place + heading * (hub + _WHEEL * cmath.rect(1, -0.6 * steer * (axle > 0)))
    for shade, part in ((colour, _BODY), (GLASS, _CABIN), (colour, _ROOF)):
        yield shade, place + heading * part


def _minimap(draw: ImageDraw.ImageDraw, scenery: Scenery, car: Record) -> None:
    """The whole road, north up, with what is left of the route in white."""
    outline = scenery.at(np.linspace(0, scenery.lap, 400))
    low, high = (complex(f(outline.real), f(outline.imag)) for f in (np.min, np.max))
    zoom = 92 / max((high - low).real, (high - low).imag)
    centre = complex(SIZE[0] - 68, 68)
    to_go = np.clip(car["route"] - car["distance"], 0, scenery.lap)
    route = scenery.at(car["station"] + np.linspace(0, to_go, 200))
    outline, route = (centre + zoom * (line - (low + high) / 2).conj() for line in (outline, route))
    draw.rounded_rectangle(_flat(centre + np.array([-56, 56]) * (1 + 1j)), 8 * _FINE, PANEL)
    draw.line(_flat(outline), FAINT, 2 * _FINE)
    draw.line(_flat(route), PAINT, 2 * _FINE)
    draw.polygon(_flat(route[-1] + 2.5 * _DISC), PAINT)
    draw.polygon(_flat(route[0] + 3.5 * _DISC), DRIVEN)


def _gauges(draw: ImageDraw.ImageDraw, car: Record) -> None:
    done = float(np.clip(car["distance"], 0, car["route"]))
    status = _ENDINGS.get(car["ending"], f"{done:.0f} of {car['route']:.0f} m")
    draw.rounded_rectangle(_flat(np.array([12 + 12j, 140 + 88j])), 8 * _FINE, PANEL)
    for text, at, size, colour, anchor in (
        (f"{3.6 * car['speed']:.0f}", 60 + 46j, 30, PAINT, "rs"),
        ("km/h", 66 + 46j, 13, PARKED, "ls"),
        (status, 24 + 78j, 12, PARKED, "ls"),
    ):
        draw.text((at.real * _FINE, at.imag * _FINE), text, colour, _font(size * _FINE), anchor)
    for colour, share in ((FAINT, 1), (DRIVEN, done / max(car["route"], 1))):
        draw.rounded_rectangle(_flat(np.array([24 + 56j, 28 + 100 * share + 60j])), 2 * _FINE, colour)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _flat(pixels: Array) -> list[float]:
    """Pixels of the finished picture, as the coordinates that Pillow draws at."""
    flat: list[float] = (pixels * _FINE).view(float).tolist()
    return flat


def _doubled(values: Array) -> Array:
    """A loop with a cubic's value put between each two, so that tight bends look round."""
    halfway = (9 * (values + np.roll(values, -1)) - np.roll(values, 1) - np.roll(values, -2)) / 16
    return np.stack([values, halfway], axis=1).ravel()
