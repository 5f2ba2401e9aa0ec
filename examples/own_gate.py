"""Bring your own gate: ask where the learner steers harder than its labels mostly do.

python examples/own_gate.py
"""

from typing import Any

import numpy as np

import dagger
from dagger.gates import Answer, Choice, Lesson, Proposal, hand_over


class HardSteering(dagger.Gate):
    def __init__(self, thin: float = 0.2) -> None:
        self.thin = thin

    def fit(self, lesson: Lesson) -> dict[str, float]:
        labels = lesson.dataset["label"][lesson.dataset["labelled"]]
        self.usual = float(np.median(abs(labels[:, 0])))
        return {"usual_steering": self.usual}

    def ask(self, obs: Any, proposal: Proposal) -> np.ndarray:
        return (abs(proposal.action[:, 0]) > self.usual) & self.coins(self.thin)

    def drive(self, proposal: Proposal, answer: Answer) -> Choice:
        return hand_over(proposal, answer, abs(proposal.action[:, 0] - answer.action[:, 0]) > 0.5)


def main(episodes: int = 200, **settings: Any) -> dagger.Run:
    run = dagger.train(gate=HardSteering, **{"labels_per_round": 1000} | settings)
    print(dagger.evaluate(run, env_kwargs={"track": "test"}, episodes=episodes))
    return run


if __name__ == "__main__":
    main()
