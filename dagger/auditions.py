"""Before round 0 the teachers drive in turns, so that a selector can learn their worth with no snapshot."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

import numpy as np

from dagger import seeds
from dagger.config import Config, Task
from dagger.data.dataset import Dataset
from dagger.defaults import Facts, Plan
from dagger.errors import DaggerError, blame
from dagger.experts.lineup import Lineup, timing
from dagger.learners.policy import Policy
from dagger.memory import Memory, Unfaithful
from dagger.methods import gate_for
from dagger.progress import Progress
from dagger.run import AUDITIONS, Run
from dagger.scoring import RUIN, Endings, Score, Stretches
from dagger.selectors import Selector
from dagger.spaces import Array

ROUNDS = 3  # whose worth of steps each teacher drives
TURN = 4  # horizons


class Auditions(NamedTuple):
    """A stretch of one horizon begins at each of `rows`."""

    dataset: Dataset
    policy: Policy  # cloned from all teachers; its features serve any kind of observation
    rows: Array
    teacher: Array
    score: Array
    turn: Array  # stretches of one turn overlap, and are no independent evidence


class Turns(Selector):
    """Shuffled, so that none always gets the same part of an episode."""

    def __init__(self) -> None:
        self.waiting: list[int] = []

    def choose(self, rows: Array) -> list[int]:
        while len(self.waiting) < len(rows):
            self.waiting += self.rng.permutation(len(self.teachers)).tolist()
        return [self.waiting.pop(0) for _ in rows]


def hold(
    lineup: Lineup, config: Config, run: Run, facts: Facts, plan: Plan, progress: Progress, train: Callable[..., Run]
) -> None:
    """They are a run of their own, inside the run's folder, so they resume as any other does."""
    (horizon, _), score = timing(config, facts.hz), Score(config.score)
    if "infos" in score.wants:
        raise DaggerError(f"{lineup.selector_name} scores recorded steps, so score cannot be given infos.")
    steps = config.auditions or ROUNDS * plan.labels_per_round
    progress.say(f"Auditions: each of {len(lineup.names)} teachers drives about {steps:,} steps")
    progress.stage("auditions")
    shared = {name: getattr(config, name) for name in (*Task.model_fields, "learner", "workers", "timeout", "device")}
    own = {
        "expert": config.teacher,
        "num_envs": config.num_envs or (None if facts.batched else 1),  # so that episodes get to their ends
        "method": "hg" if gate_for(config).lets_abstain else "bc",
        "selector": Turns,
        "interval": min(TURN * horizon, steps),
        "keep_frames": True,
        "rounds": 1,
        "labels_per_round": steps * len(lineup.names),
        "eval_episodes": 0,
        "progress": False,
        "out": run.path / AUDITIONS / str(run.about["edition"]),
    }
    with ExitStack() as undo:  # a resumed run holds none, and must meet the same teachers
        for form in lineup.forms:
            with suppress(Unfaithful):
                undo.callback(Memory(form.instance, None).mark())
        held = _scored(train(**shared | own), horizon, score)
    lineup.selector.rng = np.random.default_rng([config.seed, seeds.STUDY])
    try:
        lineup.selector.study(held)
    except Exception as error:
        blame(error, lineup.selector_name)
        raise


def _scored(run: Run, horizon: int, score: Score) -> Auditions:
    """A stretch that its turn cuts short repeats itself. To leave those out would keep only such as crashed."""
    dataset, episodes = run.dataset, run.dataset.episodes
    order = np.argsort(dataset["episode"], kind="stable")
    episode, reward, chosen, terminated = (
        dataset[name][order] for name in ("episode", "reward", "chosen", "terminated")
    )
    turn = np.cumsum((np.diff(episode, prepend=-1) != 0) | (np.diff(chosen, prepend=-1) != 0))
    starts = np.flatnonzero(dataset["labelled"][order])
    last = turn.searchsorted(turn[starts], "right") - 1
    own, final = last - starts + 1, np.diff(episode, append=-1) != 0
    (endings := Endings()).see(reward[~final])
    outcome = episodes["outcome"][episodes["episode"].searchsorted(episode[starts])]
    within = final[last] & (own <= horizon)
    failed, arrived = (mask & within for mask in endings(outcome, terminated[last], reward[last]))
    steps = np.where(failed | arrived, own, horizon)
    places = starts[:, None] + np.arange(horizon) % own[:, None]
    rewards, actions = reward[places] * (np.arange(horizon) < steps[:, None]), dataset["action"]

    def details(name: str, i: int) -> Any:
        rows = order[places[i, : steps[i]]]
        return dataset.observations(rows) if name == "obs" else actions[rows]

    stake = RUIN * (float(abs(rewards).sum(1).mean()) or 1.0)  # a regression can take none that dwarfs the rest
    scores = score(Stretches(rewards, steps, failed, arrived, details), stake)
    return Auditions(dataset, run.policy, order[starts], chosen[starts], scores, turn[starts])
