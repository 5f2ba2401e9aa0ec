"""Bring your own selector: the reckless teacher on straights, and in bends the hesitant one, or near cars the wary.

python examples/own_selector.py
"""

from typing import Any

import numpy as np

import dagger

CURVATURES, NEARNESSES = slice(36, 42), [42, 45]  # columns of the built-in env's observation


class BySituation(dagger.Selector):
    def __init__(self, bend: float = 0.05) -> None:
        self.bend = bend

    def choose(self, obs: np.ndarray) -> np.ndarray:
        in_bend, near_car = abs(obs[:, CURVATURES]).max(1) > self.bend, obs[:, NEARNESSES].max(1) > 0
        number = self.teachers.index
        return np.select([in_bend & near_car, in_bend], [number("wary"), number("hesitant")], number("reckless"))


def main(episodes: int = 200, **settings: Any) -> dagger.Run:
    run = dagger.train(expert=["reckless", "hesitant", "wary"], selector=BySituation, **settings)
    print(dagger.evaluate(run, env_kwargs={"track": "test"}, episodes=episodes))
    return run


if __name__ == "__main__":
    main()
