"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any
"""One element of a structured array. Kernels read and write its fields as attributes."""

F = TypeVar("F", bound=Callable[..., Any])

# Only those that keep every rounding. With the others, freshly compiled and cached code differ in the last bit,
# and a resumed run parts from one that was never stopped.
_SHORTCUTS = {"nnan", "ninf", "nsz"}


def kernel(function: F) -> F:
    """Compile on first call, and keep the machine code on disk."""
    return cast(F, numba.njit(cache=True, fastmath=_SHORTCUTS, error_model="numpy")(function))


@kernel
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
