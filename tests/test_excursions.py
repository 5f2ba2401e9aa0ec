"""Looking ahead never disturbs the real episode."""

import gc
import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.box2d.lunar_lander import heuristic
from toys import HookedLane, Integrator, Lane, Trouble, centre, differences, train

import dagger
from dagger import DaggerError


class Glance(dagger.Selector):
    """Rolls every teacher out, and then takes turns as `Turns` does."""

    def choose(self, obs, ahead):
        for driver in (*range(len(self.teachers)), "learner"):
            ahead(driver)
        return self.rng.integers(len(self.teachers), size=len(obs))


class Turns(dagger.Selector):
    def choose(self, obs):
        return self.rng.integers(len(self.teachers), size=len(obs))


class Shaky:
    def __init__(self):
        self.rng = np.random.default_rng(3)

    def __call__(self, obs):
        return centre(obs) + self.rng.normal(0, 0.1)


class Forgetful(Lane):
    """Its hooks leave out the clock and the random stream."""

    def get_state(self):
        return self.x

    def set_state(self, state):
        self.x = state


class Counted(gym.Wrapper):
    """A wrapper with state of its own."""

    def reset(self, **how):
        self.total = 0.0
        return super().reset(**how)

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.total += reward
        return obs, reward + self.total / 100, *rest


class Remote(Lane):
    """Its world is elsewhere, and heeds no seed."""

    world = np.random.default_rng(0)

    def step(self, action):
        self.x += Remote.world.normal(0, 0.1)
        return super().step(action)


class Client:
    closed = 0

    def __del__(self):
        Client.closed += 1


class Connected(Lane):
    def __init__(self):
        super().__init__()
        self.client = Client()


class Relayed(gym.Wrapper):
    def __init__(self):
        super().__init__(Forgetful())
        self.client = Client()


class Nested(Lane):
    def __init__(self):
        super().__init__()
        self.inner = Connected()


class Thrifty(Forgetful):
    """It has one info for all steps."""

    def reset(self, **how):
        obs, self.info = super().reset(**how)[0], {}
        self.info["x"] = self.x
        return obs, self.info

    def step(self, action):
        *result, info = super().step(action)
        self.info.update(info)
        return *result, self.info


class Gusty(Lane):
    """Now and then it draws on the global streams."""

    def reset(self, *, seed=None, options=None):
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        return super().reset(seed=seed)

    def step(self, action):
        self.x += (random.random() < 0.03) / 2 - (np.random.rand() < 0.03) / 2  # noqa: NPY002
        return super().step(action)


class Geared(Lane):
    def __init__(self):
        super().__init__()
        self.gear = [0.0]

    def step(self, action):
        self.gear[0] = float(action[0])
        return super().step(action)


class Holder:
    def __init__(self, env):
        self.gear = env.gear

    def __call__(self, obs):
        return centre(obs) / 2 + self.gear[0] / 2


def lanes(mode):
    return lambda: gym.vector.VectorWrapper(gym.vector.SyncVectorEnv([Lane] * 3, autoreset_mode=mode))


MEMORIES = [Integrator, Shaky, centre]
TASKS = {
    "deep copy": (Lane, MEMORIES),
    "wrapper": (lambda: Counted(gym.wrappers.TimeLimit(Lane(), 17)), MEMORIES),
    "hooks": (lambda: Counted(Forgetful()), MEMORIES),
    "global streams": (Gusty, MEMORIES),
    "reused info": (Thrifty, [lambda info: [-info["x"]], centre]),
    "a part of the env": (Geared, [Holder, centre]),
    **{mode.name: (lanes(mode), MEMORIES) for mode in gym.vector.AutoresetMode},
    "replay": ("LunarLander-v3", [heuristic, lambda obs: 2]),
    "batched": ("dagger_envs:Drive-v0", ["timid", "reckless"]),
    "built-in, one by one": (lambda: gym.make("dagger_envs:Drive-v0"), ["timid", "reckless"]),
}


@pytest.mark.parametrize("task", TASKS)
def test_a_run_is_the_same_bit_for_bit_with_looking_ahead_and_without(out, task):
    settings = {"interval": 3, "num_envs": 3}
    looked = train(out / "a", *TASKS[task], selector=Glance, horizon=8, **settings)
    blind = train(out / "b", *TASKS[task], selector=Turns, **settings)
    assert differences(looked, blind) == ["lookahead_queries", "history"]


@pytest.mark.parametrize(
    ("env", "way"), [(HookedLane, "hooks"), (Lane, "deep copy"), (Connected, "replay"), ("LunarLander-v3", "replay")]
)
def test_check_names_the_way_back(env, way):
    teachers = [heuristic, heuristic] if isinstance(env, str) else [centre, Integrator]
    assert dagger.check(env, teachers).findings["looking_ahead"] == f"by {way}"


def test_holding_a_part_of_the_env_is_no_memory_that_cuts_episodes_off(out):
    assert set(train(out, Geared, [Holder, centre], horizon=3).dataset.episodes["steps"][:-1]) == {25}


@pytest.mark.parametrize("make", [Connected, Relayed, Nested])
def test_a_client_is_never_copied_and_so_never_closed(out, make):
    gc.collect()
    env, closed = make(), Client.closed
    train(out, env, [centre, Integrator], method="oil", rounds=1, horizon=3)
    assert Client.closed == closed


def test_an_env_with_no_way_back_is_refused_and_the_advice_works(out):
    with pytest.raises(DaggerError, match=r"no way is faithful.*get_state.*selector='value'"):
        train(out, Remote, [centre, Integrator], method="oil")
    assert train(out, Remote, [centre, Integrator], method="oil", selector="value").history[-1]["labels"] == 120


@pytest.mark.parametrize("step", [500, 505, 520])
@pytest.mark.parametrize("make", [Lane, Forgetful, Connected])
def test_a_crash_while_looking_ahead_costs_only_the_episode(out, monkeypatch, make, step):
    monkeypatch.setenv("TROUBLE", f"raise {step}")
    settings = {"horizon": 8, "interval": 1, "max_errors": 1}
    run = train(out, lambda: Trouble(make()), [centre, Integrator], **settings)
    assert (run.history[-1]["labels"], run.history[-1]["errors"]) == (120, 1)
    assert "cut off" in run.dataset.episodes["outcome"][:-1]
    Trouble.steps = 0
    assert len(dagger.evaluate([centre, Integrator], lambda: Trouble(make()), episodes=3, **settings).returns) == 2


def test_a_fault_of_the_env_is_raised_as_itself(out):
    class Faulty(Lane):
        def step(self, action):
            return 1 / 0

    with pytest.raises(ZeroDivisionError):
        train(out, Faulty, [centre, centre])
