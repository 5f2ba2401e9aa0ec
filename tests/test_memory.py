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


class Loop:
    def __init__(self):
        self.total = 0.0

    def update(self, error):
        self.total += error


class Controller:
    def __init__(self):
        self.lateral, self.origin, self.map = Loop(), 0, np.zeros(600_000)
        self.loops, self.update = [self.lateral], self.lateral.update


def test_parts_that_were_shared_stay_shared_and_a_later_reset_is_undone():
    one, other = Controller(), Controller()
    memory, other_memory = Memory(one, None), Memory(other, None)
    one.update(2)
    other.origin = other.extra = 5
    other_memory.load(memory.save())
    other.update(1)
    assert (other.lateral.total, other.loops[0].total, other.origin, hasattr(other, "extra")) == (3, 3, 0, False)


def test_a_change_to_a_table_too_large_to_keep_is_noticed():
    memory = Memory(one := Controller(), None)
    one.map[7] = 1
    with pytest.raises(Unfaithful):
        Memory(Controller(), None).load(memory.save())
