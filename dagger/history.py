"""A round's entry in the history. Its totals are counted from the dataset, so the two cannot disagree."""

import math
from collections.abc import Callable
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from dagger.data.dataset import Dataset, successive
from dagger.envs.outcomes import FAILURE
from dagger.spaces import Array

if TYPE_CHECKING:
    from dagger.evaluation import Evaluation

CLOSE = 0.05  # the share of a return that is within noise, however few the episodes
LOOK_AHEAD = "lookahead_queries"
_COUNTED = {"queries": "asked", "expert_steps": "expert_drove"}


def totals(
    dataset: Dataset, round: int, before: dict[str, Any], validation_errors: int, auditioned: int
) -> dict[str, int]:
    """Running totals, given those of the round before, and the queries that auditions took."""
    added = {name: dataset.of_round(round, column).sum() for name, column in _COUNTED.items()}
    added["steps"] = len(dataset.of_round(round, "step"))
    episode, drove, rounds = (
        np.concatenate([dataset.of_round(round - 1, name), dataset.of_round(round, name)])
        for name in ("episode", "expert_drove", "round")
    )
    added["takeovers"] = (rounds[takeovers(episode, drove)] == round).sum()
    added["errors"] = validation_errors + sum(part.errors for part in dataset.parts if part.round == round)
    outcomes = dataset.episode_column("outcome")
    running = {name: int(before.get(name, 0) + count) for name, count in added.items()}
    if LOOK_AHEAD in dataset:
        running[LOOK_AHEAD] = int(dataset[LOOK_AHEAD].sum()) + auditioned
        running["queries"] += running[LOOK_AHEAD] - before.get(LOOK_AHEAD, 0)
    labels = {"labels": int(dataset["labelled"].sum())}  # earlier ones may have been erased
    return (
        labels
        | running
        | {
            "episodes": len(outcomes),
            "failures": int((outcomes == FAILURE).sum()),
        }
    )


def takeovers(episode: Array, drove: Array) -> Array:
    """The rows on which the expert drove, straight after one on which the learner did, in the dataset's order."""
    before, after = successive(episode)
    return np.sort(after[drove[after] > drove[before]])


def scores(result: "Evaluation") -> dict[str, Any]:
    spread = float(np.std(result.returns)) if result.returns else None
    named = {"success_rate": result.success_rate, "mean_return": result.mean_return}
    return named | {"std_return": spread, "scored": len(result.returns)}


def best_round(history: list[dict[str, Any]], exact: bool) -> int:
    """By validation success, then return. Of equals, and with no validation, the latest.

    The default validation can be as small as one episode, and the highest of ten noisy scores is mostly luck.
    So unless `exact`, a round that cannot be told from the best counts as its equal.
    Rounds before a fit that started afresh have learned from labels that were then erased, and are out.
    """
    first = max((entry["round"] for entry in history if entry.get("afresh")), default=0)
    scored = [entry | {"success_rate": entry["success_rate"] or 0} for entry in history[first:] if entry["scored"]]
    if not scored or not (exact or history[-1]["scored"]):
        return len(history) - 1
    best = max(scored, key=itemgetter("success_rate", "mean_return", "round"))
    equals = (entry for entry in reversed(scored) if entry is best or (not exact and _equal(entry, best)))
    return int(next(equals)["round"])


def _equal(entry: dict[str, Any], best: dict[str, Any]) -> bool:
    def noise(variance: Callable[[dict[str, Any]], float]) -> float:
        return 2 * math.sqrt(sum(variance(one) / one["scored"] for one in (entry, best)))

    in_success = noise(lambda one: one["success_rate"] * (1 - one["success_rate"]))
    in_return = max(noise(lambda one: one["std_return"] ** 2), CLOSE * abs(best["mean_return"]))
    return bool(
        best["success_rate"] - entry["success_rate"] <= in_success
        and best["mean_return"] - entry["mean_return"] <= in_return
    )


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
