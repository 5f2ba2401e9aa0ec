"""What every selector has."""

import numpy as np


class Selector:
    """Its one needed method is `choose`, which gives a teacher's number for each row. See `docs/teachers.md`.

    That is given those of `obs`, `rows`, `info` and `ahead` that it names. Plain attributes are saved with the run.
    """

    # These are set before any hook is called.
    teachers: list[str]  # their names
    num_envs: int
    rng: np.random.Generator
