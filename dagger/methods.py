"""The family at a glance: a method is a name for a gate, starts and a way to fit the learner."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from dagger.config import Config
from dagger.episodes import Episodes
from dagger.errors import DaggerError, unknown
from dagger.gates import Gate
from dagger.gates.beta import Beta, cloning, fading
from dagger.gates.dart import Dart
from dagger.gates.doubt import Doubt
from dagger.gates.dropout import Dropout
from dagger.gates.ensemble import Ensemble
from dagger.gates.hg import HG, Cued
from dagger.gates.lazy import Lazy
from dagger.gates.oil import OIL
from dagger.gates.own import Own
from dagger.gates.safe import Safe
from dagger.gates.thrifty import Thrifty
from dagger.learners.mixture import searn, smile
from dagger.naming import find, made, name_of
from dagger.rewind import Rewinds
from dagger.spaces import Array


class Method(NamedTuple):
    gate: Callable[..., Gate]  # whose parameters are named after settings
    learner: Mapping[str, Any] = {}  # its own defaults
    shares: Callable[[float, int], Array] | None = None  # of a mixture, where policies are aggregated and data is not
    skips_frames: bool = False  # it labels few of its steps, and has no use for the others' images
    starts: type[Episodes] = Episodes  # the parameters of whose `prepare` are named after settings too
    panel: bool = False  # even one expert is a panel, whose selector compares it with the learner

    @property
    def settings(self) -> set[str]:
        return _takes(self.gate) | _takes(self.starts.prepare) - {"self", "self_contained"}


METHODS = {
    "bc": Method(cloning),
    "dagger": Method(Beta),
    "dart": Method(Dart),
    "doubt": Method(Doubt, skips_frames=True),
    "safe": Method(Safe, skips_frames=True),
    "lazy": Method(Lazy, skips_frames=True),
    "thrifty": Method(Thrifty, {"members": 5, "bootstrap": True}),
    "ensemble": Method(Ensemble),
    "dropout": Method(Dropout, {"members": 1, "dropout": 0.1}, skips_frames=True),
    "hg": Method(HG, {"rounds": 10}),
    "rewind": Method(Cued, {"rounds": 10}, skips_frames=True, starts=Rewinds),
    "oil": Method(OIL, panel=True),
    "smile": Method(fading, shares=smile),
    "searn": Method(fading, shares=searn),
}


def _takes(gate: Any) -> set[str]:
    return set(inspect.signature(gate).parameters) if callable(gate) else set()


_SETTINGS = sorted(set().union(*(method.settings for method in METHODS.values())))


def settings_for(maker: Any, config: Config) -> dict[str, Any]:
    """Those of the methods' settings that it names, and that are given."""
    return {name: value for name in _takes(maker) & {*_SETTINGS} if (value := getattr(config, name)) is not None}


def gate_for(config: Config) -> Gate:
    """A new gate, with those of the settings that it names."""
    if config.method not in METHODS:
        raise unknown("method", config.method, METHODS, re.sub(r"(?i)(?<=\w)[-_ ]?dagger$", "", config.method))
    if isinstance(config.gate, str) and config.gate in METHODS:
        raise DaggerError(f"gate is for a class of your own. Pass method={config.gate!r}.")
    maker = METHODS[config.method].gate if config.gate is None else find(config.gate, "gate")
    name = config.method if config.gate is None else f"the gate {name_of(config.gate)}"
    given, used = settings_for(maker, config), METHODS[config.method]._replace(gate=maker).settings
    for setting in _SETTINGS:
        if setting not in used and getattr(config, setting) is not None:
            owners = ", ".join(other for other, method in METHODS.items() if setting in method.settings)
            raise DaggerError(f"{setting} belongs to the method {owners}; {name} has no use for it.")
    if config.gate is None and config.gate_kwargs:
        raise DaggerError(f"gate_kwargs are for a gate of your own. Give {name}'s settings by their own names.")
    gate = maker(**given) if config.gate is None else Own(made(maker, given | config.gate_kwargs, name, "gate", "ask"))
    learner = {**METHODS[config.method].learner, **config.model_dump(include={"members", "dropout"}, exclude_none=True)}
    if gate.needs_doubt and learner.get("members") == 1 and not learner.get("dropout"):
        raise DaggerError(f"{name} reads the learner's doubt, and one member has none. Raise members, or set dropout.")
    if gate.needs_frames and config.keep_frames is False:
        raise DaggerError(f"{name} learns from steps with no label too, so it needs keep_frames.")
    return gate
