import gc
import weakref

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper
from toys import HookedLane, Integrator, Lane, Sampled, centre, differences, episodes_of, train, troubled

import dagger
from dagger import DaggerError
from dagger import spaces as trees
from dagger.envs import snapshots
from dagger.envs.source import Source
from dagger.errors import Tolerance


def opened(env, size=1, batched=False):
    return Source(env, {}).open(lambda first: size, Tolerance(), lambda row: row, batched)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("wrap", [lambda env: env, VectorWrapper], ids=["plain", "wrapped"])
@pytest.mark.parametrize("lengths", [(3, 5), (1, 7, 50)])
def test_every_autoreset_mode_gives_whole_episodes_and_no_label_on_a_reset(out, mode, wrap, lengths):
    def make():
        return wrap(SyncVectorEnv([lambda n=n: Lane(n) for n in lengths], autoreset_mode=mode))

    run = train(out, make, method="bc", labels_per_round=120, keep_info="x")
    table = run.dataset.episodes
    assert [entry["labels"] for entry in run.history] == [120, 240]
    for obs, x, final, outcome in zip(
        episodes_of(run, "obs"), episodes_of(run, "x"), table["final_obs"], table["outcome"], strict=True
    ):
        assert [*obs[:, 1], final[1]] == list(range(len(obs) + 1))
        assert x == pytest.approx([*obs[1:, 0], final[0]])
        assert outcome == "cut off" or (outcome == "success" and len(obs) in lengths)
    assert set(table["steps"][table["outcome"] == "success"]) == set(lengths)
    result = dagger.evaluate(centre, make, episodes=9)
    assert (len(result.steps), result.success_rate, set(result.steps)) == (9, 1.0, set(lengths))


def test_envpool_trains(out):
    envpool = pytest.importorskip("envpool")
    env = envpool.make_gymnasium("CartPole-v1", num_envs=4, seed=0)
    run = train(out, env, lambda obs: int(obs @ [0.1, 0.5, 10, 2] > 0), labels_per_round=1000, steps=300, rounds=3)
    assert dagger.evaluate(run.policy, env, episodes=8).mean_return > 450


IMAGE = spaces.Box(0, 255, (20, 24, 3), np.uint8)
OBSERVATIONS = [
    spaces.Box(-1, 1, (), np.float64),
    spaces.Box(-5, 5, (2, 3), np.int16),
    spaces.Box(0, 1, (4,), np.float16),
    spaces.Box(0, 1, (2,), bool),
    spaces.Discrete(5, start=-2),
    spaces.MultiDiscrete([2, 4]),
    spaces.MultiBinary(3),
    IMAGE,
    spaces.Box(0, 255, (3, 20, 24), np.uint8),
    spaces.Box(0, 255, (32, 32), np.uint8),
    spaces.Box(0, 1, (2, 16, 16, 3), np.float32),
    spaces.Dict(image=IMAGE, speed=spaces.Box(0, 9, (1,), np.float64), command=spaces.Discrete(3)),
    spaces.Tuple([spaces.Discrete(2), spaces.Dict({"label": IMAGE, "a.b": IMAGE})]),
]


@pytest.mark.parametrize("space", OBSERVATIONS, ids=trees.outline)
def test_observations_are_stored_raw_and_the_loaded_policy_takes_them(out, space):
    seen, actions = [], spaces.Discrete(2)
    run = train(out, lambda: Sampled(space, actions), lambda obs: seen.append(obs) or len(seen) % 2, steps=3)
    loaded = dagger.load(out)
    for leaf in trees.leaves(space):
        stored = leaf.of(loaded.dataset["obs"])
        assert stored.dtype == leaf.space.dtype
        assert np.array_equal(stored, [leaf.of(obs) for obs in seen])
    assert loaded.policy.observation_space == space
    batch = trees.each(np.asarray, loaded.dataset["obs"])
    assert np.array_equal(loaded.policy.predict(batch)[0], run.policy.predict(batch)[0])
    assert actions.contains(loaded.policy.predict(space.sample())[0])


@pytest.mark.parametrize(
    ("space", "low", "high"),
    [
        (spaces.Discrete(3, start=4), 4, 6),
        (spaces.MultiDiscrete([2, 5], start=[1, -1]), [1, 3], [2, -1]),
        (spaces.MultiBinary(3), [1, 0, 1], [0, 0, 1]),
        (spaces.MultiBinary([2, 2]), [[1, 0], [0, 1]], [[0, 0], [1, 1]]),
        (spaces.Box(np.float32([-1, 0]), np.float32([1, 500])), [-1, 0], [0.5, 500]),
        (spaces.Box(-np.inf, np.inf, (), np.float64), -3, 8),
        (spaces.Box(0, 9, (1,), np.int32), [2], [7]),
    ],
    ids=str,
)
def test_every_kind_of_action_is_learned(out, space, low, high):
    run = train(out, lambda: Sampled(spaces.Discrete(2), space), lambda obs: high if obs else low, steps=300)
    assert run.dataset["label"].dtype == space.dtype
    assert np.allclose(
        run.policy.predict(np.array([0, 1]))[0], [low, high], rtol=0.01, atol=0.5 * (space.shape == (2,)) + 0.05
    )


def test_an_env_that_reuses_its_buffer_or_strays_out_of_bounds_is_stored_rightly(out):
    class Sloppy(Lane):
        observation_space, buffer = spaces.Box(-0.1, 0.1, (3,)), np.zeros(3)

        def observe(self):
            self.buffer[:] = super().observe()
            return self.buffer

        def step(self, action):
            result = super().step(action)
            action *= 0
            return result

    def vandal(obs):
        label = centre(obs)
        obs *= 0
        return label

    run = train(out, Sloppy, vandal, method="bc")
    assert episodes_of(run, "obs")[0][:, 1].tolist() == list(range(25))
    assert np.array_equal(run.dataset["action"], run.dataset["label"])


@pytest.mark.parametrize("space", [spaces.Box(0, 1, (4,)), spaces.Box(0, 255, (3,), np.uint8)])
def test_an_observation_that_would_be_stored_wrongly_is_refused(out, space):
    with pytest.raises(DaggerError, match="observation_space declares"):
        train(out, type("Liar", (Lane,), {"observation_space": space}))


class Stalling(Lane):
    """Never ends. It moves only for an action that no learner gives exactly."""

    def __init__(self, pay=1.0):
        super().__init__(np.inf)
        self.pay = pay

    def step(self, action):
        self.t += 1
        return self.observe(), self.pay * float(action[0] == self.t % 7 / 8), False, False, {}


def exact(env):
    return [(env.t + 1) % 7 / 8]


def test_a_stalled_car_is_cut_short_but_not_in_an_env_with_no_reward(out):
    paid = train(out / "paid", Stalling, exact, labels_per_round=350, eval_episodes=0)
    assert paid.dataset.episodes["steps"].tolist() == [450, 100, 100, 50]
    assert paid.dataset["truncated"].sum() == 3
    unpaid = train(out / "unpaid", lambda: Stalling(0), exact, labels_per_round=350, eval_episodes=0)
    assert unpaid.dataset.episodes["steps"].tolist() == [700]


def test_episodes_that_never_end_can_be_validated_and_evaluated(out):
    assert train(out, Stalling, exact).history[-1]["scored"] == 2
    assert dagger.evaluate(exact, Stalling, episodes=1).steps == [10_000]
    assert dagger.evaluate(exact, Stalling, episodes=2, max_episode_steps=30).returns == [30, 30]


def test_by_default_only_one_instance_is_ever_alive_and_it_is_closed(out):
    alive, closed = weakref.WeakSet(), []

    class Client(Lane):
        def __init__(self):
            super().__init__()
            gc.collect()
            assert not alive
            alive.add(self)

        def close(self):
            closed.append(1)

    dagger.evaluate(train(out, Client).policy, Client, episodes=3)
    assert closed == [1, 1]
    train(out / "lent", Client())
    assert closed == [1, 1]


def test_each_env_gets_its_own_index(out):
    def make(index):
        (out.parent / f"port-{index}").touch(exist_ok=False)
        return Lane()

    train(out, make, num_envs=2, workers=2, eval_episodes=4)
    assert len(list(out.parent.glob("port-*"))) == 8


def test_a_crashed_env_is_rebuilt_and_its_episode_never_scored(out, monkeypatch):
    monkeypatch.setenv("TROUBLE", "raise 30")
    run = train(out, troubled, method="bc", max_errors=1)
    table = run.dataset.episodes
    assert list(zip(table["steps"], table["outcome"], strict=True))[:3] == [
        (25, "success"),
        (5, "cut off"),
        (25, "success"),
    ]
    assert [run.history[-1][key] for key in ("labels", "errors", "failures")] == [120, 1, 0]


def test_crashes_past_the_limit_give_the_envs_own_error(out):
    class Doomed(Lane):
        def step(self, action):
            raise ConnectionResetError("the simulator died")

    with pytest.raises(ConnectionResetError, match="limit of 3"):
        train(out, Doomed, max_errors=3)


def silent():
    return Sampled(Lane.observation_space, Lane.action_space)


@pytest.mark.parametrize(
    ("env", "settings", "rate"),
    [
        (Lane, {}, 1.0),
        (silent, {}, None),
        (silent, {"success": "typo"}, None),
        (silent, {"failure": "typo"}, None),
        (lambda: type("MyCarRacing", (Sampled,), {})(Lane.observation_space, Lane.action_space), {}, None),
        (silent, {"success": lambda env: env.t == 9}, 1.0),
        (Lane, {"success": lambda info: info["x"] > 5}, 0.0),
        (Lane, {"failure": lambda env: env.t == 2}, 0.0),
        (lambda: gym.wrappers.TimeLimit(Lane(), 3), {"failure": lambda: False}, 0.0),
        (Lane, {"failure": lambda terminated: terminated}, 1.0),
    ],
)
def test_outcomes_come_from_a_signal_or_not_at_all(env, settings, rate):
    assert dagger.evaluate(centre, env, episodes=3, **settings).success_rate == rate


def test_presets_tell_a_landing_and_a_crash():
    heuristic = "gymnasium.envs.box2d.lunar_lander:heuristic"
    assert dagger.evaluate(heuristic, "LunarLander-v3", episodes=3).outcomes == ["success"] * 3
    assert dagger.evaluate(lambda: 0, "LunarLander-v3", episodes=3).outcomes == ["failure"] * 3
    assert dagger.evaluate(lambda: [1], "highway_env:racetrack-v0", episodes=1).outcomes == ["failure"]
    assert dagger.evaluate(lambda: 3, "highway_env:highway-fast-v0", episodes=1).outcomes == ["failure"]


def test_the_probe_trusts_only_what_is_faithful():
    def faithful(env):
        envs = opened(env)
        return [way.name for way in (*snapshots.DURABLE, snapshots.Copy) if snapshots.probe(envs, way) is None]

    class Forgetful(HookedLane):
        def set_state(self, state):
            self.x, self.t, _ = state

    def stacked():
        return gym.wrappers.NormalizeObservation(gym.wrappers.FrameStackObservation(HookedLane(), 3))

    assert faithful("LunarLander-v3") == ["replay"]
    assert faithful(HookedLane) == faithful(stacked) == ["hooks", "deep copy"]
    assert faithful(Forgetful) == ["deep copy"]


@pytest.mark.parametrize("batched", [True, False])
def test_one_row_can_be_restored_while_the_others_go_on(batched):
    envs, everyone, go = opened("dagger_envs:Drive-v0", 3, batched), np.ones(3, bool), np.float32([[0, 1]] * 3)
    envs.start(np.arange(3), np.arange(3))
    saved, seen = envs.save(), []
    for _ in range(3):
        envs.step(go, everyone)
        seen.append(envs.obs)
        if len(seen) == 2:
            later = envs.save()
    envs.load(later, everyone)
    assert envs.load(saved, np.array([False, True, False])).tolist() == [False, True, False]
    envs.step(go, everyone)
    assert np.array_equal(envs.obs, [seen[2][0], seen[0][1], seen[2][2]])


def test_mirror_is_used_unless_a_wrapper_changes_what_it_means(out):
    class Mirrored(Lane):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.x = abs(self.x)
            return self.observe(), {}

        def mirror(self, obs, action):
            return obs * [-1, 1, 1], -action

    def at_left(name, env, **settings):
        run = train(out / name, env, lambda obs: obs[:1], method="bc", steps=300, labels_per_round=200, **settings)
        return run.policy.predict([-0.8, 0, run.dataset["obs"][0, 2]])[0][0]

    assert at_left("on", lambda: gym.wrappers.TimeLimit(Mirrored(), 1)) == pytest.approx(-0.8, abs=0.03)
    off = at_left("off", lambda: Mirrored(1), mirror=False)
    assert off != pytest.approx(-0.8, abs=0.03)
    assert at_left("wrapped", lambda: gym.wrappers.TransformObservation(Mirrored(1), np.copy, None)) == off


@pytest.mark.parametrize("expert", [centre, Integrator])
def test_the_ends_of_long_episodes_are_learned_though_validation_needs_the_only_env(out, expert):
    class Unrepeatable(Lane):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    run = train(out, lambda: Unrepeatable(150), expert, method="bc", rounds=4, eval_episodes=None)
    assert run.dataset["obs"][:, 1].max() == 149
    assert [entry["scored"] > 0 for entry in run.history] == [False, False, True, False]
    assert run.best_round == 3


def test_methods_that_only_share_a_hooks_name_are_left_alone(out):
    class Unrelated(Lane):
        def get_state(self, vehicle): ...
        def set_state(self, vehicle, state): ...
        def mirror(self): ...

    assert differences(train(out / "a", Unrelated), train(out / "b")) == []


@pytest.mark.parametrize(("part", "value", "message"), [(0, np.zeros(1), "declares"), (1, np.nan, "finite")])
def test_a_faulty_step_is_refused(out, part, value, message):
    class Faulty(Lane):
        def step(self, action):
            return tuple(value if i == part else usual for i, usual in enumerate(super().step(action)))

    with pytest.raises(DaggerError, match=message):
        train(out, Faulty)


def test_an_async_vector_env_runs_in_workers(out):
    assert train(out, lambda: gym.vector.AsyncVectorEnv([Lane] * 2), workers=2).history[-1]["labels"] == 120
