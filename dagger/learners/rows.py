"""Batches of labelled rows, read from the memory-mapped dataset a block at a time."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from dagger import spaces
from dagger.data.dataset import Dataset, successive
from dagger.errors import DaggerError
from dagger.spaces import Array, Obs

Mirror = Callable[[Obs, Array], tuple[Obs, Array]]

BLOCK = 48_000_000  # bytes of observations held in memory at once
SAMPLE = 20_000  # rows from which scaling is learned


class Examples(NamedTuple):
    dataset: Dataset
    rows: Array
    targets: Array

    @classmethod
    def of(cls, dataset: Dataset, rows: Array, anticipate: int) -> "Examples":
        """A hand lags and trembles. So a target may be the mean of its label and of so many that follow unbroken."""
        labels = dataset.column("label")[rows]
        if not anticipate or labels.dtype.kind != "f":
            return cls(dataset, rows, labels)
        before, after = successive(dataset["episode"][rows])
        step, following = dataset["step"][rows], np.arange(len(rows))
        following[before] = np.where(step[after] == step[before] + 1, after, before)
        places = accumulate(range(anticipate), lambda at, _: following[at], initial=np.arange(len(rows)))
        return cls(dataset, rows, np.mean([labels[at] for at in places], 0))


class Rows:
    """Examples from some datasets, and their mirror images."""

    def __init__(self, sources: list[Examples], mirror: Mirror | None, rng: np.random.Generator) -> None:
        self._sources, self._mirror, self._rng = [source for source in sources if len(source.rows)], mirror, rng
        self._bounds = np.cumsum([0, *(len(source.rows) for source in self._sources)])
        self._count = int(self._bounds[-1])
        if not self._count:
            raise DaggerError("The expert has given no label, so there is nothing to learn from.")
        sizes: list[int] = []
        spaces.each(lambda leaf: sizes.append(leaf.nbytes), self._plain(np.zeros(1, int))[0])
        self._block = max(BLOCK // sum(sizes) // (2 if mirror else 1), 1)

    def _plain(self, picks: Array) -> tuple[Obs, Array]:
        """`picks` are in rising order."""
        shares = np.split(picks, picks.searchsorted(self._bounds[1:-1]))
        read = [
            (source.dataset.observations(source.rows[share - first]), source.targets[share - first])
            for source, share, first in zip(self._sources, shares, self._bounds, strict=False)
        ]
        joined: tuple[Obs, Array] = spaces.each(lambda *parts: np.concatenate(parts), *read) if read[1:] else read[0]
        return joined

    def _read(self, picks: Array) -> tuple[Obs, Array]:
        obs, labels = self._plain(picks)
        if self._mirror:
            other, other_labels = self._mirror(spaces.each(np.copy, obs), labels.copy())
            obs, labels = spaces.each(_stacked, obs, other), _stacked(labels, other_labels)
        return obs, labels

    def sample(self) -> tuple[Obs, Array]:
        count = min(self._count, SAMPLE, self._block)
        return self._read(np.sort(self._rng.choice(self._count, count, replace=False)))

    def blocks(self, steps: int, batch: int) -> Iterator[tuple[Obs, Array, Array, Array]]:
        """Observations, labels, and for each step its batch: as indices among them, and among all labels."""
        each = steps if self._count <= self._block else max(self._block // batch, 1)
        for done in range(0, steps, each):
            drawn = self._rng.integers(self._count, size=(min(each, steps - done), batch))
            used = np.zeros(self._count, bool)
            used[drawn] = True
            indices = (np.cumsum(used) - 1)[drawn]
            if self._mirror:
                indices += used.sum() * self._rng.integers(2, size=drawn.shape)
            yield *self._read(used.nonzero()[0]), indices, drawn


def _stacked(plain: Array, mirrored: Array) -> Array:
    if np.shape(mirrored) != plain.shape:
        raise DaggerError(f"The env's mirror() turned a batch of shape {plain.shape} into {np.shape(mirrored)}.")
    return np.concatenate([plain, mirrored], dtype=plain.dtype, casting="unsafe")
