import threading
import time
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from test_envs import Sampled, opened
from toys import Integrator, Lane, centre, differences, episodes_of, privileged, train

import dagger
from dagger import DaggerError
from dagger.errors import Tolerance
from dagger.experts.forms import Form
from dagger.experts.scripted import Scripted


class Predicts:
    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic
        return centre(observation), None


class PredictsPlainly:
    def predict(self, x):
        return centre(x)


class Holds:
    def __init__(self, env, gain=1):
        self.env, self.gain = env, gain

    def __call__(self):
        return [-self.gain * self.env.x]


class Batched:
    batched = True

    def __call__(self, obs):
        return -2 * obs[:, 0]


class PredictsFromState:
    def predict(self, state, gain, **more):
        assert more == {"deterministic": True}
        return -gain * state[:1]


class BatchPredicts:
    batched = True

    def predict(self, obs):
        return -2 * obs[:, :1]


class Net(torch.nn.Module):
    def forward(self, obs):
        return torch.nn.functional.dropout(-2 * obs[:1], training=self.training)


def reads_info(info, state):
    assert info.get("x", state[0]) == pytest.approx(state[0])
    return -2 * state[0]


@pytest.mark.parametrize(
    ("expert", "kwargs"),
    [
        (centre, {}),
        ("toys:privileged", {}),
        (reads_info, {}),
        (lambda obs, *, env, gain: [-gain * env.x], {"gain": 2}),
        (lambda *arguments: centre(*arguments), {}),
        (Holds, {"gain": 2}),
        (Predicts, {}),
        (Predicts(), {}),
        (PredictsPlainly(), {}),
        (Batched, {}),
        (partial(Holds, gain=2), {}),
        (PredictsPlainly().predict, {}),
        (PredictsFromState(), {"gain": 2}),
        (BatchPredicts(), {}),
        (lambda obs: torch.tensor(centre(obs), requires_grad=True), {}),
        (Net(), {}),
    ],
)
def test_every_form_labels_its_own_envs_state(out, expert, kwargs):
    data = train(out, lambda: gym.wrappers.TimeLimit(Lane(), 20), expert, expert_kwargs=kwargs, num_envs=3).dataset
    assert data["label"] == pytest.approx(np.clip(-2 * data["obs"][:, :1], -1, 1), abs=1e-6)


def test_a_trained_policy_can_be_the_expert(out):
    teacher = train(out / "teacher").policy
    data = train(out / "pupil", expert=teacher).dataset
    assert data["label"] == pytest.approx(teacher.predict(data["obs"])[0], abs=1e-5)


class InTorch(Integrator):
    def reset(self):
        self.total = torch.zeros(())


def test_one_object_that_would_remember_several_envs_is_refused(out):
    class Smoother:
        last = 0.0

        def __call__(self, obs):
            self.last = (self.last - float(obs[0])) / 2
            return [self.last]

    with pytest.raises(DaggerError, match="Pass its class"):
        train(out, expert=Smoother(), num_envs=3)


@pytest.mark.parametrize(
    "expert", [Integrator, Integrator(), Integrator().__call__, partial(Integrator().__call__), InTorch]
)
@pytest.mark.parametrize("num_envs", [1, 3])
def test_a_controllers_memory_belongs_to_one_episode(out, expert, num_envs):
    run = train(out, expert=expert, num_envs=num_envs)
    for obs, labels in zip(episodes_of(run, "obs"), episodes_of(run, "label"), strict=True):
        assert labels[:, 0] == pytest.approx(np.clip(-obs[:, 0] - 0.1 * obs[:, 0].cumsum(), -1, 1), abs=1e-5)


class Recurrent:
    def predict(self, obs, state=None, episode_start=None, deterministic=True):
        total = obs[0] + (0 if episode_start[0] else state)
        return np.clip([-obs[0] - 0.1 * total], -1, 1), total


@pytest.mark.parametrize("form", [Integrator, Recurrent()])
def test_a_controller_stays_right_when_it_is_not_asked_at_every_step(form):
    envs, live, total = opened(Lane, 2), np.ones(2, bool), np.zeros(2)
    expert = Scripted(Form(form, {}), envs, Tolerance())
    envs.start(np.arange(2), np.arange(2))
    expert.reset(np.arange(2))
    for t in range(12):
        asked, x = np.array([t % 3 == 0, t % 4 == 0]), envs.obs[:, 0]
        answer, total = expert.answer(envs.obs, asked, live), total + x
        assert answer.given.tolist() == asked.tolist()
        assert answer.action[asked, 0] == pytest.approx(np.clip(-x - 0.1 * total, -1, 1)[asked], abs=1e-5)
        envs.step(np.zeros((2, 1), np.float32), live)


@pytest.mark.parametrize(("bad", "shown"), [([np.nan], "nan"), ([0.1, 0.2], "shape"), (None, "None"), ("left", "left")])
def test_a_bad_label_is_an_error_at_that_step_and_is_not_stored(out, bad, shown):
    def shaky(obs):
        return bad if obs[1] == 7 else centre(obs)

    with pytest.raises(DaggerError, match=f"shaky.*{shown}"):
        train(out, expert=shaky)
    assert dagger.load(out).dataset["obs"][:, 1].tolist() == list(range(7))


@pytest.mark.parametrize("bad", [2, 0.5, -1])
def test_a_choice_that_the_env_lacks_is_refused(out, bad):
    with pytest.raises(DaggerError, match="no choice"):
        train(out, "CartPole-v1", lambda: bad)


def test_failed_calls_can_be_skipped_and_are_counted(out):
    def shaky(obs):
        return [1 // int(obs[1] != 7) * np.nan] if obs[1] in (7, 9) else centre(obs)

    run = train(out, expert=shaky, max_errors=50, method="bc", num_envs=2)
    last, skipped = run.history[-1], ~run.dataset["labelled"]
    assert (last["labels"], last["queries"] - last["errors"]) == (120, 120)
    assert set(run.dataset["obs"][skipped, 1]) == {7, 9}
    assert not run.dataset["expert_drove"][skipped].any()


class Remembering(Lane):
    last = (0.0,)

    def step(self, action):
        self.last = action.copy()
        return super().step(action)


def echo(env):
    return env.last


def mover(env):
    env.step([0.0])
    return privileged(env)


@pytest.mark.parametrize(("expert", "message"), [(echo, "echo only echoes"), (mover, "mover moves the env")])
def test_training_and_check_name_an_expert_that_echoes_or_moves_the_env(out, expert, message):
    env = Remembering if expert is echo else Lane
    with pytest.raises(DaggerError, match=message):
        train(out, env, expert)
    assert message in str(*dagger.check(env, expert).faults)
    assert len(train(out, env, expert, checks=False).history) == 2


def test_an_expert_may_look_ahead_and_keep_notes_on_the_env(out):
    def planner(env):
        env.asked = getattr(env, "asked", 0) + 1
        before = env.x, env.t, env.np_random.bit_generator.state
        env.step([0.0])
        env.x, env.t, env.np_random.bit_generator.state = before
        return privileged(env)

    assert differences(train(out / "a", expert=planner), train(out / "b", expert=privileged)) == ["episodes.teacher"]


def test_an_expert_that_needs_its_own_env_gets_single_built_in_envs(out):
    run = train(out, "dagger_envs:Drive-v0", lambda env: [-0.1 * env.world.cars["offset"].item(), 0.5])
    assert run.dataset["label"][:, 0] == pytest.approx(-run.dataset["obs"][:, 34], abs=1e-6)


PEDALS = spaces.Box(np.float32([-1, 0, 0]), np.float32([1, 1, 1]))


@pytest.mark.parametrize(
    ("algorithm", "policy", "observations", "actions"),
    [
        (PPO, "CnnPolicy", spaces.Box(0, 255, (48, 64, 3), np.uint8), PEDALS),
        (SAC, "MlpPolicy", spaces.Box(-1, 1, (4,)), PEDALS),
        (TD3, "MlpPolicy", spaces.Box(-1, 1, (4,)), PEDALS),
        (DQN, "MlpPolicy", spaces.Box(-1, 1, (4,)), spaces.Discrete(3)),
        (A2C, "MultiInputPolicy", spaces.Dict(a=spaces.Box(-1, 1, (4,)), b=spaces.Discrete(3)), PEDALS),
    ],
)
def test_an_sb3_zips_labels_equal_its_own_predictions(out, algorithm, policy, observations, actions):
    model = algorithm(policy, Sampled(observations, actions), seed=0)
    model.save("model.zip")
    data = train(out, lambda: Sampled(observations, actions), "model.zip", steps=3).dataset
    obs = dagger.spaces.each(np.asarray, data["obs"])
    assert data["label"] == pytest.approx(model.predict(obs, deterministic=True)[0], abs=1e-5)


@pytest.fixture
def normalised(tmp_path):
    envs = VecNormalize(make_vec_env(Lane, seed=0))
    model = PPO("MlpPolicy", envs, n_steps=64, seed=0).learn(64)
    model.save(tmp_path / "model.zip")
    return model, envs


@pytest.mark.parametrize("from_file", [True, False])
def test_an_sb3_expert_sees_normalised_input_and_the_dataset_keeps_it_raw(out, normalised, from_file):
    model, envs = normalised
    envs.save("stats.pkl")
    count = envs.obs_rms.count
    data = train(out, expert="model.zip" if from_file else model).dataset
    assert data["obs"][:, 1].max() == 24
    assert data["label"] == pytest.approx(
        model.predict(envs.normalize_obs(data["obs"]), deterministic=True)[0], abs=1e-6
    )
    assert envs.obs_rms.count == count


def test_an_sb3_expert_whose_statistics_are_missing_or_ambiguous_is_refused(out, normalised):
    with pytest.raises(DaggerError, match="none lies beside it"):
        train(out, expert="model.zip")
    normalised[1].save("a.pkl"), normalised[1].save("b.pkl")
    with pytest.raises(DaggerError, match="several"):
        train(out, expert="model.zip")
    assert len(train(out, expert="model.zip", expert_kwargs={"normalize": "b.pkl"}).history) == 2


def test_a_sensors_thread_or_a_cache_is_not_taken_for_a_moved_env(out):
    class Live(Lane):
        def __init__(self):
            super().__init__()
            self.frames, self.route, self.open = 0, None, True
            threading.Thread(target=self.listen, daemon=True).start()

        def listen(self):
            while self.open:
                self.frames += 1
                time.sleep(0.0005)

        def step(self, action):
            time.sleep(0.001)
            self.route = None
            return super().step(action)

        def close(self):
            self.open = False

    def reader(env):
        time.sleep(0.001)
        env.route = env.route or [env.x]
        return privileged(env)

    assert len(train(out, Live, reader).history) == 2
