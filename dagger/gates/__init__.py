"""Gates decide whether the expert is asked, and who drives."""

from dagger.gates.base import Gate

__all__ = ["Gate"]
