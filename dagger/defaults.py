"""The settings that follow from the env, so that `env` and `expert` are all that a user must give."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dagger import earlier, spaces
from dagger.config import Config
from dagger.data.dataset import Dataset
from dagger.envs.base import Envs
from dagger.envs.source import Source
from dagger.envs.vectors import Masked
from dagger.episodes import Limits, step_limit
from dagger.errors import log
from dagger.experts.forms import Form
from dagger.experts.lineup import Lineup
from dagger.gates import Gate
from dagger.learners.policy import VECTORS_ONLY
from dagger.methods import METHODS
from dagger.run import ABOUT, Run
from dagger.spaces import Space

BATCHED_LABELS = 16_000  # a round, where labels come a batch at a time
SPARING_LABELS, SPARING_BATCHED_LABELS = 250, 500  # a round, under a gate that asks on few of its steps
WIDEST = 256  # rows of a batch
LARGE_FRAME = 8192  # bytes, above which a gate that skips steps does not store their images
LEAST_PATIENCE = 100  # steps
HAND = 0.15  # s over which a driver's labels are averaged for fitting
LASSO = 0.1  # with few labels, or many teachers', a vector's idle numbers would be learned by heart
BATCHED_PANEL = {"rounds": 7, "eval_episodes": 200, "size": 128, "lasso": 0.03, "refresh": 0.5}
SLOW = 20 * 60  # s of looking ahead, past which a run does without it by default
ROUND_SECONDS = {"bc": 30.0, "hg": 2.0, "rewind": 9.0}  # of a driver's labels that close a round


class Budget(NamedTuple):
    envs: int
    labels: int  # a round
    steps: int | None = None  # of a training episode


USUAL = Budget(16, 1000)
# Their episodes hold a few encounters with other cars, mostly early on, so it takes many episodes to learn those.
FEW_ENCOUNTERS = {"highway_env": Budget(32, 1500, 200)}


class Facts(NamedTuple):
    """What a worker finds out by opening its envs."""

    observation_space: Space
    action_space: Space
    num_envs: int
    batched: bool  # the env steps a whole batch in one call, so that steps cost next to nothing
    restarts_each_round: bool
    has_time_limit: bool
    has_mirror: bool
    sparing: bool  # the gate is
    steps_per_label: int
    may_run_dry: bool  # the gate may
    hz: float
    seconds_to_choose: float = 0.0  # that a panel spends on looking ahead, for each step


class Plan(NamedTuple):
    """`Config`'s settings of the same names."""

    rounds: int
    labels_per_round: int
    eval_episodes: int | None  # `None` for as many as `validation_budget` has room for
    keep_frames: bool
    learner: Any
    size: int
    members: int
    bootstrap: bool
    dropout: float
    steps: int
    batch: int
    rate: float
    network_rate: float
    loss: str
    anticipate: int
    lasso: float
    refresh: float
    device: str


def _budget(source: Source) -> Budget:
    return FEW_ENCOUNTERS.get(source.known_package or "", USUAL)


def separate_envs(space: Space, source: Source, form: Form | Lineup | None) -> int:
    """An env that we do not know may be a client of an outside simulator, so it is opened once."""
    if not source.known_package or (form and form.is_one_object):
        return 1
    return 2 if spaces.has_images(space) else _budget(source).envs


def batched_envs(config: Config, gate: Gate) -> int:
    """As many as still get some way along their episodes in each round."""
    each = 125 if METHODS[config.method].panel else 250
    usual, each = (SPARING_BATCHED_LABELS, 30) if gate.sparing else (BATCHED_LABELS, each)
    return int(np.clip((config.labels_per_round or usual) // (each * config.workers), 4, WIDEST))


def facts(config: Config, envs: Envs, gate: Gate, lends: bool) -> Facts:
    """`lends` says whether validation borrows the envs."""
    return Facts(
        envs.observation_space,
        envs.action_space,
        envs.size,
        batched=isinstance(envs, Masked),
        restarts_each_round=lends and not envs.can_wait and config.eval_episodes != 0,
        has_time_limit=envs.has_time_limit,
        has_mirror=config.mirror and envs.mirror() is not None,
        sparing=gate.sparing,
        steps_per_label=max(gate.steps_per_label, round(3 / gate.rate)),
        may_run_dry=gate.may_run_dry,
        hz=envs.hz,
    )


def plan(config: Config, source: Source, facts: Facts) -> Plan:
    images = spaces.has_images(facts.observation_space)
    usual = BATCHED_LABELS if facts.batched else _budget(source).labels
    usual = USUAL.labels if images else usual
    if facts.sparing:
        usual = SPARING_BATCHED_LABELS if facts.batched else SPARING_LABELS
    labels = config.labels_per_round or usual
    if facts.restarts_each_round and not config.labels_per_round:
        labels = max(labels, 200 * facts.num_envs)  # or rounds would see only how episodes begin
    inherited = earlier.shape(config, facts.observation_space, facts.action_space)
    learner = config.learner or inherited.get("learner") or ("cnn" if images else VECTORS_ONLY)
    method = METHODS[config.method]
    skips = facts.sparing or method.skips_frames
    frame = sum(
        leaf.of(spaces.blank(facts.observation_space, 1)).nbytes for leaf in spaces.images(facts.observation_space)
    )
    thorough = min(labels * (1 if images else 2), 500) * facts.sparing  # costly labels are worth a longer fit
    chosen: dict[str, Any] = {
        "rounds": 20 if facts.sparing else 10,
        "labels_per_round": labels,
        "eval_episodes": 100 if facts.batched else None,
        "keep_frames": config.gate is not None or not skips or frame <= LARGE_FRAME,
        "learner": learner,
        "members": 3,
        "bootstrap": False,
        "dropout": 0.0,
        "anticipate": 0,
        "refresh": 0.0,
        "lasso": LASSO * (facts.may_run_dry and learner == VECTORS_ONLY),
        "size": 64 if facts.batched else 96,
        "steps": int(np.clip(max(labels // (3 if images else 2), thorough), 100, 1500)),
        "batch": 64 if images else 128,
        "rate": 1e-3 if images else 5e-3,
        "network_rate": 1e-3 if learner == "cnn" else 3e-4,
    }
    if facts.batched and method.panel and not images:  # looking ahead sets the pace, and several styles are hard to fit
        chosen |= BATCHED_PANEL | {"steps": int(np.clip(labels // 2, 100, 3000))}
    given = {name: value for name in Plan._fields if (value := getattr(config, name)) is not None}
    return Plan(**{**chosen, **method.learner, **inherited, **given})


def replace_looking_ahead(config: Config, path: Path, facts: Facts, plan: Plan) -> bool:
    """Whether the default selector is to be `value`, since the env is too slow. A run keeps its first answer."""
    if not facts.seconds_to_choose:
        return False
    if (path / ABOUT).exists() and config.selector is None:
        return bool(Run(path).settings["selector"] == "value")
    if (seconds := facts.seconds_to_choose * plan.rounds * plan.labels_per_round) <= SLOW:
        return False
    mend = "Pass selector='value' to do without."
    if config.selector is None:
        mend = "So teachers are chosen by their estimated values. Pass selector='lookahead' to wait for it."
    log.warning("Looking ahead on this env takes %.0f minutes or more. %s", seconds / 60, mend)
    return config.selector is None


def training_limits(config: Config, source: Source, facts: Facts, dataset: Dataset, round: int) -> Limits:
    """A car has stalled once it has earned nothing for three times as long as the expert ever did.

    Where the expert's own driving in the first round earned nothing, rewards say nothing about stalling.
    """
    steps = step_limit(facts.has_time_limit, config.max_episode_steps or _budget(source).steps)
    if config.patience is not None or round == 0:
        return Limits(steps, config.patience or math.inf)
    episode, reward, drove = (dataset.of_round(0, name) for name in ("episode", "reward", "expert_drove"))
    if not (earned := reward[(reward > 0) & drove.astype(bool)]).size:
        return Limits(steps)
    idle_reward = float(np.median(earned)) / 10
    order = np.argsort(episode, kind="stable")
    breaks = (reward[order] > idle_reward) | (np.diff(episode[order], prepend=-1) != 0)
    longest = np.diff(np.flatnonzero(breaks), append=len(order)).max()
    return Limits(steps, max(LEAST_PATIENCE, 3 * int(longest)), idle_reward)


def validation_budget(plan: Plan, facts: Facts) -> tuple[int, float]:
    """The most episodes and steps. Unless a number is asked for, it costs about as much as collecting."""
    if plan.eval_episodes is not None:
        return plan.eval_episodes, math.inf
    return 30, 1000 if spaces.has_images(facts.observation_space) else 2000
