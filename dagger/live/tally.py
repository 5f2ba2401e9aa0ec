"""What the driver has given so far, and taking some of it back."""

from collections import defaultdict, deque
from collections.abc import Callable

from dagger import history
from dagger.data import erasures
from dagger.data.dataset import Dataset
from dagger.data.erasures import Span
from dagger.rollout import Tick

ERASED = 3.0  # s that one erasure takes back
COST, RECENT = 6.0, 180.0  # s that a take-over counts for in autonomy, and the seconds over which that is shown


class Tally:
    def __init__(self, dataset: Dataset, hz: float, note: Callable[..., None]) -> None:
        self._hz, self._note = hz, note
        self._steps: dict[int, set[int]] = defaultdict(set)  # by episode, those with a label
        dropped = {span.episode for span in erasures.standing(dataset.log, ("drop",))}
        self._undoable = [span for span in erasures.standing(dataset.log, ("erase",)) if span.episode not in dropped]
        self._hidden: dict[Span, set[int]] = {}
        self._latest: list[int] = []  # this sitting's episodes that have had labels
        self._onsets: deque[float] = deque()
        self._driven, self._drove = 0.0, True
        self.takeovers, self._episode = 0, -1
        if len(dataset):
            episode, step, kept, erased = (dataset[name] for name in ("episode", "step", "labelled", "erased"))
            self.takeovers = len(history.takeovers(episode, dataset["expert_drove"]))
            for number, at in zip(episode[kept].tolist(), step[kept].tolist(), strict=True):
                self._steps[number].add(at)
            for span in self._undoable:
                self._hidden[span] = set(step[erased][erasures.within([span], episode[erased], step[erased])].tolist())
        self.labels = sum(map(len, self._steps.values()))
        self.changes = 0  # erasures and their undoing

    def add(self, tick: Tick) -> None:
        episode, step, drove = int(tick.rows.number[0]), int(tick.rows.steps[0]) - 1, bool(tick.choice.expert_drove[0])
        self._driven += (tick.proposal.features is not None) / self._hz
        if tick.choice.labelled[0]:
            self._steps[episode].add(step)
            self._latest += [episode] * (self._latest[-1:] != [episode])
            self.labels += 1
        if drove and step and not self._drove:
            self.takeovers += 1
            self._onsets.append(self._driven)
        self._drove, self._episode = drove, episode

    @property
    def autonomy(self) -> float | None:
        while self._onsets and self._onsets[0] < self._driven - RECENT:
            self._onsets.popleft()
        return max(1 - COST * len(self._onsets) / min(self._driven, RECENT), 0) if self._driven else None

    def drop(self, episode: int) -> None:
        """Its labels were taken back with its case."""
        self.labels -= len(self._steps.pop(episode, ()))
        self._undoable = [span for span in self._undoable if span.episode != episode]

    def erase(self) -> str:
        """The newest label that stands, and those of the seconds before it. Returns what to tell the driver."""
        episode = next((number for number in reversed(self._latest) if self._steps[number]), None)
        if episode is None:
            return "Nothing to erase"
        stop = max(steps := self._steps[episode]) + 1
        hidden = steps & set(range(stop - max(round(ERASED * self._hz), 1), stop))
        self._undoable.append(span := Span(episode, min(hidden), stop))
        self._hidden[span] = hidden
        steps -= hidden
        where = " of an earlier episode" * (episode != self._episode)
        return f"Erased {self._changed(span, 'erase', -len(hidden))}{where}"

    def undo(self) -> str:
        if not self._undoable:
            return "Nothing to restore"
        hidden = self._hidden.pop(span := self._undoable.pop())
        self._steps[span.episode] |= hidden
        return f"Restored {self._changed(span, 'restore', len(hidden))}"

    def _changed(self, span: Span, event: str, labels: int) -> str:
        self._note(event, episode=span.episode, step=span.stop, first=span.first, stop=span.stop)
        self.labels, self.changes = self.labels + labels, self.changes + 1
        return f"{abs(labels)} label{'s' * (abs(labels) != 1)}"
