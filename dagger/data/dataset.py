"""Reads a run's parts as one table, memory-mapped."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from dagger import spaces
from dagger.data import erasures
from dagger.data.parts import INFO, Part, Table
from dagger.errors import DaggerError, unknown
from dagger.spaces import Array, Obs, Space


class Column:
    """Chunks that stay on disk until they are indexed, as one array would be."""

    def __init__(self, chunks: list[Array]) -> None:
        self._chunks, self._bounds = chunks, np.cumsum([0, *map(len, chunks)])
        self.shape, self.dtype = (int(self._bounds[-1]), *chunks[0].shape[1:]), chunks[0].dtype
        self.ndim = len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (row for chunk in self._chunks for row in chunk)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.concatenate(self._chunks, dtype=dtype, casting="unsafe")

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            if index[0] is ... or any(np.ndim(part) for part in index[1:]):
                return np.asarray(self)[index]
            picked = self[index[0]]
            return picked[(slice(None),) * (picked.ndim - self.ndim + 1) + index[1:]]
        rows = self._rows(index)
        order = np.argsort(rows.ravel(), kind="stable")
        wanted = rows.ravel()[order]
        found = np.empty((rows.size, *self.shape[1:]), self.dtype)
        cuts = np.searchsorted(wanted, self._bounds)
        for i in np.flatnonzero(np.diff(cuts)):
            span = slice(cuts[i], cuts[i + 1])
            found[order[span]] = self._chunks[i][wanted[span] - self._bounds[i]]
        return found.reshape(rows.shape + self.shape[1:])

    def _rows(self, index: Any) -> Array:
        if isinstance(index, int | slice):
            return np.asarray(range(len(self))[index], int)
        if isinstance(index, np.ndarray) and index.dtype.kind == "i" and ((index >= 0) & (index < len(self))).all():
            return index
        return np.asarray(np.arange(len(self))[index])

    def __repr__(self) -> str:
        return f"Column(shape={self.shape}, dtype={self.dtype})"


class Dataset:
    """`dataset[column]` is an array over all steps: by round, then by worker, then in time."""

    def __init__(self, folder: Path, space: Space, parts: Iterable[Part] = (), last: float = math.inf) -> None:
        """Up to the `last` round. `parts` are those already read, which never change once their round is over."""
        self._folder, self._space = folder, space
        known = {part.path: part for part in parts}
        found = [known.get(path) or Part(path) for path in folder.glob("round-*.json")]
        self.parts = sorted((p for p in found if p.round <= last), key=lambda p: (p.round, p.worker, p.sitting))

    def refreshed(self, last: float = math.inf) -> "Dataset":
        return Dataset(self._folder, self._space, self.parts, last)

    @property
    def next_sitting(self) -> int:
        return 1 + max((part.sitting for part in self.parts), default=-1)

    @property
    def log(self) -> list[dict[str, Any]]:
        """What befell episodes besides their steps, such as pauses and erasures, oldest first."""
        return [entry for part in sorted(self.parts, key=lambda part: (part.sitting, part.round)) for entry in part.log]

    def log_of(self, round: int) -> list[dict[str, Any]]:
        return [entry for part in self.parts if part.round == round for entry in part.log]

    @cached_property
    def _steps(self) -> list[list[Table]]:
        """By part."""
        spans = erasures.standing(self.log)
        return [erasures.without(part.steps, spans) for part in self.parts]

    @cached_property
    def _tables(self) -> list[Table]:
        return [table for tables in self._steps for table in tables]

    def __len__(self) -> int:
        return sum(len(table["step"]) for table in self._tables)

    def keys(self) -> list[str]:
        names = dict.fromkeys(name for table in self._tables for name in table)
        return ["obs", *(name for name in names if name.partition(".")[0] != "obs")]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, name: str) -> Any:
        if name == "obs":
            columns = ((leaf, self.column(leaf.name)) for leaf in spaces.leaves(self._space))
            parts = (column if leaf.plane is not None else np.asarray(column) for leaf, column in columns)
            return spaces.assemble(self._space, parts)
        kept = INFO + name.removeprefix(INFO)
        if not any(name in table for table in self._tables if name != kept) and kept in self.keys():
            return self._info(kept)
        return np.asarray(self.column(name))

    def column(self, name: str) -> Column:
        if not (tables := self._tables):
            raise DaggerError(f"{self._folder} holds no steps yet.")
        like = next((table[name] for table in tables if name in table), None)
        if like is None and name == "erased":
            like = tables[0]["labelled"]
        if like is None:
            raise KeyError(str(unknown("column", name, self.keys())))
        return _filled(tables, name, like)

    def observations(self, rows: Array) -> Obs:
        return spaces.assemble(self._space, (self.column(leaf.name)[rows] for leaf in spaces.leaves(self._space)))

    def of_round(self, round: int, name: str, worker: int | None = None) -> Array:
        wanted = (part.round == round and worker in (None, part.worker) for part in self.parts)
        chunks = [table[name] for tables in compress(self._steps, wanted) for table in tables]
        return np.concatenate(chunks) if chunks else np.zeros(0, int)

    def _info(self, name: str) -> Array:
        """Numbers as one array, with NaN where the key was missing; anything else as objects."""
        texts = (text for table in self._tables for text in table.get(name, ["null"] * len(table["step"])))
        values = json.loads(f"[{','.join(texts)}]")
        sample = next((value for value in values if value is not None), 0)
        try:
            gap = np.full(np.shape(sample), np.nan)
            array = np.array([gap if value is None else value for value in values])
            if array.dtype.kind in "biuf":
                return array
        except ValueError:  # of differing shapes
            pass
        return np.fromiter(values, object)

    @cached_property
    def _episode_rows(self) -> tuple[list[Table], Array]:
        """The episode tables, and which of their rows is each episode's latest."""
        parts = sorted(self.parts, key=lambda part: (part.sitting, part.round))
        if not (tables := [table for part in parts for table in part.episodes]):
            raise DaggerError(f"{self._folder} holds no steps yet.")
        numbers = np.concatenate([table["episode"] for table in tables])
        return tables, len(numbers) - 1 - np.unique(numbers[::-1], return_index=True)[1]

    def episode_column(self, name: str) -> Any:
        tables, latest = self._episode_rows
        return _filled(tables, name, next(table[name] for table in tables if name in table))[latest]

    @cached_property
    def episodes(self) -> dict[str, Any]:
        """A row an episode: its `seed`, `steps`, `return`, `outcome`, last `round`, `teacher`, `final_obs`."""
        final = (self.episode_column(f"final_{leaf.name}") for leaf in spaces.leaves(self._space))
        names = dict.fromkeys(name for table in self._episode_rows[0] for name in table)
        plain = {name: self.episode_column(name) for name in names if not name.startswith("final_")}
        logs = defaultdict(list)
        for entry in self.log:
            logs[entry["episode"]].append(entry)
        return (
            plain
            | {"log": np.fromiter((logs[number] for number in plain["episode"]), object)}
            | {"final_obs": spaces.assemble(self._space, final)}
        )

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} steps in {self._folder})"


def _filled(tables: list[Table], name: str, like: Array) -> Column:
    """Blank where a table lacks it, as a gate's notes are in rounds that it did not drive."""
    blank = np.full(like.shape[1:], "" if like.dtype == object else 0, like.dtype)
    return Column([t[name] if name in t else np.broadcast_to(blank, (len(t["episode"]), *blank.shape)) for t in tables])


def successive(episode: Array) -> tuple[Array, Array]:
    """Each row whose episode has a further step, and that step's row."""
    order = np.argsort(episode, kind="stable")
    same = np.diff(episode[order]) == 0
    return order[:-1][same], order[1:][same]
