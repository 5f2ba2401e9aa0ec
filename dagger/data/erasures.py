"""Spans of steps whose labels are taken back. They stay on disk, so that any can be restored."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from dagger.data.parts import Table
from dagger.spaces import Array

_STEPS = 2**32  # more than any episode has


class Span(NamedTuple):
    episode: int
    first: int
    stop: int


def standing(log: Iterable[dict[str, Any]], events: tuple[str, ...] = ("erase", "drop")) -> list[Span]:
    """The spans that such events took back and none restored, oldest first."""
    spans: dict[Span, None] = {}
    for entry in log:
        if entry["event"] in events:
            spans[Span(entry["episode"], entry["first"], entry["stop"])] = None
        elif entry["event"] == "restore":
            spans.pop(Span(entry["episode"], entry["first"], entry["stop"]), None)
    return list(spans)


def any_in(log: Iterable[dict[str, Any]]) -> bool:
    return any(entry["event"] in ("erase", "restore") for entry in log)


def within(spans: Any, episode: Array, step: Array) -> Array:
    """The mask of steps that lie in any of the spans."""
    episodes, firsts, stops = np.asarray(spans).T
    begun, ended = (
        np.sort(episodes * _STEPS + at).searchsorted(episode * _STEPS + step, "right") for at in (firsts, stops)
    )
    inside: Array = begun > ended
    return inside


def without(tables: list[Table], spans: list[Span]) -> list[Table]:
    """The tables, with the labels in those spans marked `erased` instead of `labelled`."""
    if not spans:
        return tables
    listed = np.array(spans)

    def marked(table: Table) -> Table:
        if not table["labelled"].any():
            return table
        erased = table["labelled"] & within(listed, table["episode"], table["step"])
        return table | {"labelled": table["labelled"] ^ erased, "erased": erased}

    return list(map(marked, tables))
