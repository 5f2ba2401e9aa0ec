"""Gymnasium's spaces as flat lists of arrays, as JSON, and as checks on values."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from dagger.errors import DaggerError

Array: TypeAlias = NDArray[Any]
Obs: TypeAlias = Any
"""An array, or dicts and tuples of arrays, shaped like its space. In a batch each has rows in front."""
Space: TypeAlias = Any

PLAIN = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
SMALLEST_IMAGE = 16  # pixels a side


class Leaf(NamedTuple):
    """One array of an observation."""

    path: tuple[Any, ...]
    space: Space

    @property
    def name(self) -> str:
        return ".".join(["obs", *map(str, self.path)])

    def of(self, obs: Obs) -> Any:
        return reduce(getitem, self.path, obs)

    @property
    def plane(self) -> int | None:
        """For an image in any layout, the axis of its height, which its width follows."""
        shape = self.space.shape
        if not isinstance(self.space, spaces.Box) or len(shape) < 2:
            return None
        axis = max(range(len(shape) - 1), key=lambda i: (min(shape[i : i + 2]), math.prod(shape[i : i + 2])))
        # A small table of floats, such as a row for each nearby car, is no picture.
        least = SMALLEST_IMAGE * (2 if len(shape) == 2 and self.space.dtype != np.uint8 else 1)
        return axis if min(shape[axis : axis + 2]) >= least else None


def leaves(space: Space, path: tuple[Any, ...] = ()) -> list[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return [leaf for key, part in parts for leaf in leaves(part, (*path, key))]
    if not isinstance(space, PLAIN):
        raise DaggerError(
            f"Observations in {space} cannot be learned from. Wrap the env to give Box, Discrete, "
            "MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
        )
    return [Leaf(path, space)]


def images(space: Space) -> list[Leaf]:
    return [leaf for leaf in leaves(space) if leaf.plane is not None]


def has_images(space: Space) -> bool:
    return bool(images(space))


def assemble(space: Space, parts: Iterator[Any]) -> Obs:
    """The observation whose leaves, in order, are `parts`."""
    if isinstance(space, PLAIN):
        return next(parts)
    if isinstance(space, spaces.Dict):
        return {key: assemble(part, parts) for key, part in space.items()}
    return tuple(assemble(part, parts) for part in space)


def each(function: Callable[..., Any], obs: Obs, *more: Obs) -> Obs:
    """Apply a function leaf by leaf."""
    if isinstance(obs, dict):
        return {key: each(function, part, *(other[key] for other in more)) for key, part in obs.items()}
    if isinstance(obs, tuple):
        return tuple(each(function, *parts) for parts in zip(obs, *more, strict=True))
    return function(obs, *more)


def take(obs: Obs, rows: Any) -> Obs:
    return obs[rows] if isinstance(obs, np.ndarray) else each(lambda leaf: leaf[rows], obs)


def digest(obs: Obs) -> str:
    """A short print of an observation, to tell whether a moment was really brought back."""
    hashed = hashlib.blake2b(digest_size=8)
    each(lambda leaf: hashed.update(leaf.tobytes()), obs)
    return hashed.hexdigest()


def copy_batch(space: Space, obs: Obs) -> Obs:
    """A copy in the space's dtypes, since envs reuse their buffers."""
    if isinstance(space, spaces.Box):
        return np.array(obs, space.dtype)
    return assemble(space, (np.array(leaf.of(obs), leaf.space.dtype) for leaf in leaves(space)))


def blank(space: Space, rows: int) -> Obs:
    """A batch of the values nearest to zero."""
    return assemble(space, (np.repeat(_nearest_zero(leaf.space)[None], rows, 0) for leaf in leaves(space)))


def _nearest_zero(space: Space) -> Array:
    zero: Array = np.clip(np.zeros(space.shape), *bounds(space)).astype(space.dtype)
    return zero


def bounds(space: Space) -> tuple[Array, Array]:
    """The lowest and highest value of each element."""
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int), np.ones(space.shape, int)
    count = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.asarray(space.start), np.asarray(space.start + count - 1)


def require_fit(space: Space, obs: Obs, rows: tuple[int, ...] = ()) -> None:
    """Refuse an observation that would be stored wrongly. Values a little out of bounds are fine."""
    for leaf in leaves(space):
        try:
            value = np.asarray(leaf.of(obs))
        except (KeyError, IndexError, TypeError):
            raise DaggerError(f"The env's observation lacks {leaf.name}, which its space declares.") from None
        whole = leaf.space.dtype.kind != "f"
        if value.shape != rows + leaf.space.shape or (whole and (value.astype(leaf.space.dtype) != value).any()):
            raise DaggerError(
                f"The env's {leaf.name} is {value.dtype} of shape {value.shape[len(rows) :]}, but its "
                f"observation_space declares {leaf.space.dtype} of shape {leaf.space.shape}. Make them agree."
            )


def outline(space: Space) -> str:
    """Kinds and shapes, without bounds: two spaces that a policy cannot tell apart read the same."""
    parts = {
        leaf.name: f"Box{leaf.space.shape}" if isinstance(leaf.space, spaces.Box) else str(leaf.space)
        for leaf in leaves(space)
    }
    return parts.get("obs") or ", ".join(f"{name[4:]}: {parts[name]}" for name in sorted(parts))


def layout(space: Space) -> tuple[str, list[tuple[str, Any]]]:
    """All that must stay the same for rows to share a table."""
    return outline(space), [(leaf.name, leaf.space.dtype) for leaf in leaves(space)]


def to_json(space: Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"kind": "Dict", "parts": [[key, to_json(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"kind": "Tuple", "parts": list(map(to_json, space))}
    # One number stands for a bound that is the same everywhere, as an image's are.
    low, high = ((b.flat[0] if (b == b.flat[0]).all() else b).tolist() for b in bounds(space))
    kind = next(kind.__name__ for kind in PLAIN if isinstance(space, kind))
    return {"kind": kind, "shape": list(space.shape), "dtype": space.dtype.name, "low": low, "high": high}


def from_json(saved: Mapping[str, Any]) -> Space:
    if saved["kind"] == "Dict":
        return spaces.Dict([(key, from_json(part)) for key, part in saved["parts"]])
    if saved["kind"] == "Tuple":
        return spaces.Tuple(map(from_json, saved["parts"]))
    shape, dtype = saved["shape"], saved["dtype"]
    low, high = (np.full(shape, saved[bound], dtype) for bound in ("low", "high"))
    if saved["kind"] == "Box":
        return spaces.Box(low, high, dtype=dtype)
    if saved["kind"] == "Discrete":
        return spaces.Discrete(int(high - low + 1), start=int(low))
    if saved["kind"] == "MultiDiscrete":
        return spaces.MultiDiscrete(high - low + 1, dtype, start=low)
    return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
