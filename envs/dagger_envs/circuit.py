"""A real circuit as a road: evenly spaced, smooth, centred between its edges, and with no folded edge."""

import math
import os
import warnings
from functools import lru_cache
from numbers import Real
from pathlib import Path

import numpy as np

from dagger_envs.jit import Array
from dagger_envs.road import SPACING, Atlas, lay
from dagger_envs.trackfile import Fault, Survey, read

SHORTEST, LONGEST = 150.0, 100_000.0  # m round a lap
NARROWEST = 6.5  # m, in which the car can still pass another
MODEL_WIDTH, MODEL_LAP, MODEL_SCALE = 3.5, 1000.0, 10.0  # a track within both sizes (m) is a scale model
TIGHTEST = 6.0  # m, the radius to which a sharper corner is eased
INNER_RADIUS = 1.0  # m that the inside edge of a bend keeps
TAPER = 0.15  # m of half-width for each metre along, where a bend narrows the road
SMOOTHING = 2.5  # m, the standard deviation of the Gaussian that takes out a survey's noise
_FINE = 0.5  # m between points while the line is worked on


def circuit(path: str | os.PathLike[str], scale: float | None = None) -> Atlas:
    """The circuit in a CSV file, with every length multiplied by `scale`, or else a `ValueError`."""
    if scale is not None and not (isinstance(scale, Real) and 0 < scale < math.inf):
        raise ValueError(f"track_scale is {scale!r}, but must be a positive number.")
    file = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises on an unknown user)
    try:
        if not file.is_file():
            cause = "it is a folder" if file.is_dir() else "there is no such file"
            raise Fault(f"{cause}. A track is one CSV file, or 'train' or 'test', the generated sets of roads.")
        status = file.stat()
        atlas, used = _load(file.resolve(), (status.st_mtime_ns, status.st_size), scale)
    except OSError as error:
        raise ValueError(f"Track {path}: it cannot be read ({error.strerror}).") from None
    except Fault as fault:
        raise ValueError(f"Track {path}{f', line {fault.line}' if fault.line else ''}: {fault}") from None
    if scale is None and used != 1:
        warnings.warn(
            f"Track {path} is a scale model that the car does not fit, so it is enlarged {used:g} times. "
            "Pass track_scale to choose the factor.",
            stacklevel=2,
        )
    return atlas


@lru_cache(maxsize=32)
def _load(file: Path, version: tuple[int, int], scale: float | None) -> tuple[Atlas, float]:
    """The road and its scale. `version` only keeps an edited file from being found in the cache."""
    survey = _loop(read(file))
    scale = _scale(survey, scale)
    origin = np.round(survey.centre.mean() * scale)
    centre = survey.centre * scale - origin
    # A track's rows, which are resampled together: place, right width, left width and line in the file.
    track = _spline(np.array([centre, survey.right * scale, survey.left * scale, survey.line]))
    track[:3] = [_blur(row, SMOOTHING / _FINE) for row in track[:3]]
    track[0] += 1j * _tangents(track[0]) * _blur(track[2] - track[1], SMOOTHING / _FINE) / 2
    middle, right, left, _ = _eased(_even(track, SPACING))
    road = lay(middle, _unfolded(middle, (right + left).real / 2))
    return Atlas.of([road], (float(origin.real), float(origin.imag))), scale


def _loop(survey: Survey) -> Survey:
    """The distinct points of a closed lap."""
    centre = survey.centre
    if (far := np.maximum(np.abs(centre), np.maximum(survey.right, survey.left)) > 1e12).any():
        raise Fault("a number there is too large for a place or a width.", survey.line[far.argmax()])
    steps = np.abs(np.diff(centre))
    same = 1e-6 * steps.sum()  # a repeated point may have been rounded differently
    gap = abs(centre[-1] - centre[0])
    distinct = np.append(True, steps > same)
    distinct[np.flatnonzero(distinct)[-1]] = gap > same
    loop = Survey(*(column[distinct] for column in survey))
    if len(loop.centre) < 4:
        raise Fault(
            f"a lap needs at least 4 different points, and it has {max(len(loop.centre), 1)}.",
            survey.line[-1],
        )
    if gap > max(2 * steps.max(), 2 * (survey.right[0] + survey.left[0])):
        raise Fault(
            f"the path is open: it ends {gap:,.0f} m from its start. A track is a whole lap. "
            "If a straight joins the two ends, repeat the first point after the last.",
            survey.line[-1],
        )
    return loop


def _scale(survey: Survey, scale: float | None) -> float:
    """The factor to enlarge by, once it is sure that the car fits the result."""
    steps = np.abs(survey.centre - np.roll(survey.centre, 1))
    widths = survey.right + survey.left
    lap, narrowest, typical = float(steps.sum()), float(widths.min()), float(np.median(widths))
    if narrowest < 1e-6:
        raise Fault("the road has no width there.", survey.line[widths.argmin()])
    if lap < 4 * typical:
        raise Fault(f"the lap is {lap:.3g} long but {typical:.3g} wide. Give x and y in metres, not in degrees.")
    if scale is None:
        scale = MODEL_SCALE if typical < MODEL_WIDTH and lap < MODEL_LAP else 1.0
    scaled = f"at track_scale={scale:g} " if scale != 1 else ""
    least = max(NARROWEST / narrowest, SHORTEST / lap)
    advice = f"Pass track_scale={math.ceil(10 * least) / 10:g} or more."
    if lap * scale > LONGEST:
        raise Fault(
            f"{scaled}the lap is {lap * scale / 1000:,.0f} km, and the limit is {LONGEST / 1000:g} km. Check "
            "the point on this line, the furthest from the one before, or pass a smaller track_scale.",
            survey.line[steps.argmax()],
        )
    if narrowest * scale < NARROWEST - 1e-9:
        raise Fault(
            f"{scaled}the road is {narrowest * scale:.3g} m wide, and passing a car takes {NARROWEST:g} m. {advice}",
            survey.line[widths.argmin()],
        )
    if lap * scale < SHORTEST:
        raise Fault(f"{scaled}the lap is {lap * scale:.0f} m, and the shortest is {SHORTEST:g} m. {advice}")
    return float(scale)


def _tangents(line: Array) -> Array:
    """Unit directions. The longer of a point's two chords counts for more, so straights stay straight."""
    direction: Array = np.exp(1j * np.angle(np.roll(line, -1) - np.roll(line, 1)))
    return direction


def _spline(track: Array) -> Array:
    """Points about `_FINE` apart on a periodic cubic Hermite spline through the track's."""
    change = np.roll(track, -1, axis=1) - track
    chord, tangent = change[0], _tangents(track[0])
    ends = np.append(0, np.cumsum(np.abs(chord)))
    at = np.interp(np.linspace(0, ends[-1], round(ends[-1] / _FINE), endpoint=False), ends, np.arange(len(ends)))
    k, t = at.astype(int), at % 1
    fine: Array = track[:, k] + t * change[:, k]
    leaving, arriving = tangent * np.abs(chord) - chord, np.roll(tangent, -1) * np.abs(chord) - chord
    fine[0] += t * (1 - t) * ((1 - t) * leaving[k] - t * arriving[k])
    fine[3] = track[3, np.round(at).astype(int) % len(chord)]
    return fine


def _even(track: Array, spacing: float) -> Array:
    """The same loop at equal steps, as near to `spacing` as closes it."""
    closed = np.append(track, track[:, :1], axis=1)
    along = np.append(0, np.cumsum(np.abs(np.diff(closed[0]))))
    stations = np.linspace(0, along[-1], max(round(along[-1] / spacing), 4), endpoint=False)
    even = np.array([np.interp(stations, along, row) for row in closed])
    even[3] = closed[3, np.searchsorted(along, stations)]  # line numbers do not blend
    return even


def _blur(values: Array, sigma: float) -> Array:
    """Gaussian smoothing round a loop. `sigma` counts points."""
    reach = math.ceil(4 * sigma)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return np.convolve(np.pad(values, reach, "wrap"), weights / weights.sum(), "valid")


def _eased(track: Array) -> Array:
    """Round off the corners that are too sharp to steer through, and leave the rest alone."""
    for _ in range(60):
        ahead = np.roll(track[0], -1) - track[0]
        turn = np.abs(np.angle(ahead * np.roll(ahead, 1).conj()))
        sharp = turn > SPACING / TIGHTEST
        if not sharp.any() and len(turn) * SPACING > 0.8 * SHORTEST:
            return track
        line = int(track[3, turn.argmax()].real)
        track[0] += np.minimum(3 * _blur(sharp, 2.0), 1) * (_blur(track[0], 1.0) - track[0])
        track = _even(track, SPACING)
    raise Fault("the path doubles back on itself there. Give the points in driving order, round one lap.", line)


def _unfolded(middle: Array, half_width: Array) -> Array:
    """Half-widths cut back where a bend is so tight that its inside edge would run over itself."""
    across = _tangents(middle).conj()
    bend = np.full(len(middle), 1e-6)
    # A point's room is the smallest circle that touches the line there and passes through a point nearby.
    for shift in (*range(-25, 0), *range(1, 26)):
        chord = (np.roll(middle, shift) - middle) * across
        bend = np.maximum(bend, 2 * np.abs(chord.imag) / (np.abs(chord) ** 2 + 1e-9))
    room = np.minimum(half_width, np.maximum(1 / bend - INNER_RADIUS, NARROWEST / 2))
    # Spread each cut along the road, and only the cuts: the file's own changes of width stay.
    cut = np.tile(half_width - room, 3)
    ramp = TAPER * SPACING * np.arange(len(cut))
    forwards = np.maximum.accumulate(cut + ramp) - ramp
    backwards = np.maximum.accumulate((cut - ramp)[::-1])[::-1] + ramp
    cut = np.maximum(forwards, backwards)[len(middle) : 2 * len(middle)]
    cut = _blur(np.max([np.roll(cut, shift) for shift in range(-3, 4)], axis=0), 1.5)
    narrowed: Array = np.clip(half_width - cut, NARROWEST / 2, room)
    return narrowed
