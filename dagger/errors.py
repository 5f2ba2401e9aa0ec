"""How mistakes are reported, and how many failures a run puts up with."""

import logging
from collections.abc import Iterable
from difflib import get_close_matches

log = logging.getLogger("dagger")


class DaggerError(ValueError):
    """A mistake that the user can mend. Its message names the cause and the mend."""


class WorkerLost(RuntimeError):
    """A worker died or hung."""


def unknown(kind: str, name: str, known: Iterable[str], stem: str = "") -> DaggerError:
    known = sorted(known)
    near = get_close_matches((stem or name).lower(), known, 1)
    advice = f"Did you mean {near[0]!r}?" if near else f"There are: {', '.join(known)}."
    return DaggerError(f"There is no {kind} {name!r}. {advice}")


def blame(error: BaseException, culprit: str) -> None:
    """Mark an error from the user's own code. It keeps its type, so that they can catch it."""
    if not isinstance(error, DaggerError):
        error.add_note(f"Raised by {culprit}.")


class Tolerance:
    """Counts crashes of envs and failed calls of experts, and raises the first one past the limit."""

    def __init__(self, limit: int = 0) -> None:
        self.limit, self.count = limit, 0

    def forgive(self, error: Exception, culprit: str) -> None:
        if self.count >= self.limit:
            blame(error, culprit)
            if self.limit:
                error.add_note(f"The limit of {self.limit} errors (max_errors) was already used up.")
            raise error
        self.count += 1
        log.warning("Going on after error %d of %d, from %s: %r", self.count, self.limit, culprit, error)
