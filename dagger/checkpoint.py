"""The state of a step loop as JSON, and the way back to where its data ends."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dagger import spaces
from dagger.data.journal import Place
from dagger.naming import name_of
from dagger.rollout import Rollout


def take(rollout: Rollout, round: int) -> dict[str, Any]:
    episodes = rollout.episodes
    return episodes.save() | {
        "round": round,
        "envs": episodes.envs.save(),
        "expert": rollout.expert.save(),
        "gate": rollout.gate.save(),
        "gate_kind": name_of(rollout.gate),
    }


def resume(rollout: Rollout, place: Place, round: int, start_gate: Callable[[], None]) -> None:
    """Go on in `round`. An episode that cannot be brought back stays cut off."""
    episodes, gate, saved = rollout.episodes, rollout.gate, place.checkpoint
    whole = saved is None or _restore(rollout, saved)
    midway = saved is not None and saved["round"] == round
    if midway:
        start_gate()  # for what it makes that is not plain data
    if saved and saved.get("gate_kind", name_of(gate)) == name_of(gate):  # round 0 may have had another
        gate.load(saved["gate"])
    if not midway:
        start_gate()
    for room in place.behind if whole else []:
        rollout.step(room)
        episodes.envs.alive()
    if place.behind and not (whole and spaces.digest(episodes.envs.obs) == place.digest):
        episodes.abandon()
    while episodes.starts.next <= place.newest_episode:  # numbers on disk are never used again
        episodes.starts = episodes.starts._replace(next=episodes.starts.next + episodes.starts.stride)
    rollout.expert.held = place.held


def _restore(rollout: Rollout, saved: dict[str, Any]) -> bool:
    """Returns whether every episode is back."""
    (episodes := rollout.episodes).load(saved)
    rows = episodes.rows
    back = rows.running & episodes.envs.load(saved["envs"], np.ones(episodes.envs.size, bool))
    back &= rollout.expert.load(saved["expert"], back)
    episodes.rows = rows._replace(running=back)
    if not back.any() and rows.running.any():
        episodes.abandon()
    return bool((back == rows.running).all())
