"""A person as the expert: devices, their profiles, and the window."""

from functools import partial
from typing import Any

from dagger import trials
from dagger.config import Driving
from dagger.errors import DaggerError
from dagger.live.console import Console
from dagger.live.driving import sit
from dagger.run import Run, load


def drive(env: Any = None, **settings: Any) -> Run:
    """What `dagger drive` does. `docs/driving.md` lists the settings."""
    wish = Driving.of(env=env, **settings)
    if env is None and wish.policy:
        wish = Driving.of(**trials.on_own_env(load(wish.policy), settings))
    if wish.window:
        from dagger_experts.human.window import Window

        return sit(wish, partial(Window, wish))
    if wish.expert is None or not (wish.minutes or wish.routes):
        raise DaggerError("With no window nobody can drive or quit. Give an expert, such as simulated, and minutes.")
    return sit(wish, lambda envs: Console())
