"""The earlier runs that a run builds on. Their data is referred to, and stays out of its dataset and its counts."""

from typing import Any

from dagger import spaces
from dagger.config import Config, Learning
from dagger.errors import DaggerError
from dagger.learners.mixture import Mixture
from dagger.naming import name_of
from dagger.run import Run, load
from dagger.spaces import Space

SHAPE = ("learner", "size", "members")  # the settings that saved weights depend on


def runs(config: Config) -> list[Run]:
    """Those that `policy` and `demos` name, and those that they built on, each once."""
    found, named = {}, [str(path) for path in (config.policy, *config.demos) if path]
    while named:
        if (path := named.pop(0)) not in found:
            found[path] = run = load(path)
            named += filter(None, (run.settings["policy"], *run.settings["demos"]))
    if config.out and str(config.out.expanduser().resolve()) in found:
        raise DaggerError(f"{config.out} cannot build on itself. To go on with it, name it as out alone.")
    return list(found.values())


def start(config: Learning, learner: Any = None) -> Run | None:
    return load(config.policy, learner, config.device) if config.policy else None


def shape(config: Config, observation_space: Space, action_space: Space) -> dict[str, Any]:
    """The settings that the starting policy fixes. Runs that do not fit the env are refused."""
    for one in runs(config):
        for kind, here in (("observation_space", observation_space), ("action_space", action_space)):
            if spaces.layout(there := getattr(one, kind)) != spaces.layout(here):
                raise DaggerError(f"{one.path} does not fit this env: its {kind} is {there}, and the env's {here}.")
    if not (run := start(config)):
        return {}
    if isinstance(run.policy, Mixture):
        raise DaggerError(f"{run.path} holds a mixture of policies, which cannot be trained on. Name it as demos.")
    for name in SHAPE:
        given = name_of(config.learner) if name == "learner" and config.learner else getattr(config, name)
        if given not in (None, fixed := run.settings[name]):
            raise DaggerError(f"{name} is {given!r}, but the policy in {run.path} has {fixed!r}. Leave {name} out.")
    return {name: run.settings[name] for name in SHAPE}
