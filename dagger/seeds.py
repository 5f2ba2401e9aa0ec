"""Episode seeds. Training, validation and evaluation draw from ranges that do not overlap."""

import numpy as np

TRAINING, VALIDATION, EVALUATION = 1, 2, 3
GATE, FIT, GATE_FIT, SELECTOR, STUDY = 4, 5, 6, 7, 8  # other uses of a run's seed
_SPAN = 2**29  # so that every seed fits the signed 32 bits that many simulators take


def first_seed(seed: int, use: int) -> int:
    """Episode `n` has this seed plus `n`."""
    return use * _SPAN + int(np.random.default_rng([seed, use]).integers(_SPAN // 2))
