"""Looking ahead never disturbs the real episode."""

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


def lanes(mode=gym.vector.AutoresetMode.NEXT_STEP):
    return lambda: gym.vector.SyncVectorEnv([Lane] * 3, autoreset_mode=mode)


MEMORIES = [Integrator, Shaky, centre]
TASKS = {
    "deep copy": (Lane, MEMORIES),
    "wrapper": (lambda: Counted(gym.wrappers.TimeLimit(Lane(), 17)), MEMORIES),
    "hooks": (lambda: Counted(Forgetful()), MEMORIES),
    "vector": (lanes(), MEMORIES),
    "same-step vector": (lanes(gym.vector.AutoresetMode.SAME_STEP), MEMORIES),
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


def test_a_client_is_never_copied_and_so_never_closed(out):
    env, closed = Connected(), Client.closed
    train(out, env, [centre, Integrator], method="oil", rounds=1, horizon=3)
    assert Client.closed == closed


def test_an_env_with_no_way_back_is_refused_and_the_advice_works(out):
    with pytest.raises(DaggerError, match=r"no way is faithful.*get_state.*selector='value'"):
        train(out, Remote, [centre, Integrator], method="oil")
    assert train(out, Remote, [centre, Integrator], method="oil", selector="value").history[-1]["labels"] == 120


def test_a_crash_while_looking_ahead_costs_only_the_episode(out, monkeypatch):
    monkeypatch.setenv("TROUBLE", "raise 700")
    run = train(out, lambda: Trouble(Lane()), [centre, Integrator], horizon=8, interval=1, max_errors=1)
    assert (run.history[-1]["labels"], run.history[-1]["errors"]) == (120, 1)
    assert "cut off" in run.dataset.episodes["outcome"][:-1]
