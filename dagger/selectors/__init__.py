"""Selectors decide which teacher of a panel answers."""

from dagger.selectors.base import Selector

__all__ = ["Selector"]
