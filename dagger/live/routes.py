"""Which route a sitting drives next. A route is an episode's seed."""

from collections.abc import Sequence

from dagger.data.dataset import Dataset
from dagger.envs.outcomes import CUT_OFF


class Routes:
    """Those `fixed` by a study; or else those known to be hard, and then all from `first_seed` on."""

    def __init__(self, fixed: Sequence[int], first_seed: int, dataset: Dataset) -> None:
        self._fixed, self._first_seed, self._done = fixed, first_seed, 0
        self.hard: list[int] = []  # on which the policy at the wheel fails alone
        if len(dataset):  # one that was cut off or restarted comes again
            others = {entry["episode"] for entry in dataset.log if entry["event"] in ("rewind", "restart")}
            ended = dataset.episode_column("episode")[dataset.episode_column("outcome") != CUT_OFF]
            self._done = len(set(ended.tolist()) - others)

    @property
    def next(self) -> int:
        if self._fixed:
            return self._fixed[self._done % len(self._fixed)]
        return self.hard[0] if self.hard else self._first_seed + self._done

    @property
    def all_driven(self) -> bool:
        return 0 < len(self._fixed) <= self._done

    @property
    def repeat(self) -> bool:
        """The fixed routes are about to come round again."""
        return self.all_driven and not self._done % len(self._fixed)

    def ended(self, outcome: str | None) -> None:
        if outcome not in (None, CUT_OFF):
            self._done, self.hard = self._done + 1, self.hard[1:]
