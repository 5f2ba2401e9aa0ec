"""The family at a glance: a method is a name for a gate."""

from collections.abc import Callable

from dagger.config import Config
from dagger.errors import DaggerError, unknown
from dagger.gates import Gate
from dagger.gates.beta import Beta

METHODS: dict[str, Callable[[Config], Gate]] = {
    "bc": lambda config: Beta(1.0),
    "dagger": lambda config: Beta(0.0 if config.beta is None else config.beta),
}


def gate_for(config: Config) -> Gate:
    if config.method not in METHODS:
        raise unknown("method", config.method, METHODS)
    if config.beta is not None and config.method != "dagger":
        raise DaggerError(f"beta belongs to the method dagger; {config.method} has no use for it.")
    return METHODS[config.method](config)
