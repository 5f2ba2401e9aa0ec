"""What classifiers of danger read, and what a classifier of risk learns."""

import numpy as np

from dagger.envs.outcomes import MISSED
from dagger.learners import probes
from dagger.spaces import Array
from dagger.steps import Proposal

DISCOUNT = 0.98  # a step, of a failure to come


def evidence(proposal: Proposal) -> Array:
    action = proposal.action.reshape(len(proposal.action), -1)
    return np.concatenate([proposal.features, action, np.log(proposal.doubt + 1e-12)[:, None]], 1, dtype=np.float32)


def odds(classifier: probes.Probe, proposal: Proposal) -> Array:
    return probes.odds(classifier, evidence(proposal))


def failed(outcomes: Array) -> Array:
    return np.isin(outcomes, MISSED)


def risks(outcomes: Array, steps_left: Array) -> Array:
    """1 − Q for each step: whether its episode missed success, discounted by how far off that was."""
    discounted: Array = failed(outcomes) * DISCOUNT**steps_left
    return discounted
