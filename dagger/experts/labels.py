"""From whatever an expert returned to valid actions."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from dagger import spaces
from dagger.errors import DaggerError
from dagger.spaces import Array, Space

_NOTHING = "is no action. Only the methods hg and rewind let an expert abstain"


def abstains(answer: Any) -> bool:
    """For one env, or a batch."""
    return answer is None or (
        isinstance(answer, list | tuple) and len(answer) > 0 and all(one is None for one in answer)
    )


class Labels:
    def __init__(self, space: Space, expert: str) -> None:
        self._space, self._expert = space, expert
        self._low, self._high = spaces.bounds(space)

    def one(self, answer: Any) -> Array:
        return self._valid(answer, self._space.shape)

    def many(self, answers: Any, count: int) -> Array:
        return self._valid(answers, (count, *self._space.shape))

    def _valid(self, answer: Any, shape: tuple[int, ...]) -> Array:
        """Amounts are clipped to their bounds; a choice must be one that the env has."""
        try:
            given = np.asarray(answer, float)
        except (TypeError, ValueError, RuntimeError):
            raise self._refusal(answer, "is not made of numbers") from None
        if given.shape != shape and _squeezed(given.shape) != _squeezed(shape):
            raise self._refusal(answer, _NOTHING if abstains(answer) else f"does not have the shape {shape}")
        if np.count_nonzero(np.isfinite(given := given.reshape(shape))) < given.size:
            raise self._refusal(answer, _NOTHING if abstains(answer) else "is not finite")
        valid: Array = np.minimum(np.maximum(given, self._low), self._high)
        valid = valid if self._space.dtype.kind == "f" else np.rint(valid)
        if not isinstance(self._space, Box) and np.count_nonzero(valid != given):
            raise self._refusal(answer, "is no choice that it has")
        return valid

    def _refusal(self, answer: Any, fault: str) -> DaggerError:
        return DaggerError(f"The action space is {self._space}, but {self._expert} returned {answer!r}, which {fault}.")


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side != 1]
