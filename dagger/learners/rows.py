"""Batches of labelled rows, read from the memory-mapped dataset a block at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from dagger import spaces
from dagger.data.dataset import Dataset
from dagger.errors import DaggerError
from dagger.spaces import Array, Obs

Mirror = Callable[[Obs, Array], tuple[Obs, Array]]

BLOCK = 48_000_000  # bytes of observations held in memory at once
SAMPLE = 20_000  # rows from which scaling is learned


class Rows:
    """The rows of a dataset that are numbered in `labelled`, and their mirror images."""

    def __init__(self, dataset: Dataset, labelled: Array, mirror: Mirror | None, rng: np.random.Generator) -> None:
        self._dataset, self._mirror, self._rng = dataset, mirror, rng
        self._labelled = labelled
        if not len(self._labelled):
            raise DaggerError("The expert has given no label, so there is nothing to learn from.")
        sizes: list[int] = []
        spaces.each(lambda leaf: sizes.append(leaf.nbytes), dataset.observations(self._labelled[:1]))
        self._block = max(BLOCK // sum(sizes) // (2 if mirror else 1), 1)

    def _read(self, picks: Array) -> tuple[Obs, Array]:
        rows = self._labelled[picks]
        obs, labels = self._dataset.observations(rows), self._dataset.column("label")[rows]
        if self._mirror:
            other, other_labels = self._mirror(spaces.each(np.copy, obs), labels.copy())
            obs, labels = spaces.each(_stacked, obs, other), _stacked(labels, other_labels)
        return obs, labels

    def sample(self) -> tuple[Obs, Array]:
        count = min(len(self._labelled), SAMPLE, self._block)
        return self._read(np.sort(self._rng.choice(len(self._labelled), count, replace=False)))

    def blocks(self, steps: int, batch: int) -> Iterator[tuple[Obs, Array, Array, Array]]:
        """Observations, labels, and for each step its batch: as indices among them, and among all labels."""
        each = steps if len(self._labelled) <= self._block else max(self._block // batch, 1)
        for done in range(0, steps, each):
            drawn = self._rng.integers(len(self._labelled), size=(min(each, steps - done), batch))
            used = np.zeros(len(self._labelled), bool)
            used[drawn] = True
            indices = (np.cumsum(used) - 1)[drawn]
            if self._mirror:
                indices += used.sum() * self._rng.integers(2, size=drawn.shape)
            yield *self._read(used.nonzero()[0]), indices, drawn


def _stacked(plain: Array, mirrored: Array) -> Array:
    if np.shape(mirrored) != plain.shape:
        raise DaggerError(f"The env's mirror() turned a batch of shape {plain.shape} into {np.shape(mirrored)}.")
    return np.concatenate([plain, mirrored], dtype=plain.dtype, casting="unsafe")
