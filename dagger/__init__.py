"""Interactive imitation learning: a learner drives, an expert corrects it, and it learns again."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dagger.checking import check
    from dagger.errors import DaggerError
    from dagger.evaluation import Evaluation, evaluate
    from dagger.gates import Gate
    from dagger.guarded import Guarded
    from dagger.guarding import guard
    from dagger.learners.policy import Policy
    from dagger.loop import train
    from dagger.run import Run, load
    from dagger.selectors import Selector

__all__ = [
    "DaggerError",
    "Evaluation",
    "Gate",
    "Guarded",
    "Policy",
    "Run",
    "Selector",
    "check",
    "evaluate",
    "guard",
    "load",
    "train",
]

# Loaded on use, so that `dagger --help` waits for none of them.
_HOMES = {
    "DaggerError": "errors",
    "Evaluation": "evaluation",
    "Gate": "gates",
    "Guarded": "guarded",
    "Policy": "learners.policy",
    "Run": "run",
    "Selector": "selectors",
    "check": "checking",
    "evaluate": "evaluation",
    "guard": "guarding",
    "load": "run",
    "train": "loop",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dagger' has no attribute {name!r}")
    return getattr(import_module(f"dagger.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
