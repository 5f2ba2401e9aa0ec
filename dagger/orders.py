"""Sharing a round among the workers, given what the disk already holds of it."""

from itertools import takewhile
from operator import itemgetter

import numpy as np

from dagger.data.dataset import Dataset
from dagger.data.journal import Place


def shares(dataset: Dataset, round: int, labels: int, workers: int, cap: int) -> list[tuple[int, int]]:
    """The labels that each worker still owes, and the steps that it may take for them, at `cap` for each."""

    def split(total: int) -> list[int]:
        return [len(range(worker, total, workers)) for worker in range(workers)]

    done = [dataset.of_round(round, "labelled", worker) for worker in range(workers)]
    owed = [(due - int(d.sum()), cap * due - len(d)) for due, d in zip(split(labels), done, strict=True)]
    left = max(labels - int(dataset.of_round(round, "labelled").sum()), 0)
    if sum(max(due, 0) for due, _ in owed) == left:
        return owed
    return [(due, cap * due) for due in split(left)]  # the round began with other workers


def places(dataset: Dataset, arrangement: list[int]) -> list[Place]:
    """Where each worker's data ends. Episodes can only go on under the arrangement that began them:
    the same numbers of workers and of envs, and the same edition of the run's settings.
    """
    latest_first = sorted(dataset.parts, key=lambda part: (part.sitting, part.round), reverse=True)
    same = list(takewhile(lambda part: part.arrangement == arrangement, latest_first))
    earlier = [table["episode"] for part in latest_first[len(same) :] for table in part.episodes]
    newest = int(np.concatenate(earlier).max()) if earlier else -1
    found = [Place(None, [], "", newest, {})] * arrangement[0]
    for worker, part in {part.worker: part for part in reversed(same)}.items():
        found[worker] = Place(*itemgetter(*Place._fields)(part.receipt()))
    return found
