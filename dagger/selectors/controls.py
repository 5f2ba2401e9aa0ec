"""The controls. A selector that does not beat them has chosen nothing."""

from dagger.errors import DaggerError
from dagger.naming import short_names
from dagger.selectors.base import Selector
from dagger.spaces import Array


class Fixed(Selector):
    def __init__(self, teacher: int | str = 0) -> None:
        self.teacher = teacher

    def choose(self) -> int:
        if not isinstance(self.teacher, str):
            return self.teacher
        if (name := short_names([self.teacher])[0]) not in self.teachers:
            raise DaggerError(f"The panel has no teacher {self.teacher!r}. It has {', '.join(self.teachers)}.")
        return self.teachers.index(name)


class Random(Selector):
    def choose(self, rows: Array) -> Array:
        return self.rng.integers(len(self.teachers), size=len(rows))
