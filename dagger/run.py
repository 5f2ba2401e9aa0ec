"""A run: a folder that holds the settings, the dataset, the policies and the history."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from dagger import files, spaces
from dagger.data.dataset import Dataset
from dagger.errors import DaggerError
from dagger.history import best_round
from dagger.learners.policy import Policy
from dagger.naming import short_names

FORMAT = 4
ABOUT, HISTORY, DATA, POLICIES, GATES = "run.json", "history.json", "data", "policies", "gates"
AUDITIONS, TEACHERS = "auditions", "teachers.png"
PERSON = "person"  # the expert of a run that was taught at the wheel
# What a run of an earlier format did, where its settings are silent.
_UNSAID: dict[str, Any] = dict.fromkeys(("gate", "thin", "caution", "top", "threshold", "tolerance", "alpha"))
_UNSAID |= {"gate_kwargs": {}, "keep_frames": True, "bootstrap": False, "dropout": 0.0}
_UNSAID |= dict.fromkeys(("onset", "lead", "stretch", "run_up", "policy")) | {
    "fit_onsets": True,
    "demos": [],
    "anticipate": 0,
    "lasso": 0.0,
    "refresh": 0.0,
}
_UNSAID |= dict.fromkeys(("selector", "horizon", "interval", "score", "auditions")) | {"selector_kwargs": {}}


class NoSuchRound(DaggerError, IndexError):
    pass


class Run:
    def __init__(self, path: Path, learner: Any = None, device: str = "auto") -> None:
        self.path, self._learner, self._device = path, learner, device
        self.about = read_about(path)
        self.settings: dict[str, Any] = _UNSAID | self.about["settings"]
        self.observation_space = spaces.from_json(self.about["observation_space"])
        self.action_space = spaces.from_json(self.about["action_space"])
        self.history: list[dict[str, Any]] = files.read_json(path / HISTORY) if (path / HISTORY).exists() else []
        self._policies: dict[int, Policy] = {}

    @cached_property
    def dataset(self) -> Dataset:
        dataset = Dataset(self.path / DATA, self.observation_space)
        if self.history:
            found = sum(len(dataset.of_round(round, "step")) for round in range(len(self.history)))
            if found != (steps := self.history[-1]["steps"]):
                raise files.damaged(self.path / DATA, f"it holds {found:,} of the history's {steps:,} steps")
        return dataset

    @property
    def best_round(self) -> int:
        if not self.history:
            raise DaggerError(f"{self.path} has no policy, since no round has finished. Train again to go on.")
        return best_round(self.history, exact=self.settings["eval_episodes"] is not None)

    @property
    def policy(self) -> Policy:
        """The best round's."""
        if (best := self.best_round) not in self._policies:
            self._policies = {best: self.policy_of(best)}
        return self._policies[best]

    @property
    def risk_threshold(self) -> float | None:
        """The doubt at which the expert has come to take over, under `hg` and `rewind`."""
        return self.history[-1].get("risk_threshold") if self.history else None

    @property
    def teachers(self) -> list[str]:
        """The names behind the numbers in the dataset's `teacher`."""
        expert = self.settings["expert"]
        return short_names(expert if isinstance(expert, list) else [expert])

    @property
    def auditioned(self) -> int:
        """The queries that teachers' auditions have taken."""
        return sum(files.read_json(path)[-1]["queries"] for path in self.path.glob(f"{AUDITIONS}/*/{HISTORY}"))

    def finished(self, round: int) -> int:
        """The round's number, where -1 is the last."""
        if not -len(self.history) <= round < len(self.history):
            raise NoSuchRound(f"{self.path} has no round {round}: it has finished {len(self.history)}, counted from 0.")
        return round % len(self.history)

    def policy_of(self, round: int) -> Policy:
        return Policy.load(self.policy_path(self.finished(round)), self._learner, self._device)

    def policy_path(self, round: int) -> Path:
        return self.path / POLICIES / f"round-{round:03}.safetensors"

    def learned_by_gate(self, round: int, edition: int | None = None) -> dict[str, Any]:
        """The state of the attributes that the gate's fits had set by then, if that was under this `edition`."""
        if not (path := self._gate_path(self.finished(round))).exists():
            return {}
        saved = files.read_json(path)
        return dict(saved["learned"]) if edition in (None, saved["edition"]) else {}

    def _gate_path(self, round: int) -> Path:
        return self.path / GATES / f"round-{round:03}.json"

    def add_round(self, entry: dict[str, Any], policy: Policy, learned: dict[str, Any]) -> None:
        """A round counts once the history holds it."""
        (path := self._gate_path(len(self.history))).unlink(missing_ok=True)
        if learned:
            path.parent.mkdir(exist_ok=True)
            files.write_json(path, {"edition": self.about["edition"], "learned": learned}, indent=None)
        policy.save(self.policy_path(len(self.history)))
        files.write_json(self.path / HISTORY, [*self.history, entry])
        self.history.append(entry)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, {len(self.history)} rounds)"


def read_about(path: Path) -> dict[str, Any]:
    if not (path / ABOUT).is_file():
        cause = f"it has no {ABOUT}" if path.exists() else "there is no such folder"
        raise DaggerError(f"{path} is not a run: {cause}.")
    about = files.read_json(path / ABOUT)
    if not isinstance(about, dict) or not isinstance(version := about.get("dagger_format"), int):
        raise DaggerError(f"{path} is not a run: its {ABOUT} belongs to something else.")
    if version > FORMAT:
        raise DaggerError(f"{path} has format {version}, and this dagger reads up to {FORMAT}. Upgrade dagger.")
    return about


def load(path: str | os.PathLike[str], learner: Any = None, device: str = "auto") -> Run:
    """Open a run. `learner` is the factory of a user's network, where its saved name no longer leads to it."""
    return Run(Path(path).expanduser(), learner, device)
