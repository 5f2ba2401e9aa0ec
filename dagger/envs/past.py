"""Each row's episode so far, and the way back to any step of it."""

from typing import Any

import numpy as np

from dagger import memory, spaces
from dagger.envs import snapshots
from dagger.envs.base import Envs
from dagger.envs.singles import Singles
from dagger.errors import DaggerError
from dagger.spaces import Array

EVERY, KEPT = 50, 8  # steps between snapshots; how many are kept beside the first


class Past:
    """Snapshots where the env has faithful ones, and the actions that lead on from them, or from the seed."""

    def __init__(self, envs: Envs, self_contained: bool) -> None:
        self._envs, self._way = envs, _way(envs, self_contained)
        self._replays = self._way is None or (self._way is snapshots.Copy and not _fault(envs, snapshots.Replay))
        self._actions = spaces.blank(envs.action_space, envs.size)[:, None]
        self._snapshots: list[dict[int, Any]] = [{} for _ in range(envs.size)]

    def add(self, rows: Array, steps: Array, actions: Array) -> None:
        """These rows have taken so many steps, and are about to take these actions."""
        while len(rows) and steps.max() >= self._actions.shape[1]:
            self._actions = np.concatenate([self._actions, self._actions], 1)
        self._actions[rows, steps] = actions
        if self._way and isinstance(self._envs, Singles):
            for i in (steps % EVERY == 0).nonzero()[0]:
                row, step = int(rows[i]), int(steps[i])
                kept = {
                    at: one
                    for at, one in self._snapshots[row].items()
                    if at < step and not 0 < at < step - KEPT * EVERY
                }
                self._snapshots[row] = kept | {step: self._way.save(self._envs, row)}

    def go_back(self, row: int, seed: int, step: int, from_start: bool) -> Array | None:
        """Put the row's env at or before that step, and return the actions that lead to it from there.

        There is no way back to an episode whose only snapshots were copies in an earlier process.
        """
        latest = max((at for at in self._snapshots[row] if at <= (0 if from_start else step)), default=None)
        if latest is None and not self._replays:
            return None
        if latest is None:
            self._envs.start(np.array([row]), np.array([seed]))
        else:
            assert self._way and isinstance(self._envs, Singles)
            self._way.load(self._envs, row, self._snapshots[row][latest])
        trail: Array = self._actions[row, latest or 0 : step]
        return trail

    def save(self, lengths: list[int]) -> list[Any]:
        """Later snapshots only save time, and a copy cannot outlive its process."""
        durable = self._way is snapshots.Hooks
        return [
            [memory.capture(actions[:length]), kept.get(0) if durable else None]
            for actions, length, kept in zip(self._actions, lengths, self._snapshots, strict=True)
        ]

    def load(self, saved: list[Any]) -> None:
        trails = [memory.restore(actions) for actions, _ in saved]
        self._actions = np.repeat(self._actions[:, :1], max(map(len, trails)) + 1, 1)
        for row, trail in enumerate(trails):
            self._actions[row, : len(trail)] = trail
        self._snapshots = [{} if first is None else {0: first} for _, first in saved]


def _fault(envs: Envs, way: snapshots.Way) -> str | None:
    assert isinstance(envs, Singles)
    fault = snapshots.probe(envs, way)
    envs.forget()
    return fault


def _way(envs: Envs, self_contained: bool) -> snapshots.Way | None:
    """The quickest that is faithful; `None` for a replay from the seed."""
    if not envs.can_wait:
        raise DaggerError(
            "rewind puts envs back one by one, which this vector env cannot. Pass one env's id or factory."
        )
    if not isinstance(envs, Singles):
        return None
    # A copy of an env that we do not know may be a second client of a simulator, so it comes last.
    others: list[snapshots.Way] = (
        [snapshots.Copy, snapshots.Replay] if self_contained else [snapshots.Replay, snapshots.Copy]
    )
    faults = {}
    ways: list[snapshots.Way] = [snapshots.Hooks, *others]
    for way in ways:
        faults[way.name] = _fault(envs, way)
        if faults[way.name] is None:
            return None if way is snapshots.Replay else way
    tried = "; ".join(f"{name}: {fault}" for name, fault in faults.items())
    raise DaggerError(
        f"rewind must bring the env back to an earlier step, and no way is faithful ({tried}). Give the env "
        "get_state() and set_state(state), or make it follow its seed."
    )
