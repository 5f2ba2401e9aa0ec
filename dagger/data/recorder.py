"""Gathers ticks, and turns them into the dataset's columns."""

import json
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from dagger import spaces
from dagger.data.parts import INFO, NOTE, Gapped, Table
from dagger.envs.base import Envs
from dagger.envs.outcomes import CUT_OFF
from dagger.episodes import Episode
from dagger.rollout import Tick
from dagger.spaces import Array

COLUMNS = {
    "proposal": "proposal.action",
    "doubt": "proposal.doubt",
    "asked": "asked",
    "label": "answer.action",
    "labelled": "choice.labelled",
    "action": "choice.action",
    "expert_drove": "choice.expert_drove",
    "teacher": "answer.teacher",
    "reward": "result.reward",
    "terminated": "result.terminated",
    "truncated": "result.truncated",
    "episode": "rows.number",
    "step": "rows.steps",
}


class Recorder:
    def __init__(
        self,
        envs: Envs,
        round: int,
        teacher: str,
        keep_info: Sequence[str],
        keep_frames: bool,
        about: Mapping[int, dict[str, Any]] | None = None,
        notes: Callable[[Array], Table] = lambda live: {},
    ) -> None:
        """`about` has further columns of the episode table, by episode, and `notes` gives those of each step."""
        self._about, self._notes = about, notes
        self._envs, self._round, self._teacher, self._keep_info = envs, round, teacher, keep_info
        self._leaves = spaces.leaves(envs.observation_space)
        self._gapped = [] if keep_frames else spaces.images(envs.observation_space)
        self.tick_bytes = sum(leaf.of(envs.obs).nbytes for leaf in self._leaves) + 100 * envs.size + 3000
        self.entries: list[tuple[Tick, list[list[str]], float | None, Table]] = []

    def add(self, tick: Tick, seconds: float | None = None) -> None:
        """`seconds` into the episode by the clock, for one env that is driven in real time."""
        infos = map(self._envs.info, tick.live.nonzero()[0].tolist()) if self._keep_info else ()
        kept = [[json.dumps(info.get(key), default=_plain) for key in self._keep_info] for info in infos]
        self.entries.append((tick, kept, seconds, self._notes(tick.live)))

    def cut(self) -> None:
        """The episodes under way are given up. If their last step is already written, it was written so."""
        for tick, *_ in self.entries[-1:]:
            tick.ended.update(_going(tick))

    def tables(self, count: int) -> dict[str, Table]:
        """The first `count` entries, as a table of steps and one of the episodes that they touch."""
        ticks, kept, clocked, notes = zip(*self.entries[:count], strict=True)
        live = np.concatenate([tick.live for tick in ticks])
        rows = slice(None) if live.all() else live

        def column(of: Callable[[Tick], Array]) -> Array:
            return np.concatenate(list(map(of, ticks)))[rows]

        steps = {leaf.name: column(lambda tick, leaf=leaf: leaf.of(tick.obs)) for leaf in self._leaves}  # type: ignore[misc]
        steps |= {name: column(attrgetter(path)) for name, path in COLUMNS.items()}
        for leaf in self._gapped:
            steps[leaf.name] = Gapped(steps[leaf.name][steps["labelled"]], steps["labelled"])  # type: ignore[assignment]
        for name in ticks[0].choice.notes:
            steps[NOTE + name] = column(lambda tick, name=name: tick.choice.notes[name])  # type: ignore[misc]
        steps |= {name: np.concatenate([one[name] for one in notes])[rows] for name in notes[0]}
        steps["step"] = steps["step"] - 1
        steps["time"] = steps["step"] / self._envs.fps
        if self._about is not None:
            steps["time"] = np.array(
                [sim if real is None else real for sim, real in zip(steps["time"], clocked, strict=True)]
            )
        steps["round"] = np.full(len(steps["step"]), self._round, np.int32)
        texts = np.array([row for tick in kept for row in tick], object)
        steps |= {INFO + key: texts[:, i] for i, key in enumerate(self._keep_info)}

        episodes = [episode for tick in ticks for episode in tick.ended.copy().values() if episode.steps]
        episodes += _going(ticks[-1]).values()
        return {"steps": steps, "episodes": self._episode_table(episodes)}

    def _episode_table(self, episodes: list[Episode]) -> Table:
        number, seed, steps, total_reward, outcome, final_obs = zip(*episodes, strict=True)
        table = {"episode": number, "seed": seed, "steps": steps, "return": total_reward, "outcome": outcome}
        table |= {"round": (self._round,) * len(number), "teacher": (self._teacher,) * len(number)}
        if self._about is not None:
            table |= {name: tuple(self._about[one][name] for one in number) for name in self._about[number[0]]}
        table |= {f"final_{leaf.name}": tuple(map(leaf.of, final_obs)) for leaf in self._leaves}
        return {name: np.array(values) for name, values in table.items()}


def _going(tick: Tick) -> dict[int, Episode]:
    """An episode under way is written as cut off, which a later row for it overrules."""
    rows = (tick.rows.running & (tick.rows.steps > 0)).nonzero()[0].tolist()
    return {row: tick.rows.episode(row, CUT_OFF, tick.next_obs) for row in rows}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
