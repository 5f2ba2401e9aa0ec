"""A list of experts and their selector, as the user gave them."""

import copy
from typing import Any

import numpy as np

from dagger.config import Choosing, Task
from dagger.errors import DaggerError
from dagger.experts.forms import Form
from dagger.naming import Call, find, made, name_of, short_names
from dagger.scoring import Score

MOST = 127  # teachers, whose numbers the dataset keeps in a byte
HORIZON, STEPS = 4.0, (20, 100)  # s; the fewest and most steps, since render_fps is often a guess
CHOICES = 8  # in the time of one horizon


class Lineup:
    """To a panel what a `Form` is to one expert: made in the main process, and sent to workers as it is."""

    def __init__(self, experts: list[Any], settings: Choosing, usual: str) -> None:
        """`usual` is the selector unless the settings name one."""
        kwargs = settings.expert_kwargs
        kwargs = kwargs if isinstance(kwargs, list) else [kwargs] * len(experts)
        if not 0 < len(experts) <= MOST:
            raise DaggerError(f"A panel has from 1 to {MOST} teachers, but expert lists {len(experts)}.")
        if len(kwargs) != len(experts):
            raise DaggerError(f"expert_kwargs lists {len(kwargs)} tables, but there are {len(experts)} teachers.")
        self.forms: list[Form] = []
        for expert, own in zip(experts, kwargs, strict=True):
            form = Form(expert, own)
            if hasattr(form.instance, "watch") and any(form.instance is other.instance for other in self.forms):
                form = Form(copy.deepcopy(expert), own)  # or one memory would see each step twice
            self.forms.append(form)
        self.names = short_names([form.name for form in self.forms])
        self.name, self.origin = ", ".join(self.names), tuple(form.origin for form in self.forms)
        self.is_one_object = any(form.is_one_object for form in self.forms)
        self.needs_single_env = any(form.needs_single_env for form in self.forms)

        named = usual if settings.selector is None else settings.selector
        self.selector_name = f"the selector {name_of(named)}"
        maker = find(named, "selector")
        self.selector = made(maker, settings.selector_kwargs, self.selector_name, "selector", "choose")
        if not callable(getattr(self.selector, "choose", None)):
            raise DaggerError(f"selector must be a class with a choose method, which {name_of(named)} is not.")
        self.selector.teachers = self.names
        self.choose = Call(self.selector.choose, "obs", ["rows", "info", "ahead"])
        self.looks_ahead, self.studies = "ahead" in self.choose.wants, hasattr(self.selector, "study")
        Score(settings.score)  # so that a faulty one is refused at once


def form_for(expert: Any, settings: Choosing, panel: bool = False) -> Form | Lineup:
    """A list is a panel. So is one expert with a selector, or under a method that wants a `panel`."""
    if isinstance(expert, list | tuple) or panel or settings.selector is not None:
        experts = list(expert) if isinstance(expert, list | tuple) else [expert]
        return Lineup(experts, settings, "lookahead" if panel or len(experts) > 1 else "fixed")
    refuse_choosing(settings)
    return Form(expert, settings.expert_kwargs)


def refuse_choosing(settings: Choosing) -> None:
    for name in sorted(Choosing.model_fields.keys() - Task.model_fields.keys()):
        if getattr(settings, name) not in (None, {}):
            raise DaggerError(f"{name} belongs to a panel. Pass a list of experts, or repeat --expert.")


def timing(settings: Choosing, hz: float) -> tuple[int, int]:
    """The horizon and the interval, in steps."""
    horizon = settings.horizon or int(np.clip(round(HORIZON * hz), *STEPS))
    return horizon, settings.interval or max(round(horizon / CHOICES), 1)
