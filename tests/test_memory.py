import json
import random
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass
from enum import Enum
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from dagger.memory import Memory, Unfaithful

Point = namedtuple("Point", "x y")
Mode = Enum("Mode", "CRUISE PASS")


@dataclass
class Waypoint:
    x: float


def carried(before, change, env=None, other_env=None):
    """A fresh object, given the memory that `change` left in its twin."""
    one, other = SimpleNamespace(held=before(env)), SimpleNamespace(held=before(other_env))
    memory, other_memory = Memory(one, env), Memory(other, other_env)
    one.held = change(one.held)
    other_memory.load(json.loads(json.dumps(memory.save())))
    return other.held


@pytest.mark.parametrize(
    "value",
    [np.float32(2), Point(1, 2), deque([1], 3), {(1, 2): {3}}, [Waypoint(4)], Mode.PASS, b"x", torch.ones(2)],
    ids=repr,
)
def test_a_value_made_after_reset_comes_back_with_its_type(value):
    assert repr(carried(lambda env: None, lambda held: value)) == repr(value)


def test_a_librarys_container_keeps_its_behaviour():
    held = carried(lambda env: defaultdict(list), lambda held: held["a"].append(1) or held)
    assert (held["a"], held["new"]) == ([1], [])


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_random_stream_goes_on(make):
    twin = make(0)
    twin.random()
    assert carried(lambda env: make(0), lambda held: (held.random(), held)[1]).random() == twin.random()


def test_a_part_of_the_env_is_found_again_and_never_written_into():
    env, other = (SimpleNamespace(route=[Waypoint(0), Waypoint(5)]) for _ in range(2))
    assert carried(lambda env: env.route[0], lambda held: env.route[1], env, other) is other.route[1]
    assert other.route == [Waypoint(0), Waypoint(5)]


def test_a_shared_constant_is_never_written_into():
    route = [Waypoint(0), Waypoint(5)]
    assert carried(lambda env: route[0], lambda held: route[1]) == Waypoint(5)
    assert route[0] == Waypoint(0)


@pytest.mark.parametrize("value", [iter([1, 2]), lambda: 0, object()])
def test_memory_that_cannot_be_kept_is_never_passed_off_as_restored(value):
    with pytest.raises(Unfaithful):
        carried(lambda env: None, lambda held: value)
