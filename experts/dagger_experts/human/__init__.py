"""A person as the expert: devices, their profiles, and the window."""

from functools import partial
from typing import Any

from dagger.config import Driving
from dagger.errors import DaggerError
from dagger.live.console import Console
from dagger.live.driving import sit
from dagger.run import Run


def drive(env: Any = None, **settings: Any) -> Run:
    """What `dagger drive` does. `docs/driving.md` lists the settings."""
    wish = Driving.of(env=env, **settings)
    if wish.window:
        from dagger_experts.human.window import Window

        return sit(wish, partial(Window, wish))
    if wish.expert is None or not (wish.minutes or wish.steps or wish.rounds or wish.routes):
        raise DaggerError("With no window nobody can drive or quit. Give an expert, such as simulated, and minutes.")
    return sit(wish, lambda envs: Console())
