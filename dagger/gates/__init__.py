"""Gates decide whether the expert is asked, and who drives."""

from dagger.gates.base import Gate, hand_over
from dagger.gates.lesson import Lesson
from dagger.gates.top import Top
from dagger.steps import Answer, Choice, Proposal

__all__ = ["Answer", "Choice", "Gate", "Lesson", "Proposal", "Top", "hand_over"]
