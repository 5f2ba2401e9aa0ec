"""A round's entry in the history. Its totals are counted from the dataset, so the two cannot disagree."""

from typing import Any

import numpy as np

from dagger.data.dataset import Dataset
from dagger.envs.outcomes import FAILURE
from dagger.spaces import Array

_COUNTED = {"labels": "labelled", "queries": "asked", "expert_steps": "expert_drove"}


def totals(dataset: Dataset, episodes: dict[str, Any], round: int, before: dict[str, Any]) -> dict[str, int]:
    """Running totals, given those of the round before."""
    added = {name: dataset.of_round(round, column).sum() for name, column in _COUNTED.items()}
    added["steps"] = len(dataset.of_round(round, "step"))
    added["takeovers"] = _takeovers(dataset, round)
    added["errors"] = sum(part.errors for part in dataset.parts if part.round == round)
    running = {name: int(before.get(name, 0) + count) for name, count in added.items()}
    return running | {
        "episodes": len(episodes["outcome"]),
        "failures": int((episodes["outcome"] == FAILURE).sum()),
    }


def _takeovers(dataset: Dataset, round: int) -> int:
    """Steps of this round on which the expert drove, straight after one on which the learner did."""
    episode, drove, rounds = (
        np.concatenate([dataset.of_round(round - 1, name), dataset.of_round(round, name)])
        for name in ("episode", "expert_drove", "round")
    )
    order = np.argsort(episode, kind="stable")
    onset = (np.diff(episode[order]) == 0) & (np.diff(drove[order].astype(int)) > 0)
    return int((onset & (rounds[order][1:] == round)).sum())


def commonest(labels: Array) -> list[dict[str, float]]:
    """For each of an action's first numbers, its commonest label and the share of labels at or very near it."""
    found = []
    for column in labels.reshape(len(labels), -1).T[:16].astype(float):
        width = (np.ptp(column) / 100 or 1.0) if labels.dtype.kind == "f" else 1.0
        bins = np.round(column / width)
        values, counts = np.unique(bins, return_counts=True)
        value = float(np.median(column[bins == values[counts.argmax()]]))
        found.append({"label": value, "share": float(counts.max() / len(column))})
    return found
