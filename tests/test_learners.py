import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from test_envs import Sampled
from torch import nn
from toys import Lane, differences, train

import dagger
from dagger import DaggerError
from dagger.data.dataset import Column
from dagger.learners import rows
from dagger.learners.codecs import Amounts


def test_doubt_is_the_norm_of_the_members_variances():
    codec = Amounts(spaces.Box(-9, 9, (2,)), (np.zeros(2), np.ones(2)))
    action, doubt, _ = codec.decode(np.array([[[0.0, 0.0], [1, 1]], [[2.0, 4.0], [1, 1]]]))
    assert action.tolist() == [[1, 2], [1, 1]]
    assert doubt == pytest.approx([17**0.5, 0])


def test_members_disagree_more_away_from_the_data(out):
    run = train(out, steps=300)
    obs = run.dataset["obs"]
    assert run.policy.propose(obs + np.float32([5, 0, 0])).doubt.mean() > 10 * run.policy.propose(obs).doubt.mean()


def test_scaling_is_learned_so_that_units_constants_and_infinities_do_not_matter(out):
    class Odd(Lane):
        def observe(self):
            return np.array([5000 + 1000 * self.x, 7, np.inf if self.t % 2 else 3e-6], np.float32)

    run = train(out, Odd, lambda env: [0.5 * env.x], steps=300, labels_per_round=200)
    assert dagger.load(out).policy.predict([5600, 7, np.inf])[0] == pytest.approx([0.3], abs=0.03)
    assert run.history[-1]["loss"] < run.history[-1]["constant_loss"] / 20


@pytest.mark.parametrize("shape", [(24, 32, 3), (3, 24, 32), (24, 32), (2, 24, 32, 1)])
def test_a_cnn_finds_a_bar_in_any_layout(out, shape):
    across = shape.index(32)

    def picture(x):
        image = np.zeros(shape, np.uint8)
        np.moveaxis(image, across, 0)[int(np.clip(16 + 8 * x, 1, 30)) + np.arange(-1, 2)] = 200
        return image

    class Camera(Lane):
        observation_space = spaces.Box(0, 255, shape, np.uint8)

        def observe(self):
            return picture(self.x)

    run = train(out, lambda: Camera(2), lambda env: [-env.x], labels_per_round=150, steps=80, eval_episodes=0)
    assert run.settings["learner"] == "cnn"
    assert run.policy.predict(np.array([picture(-0.7), picture(0.7)]))[0][:, 0] == pytest.approx([0.7, -0.7], abs=0.2)


def test_fitting_in_blocks_learns_as_well(out, monkeypatch):
    monkeypatch.setattr(rows, "BLOCK", 600)
    run = train(out, steps=300, batch=16, labels_per_round=200)
    assert run.history[-1]["loss"] < run.history[-1]["constant_loss"] / 20


@pytest.mark.parametrize(
    "index", [3, -1, np.int64(4), slice(1, 6, 2), [5, 0, 5], np.arange(7) > 2, (slice(2, 5), 1), (4, 0), (..., 1), []]
)
def test_a_lazy_column_indexes_as_an_array_does(index):
    whole = np.arange(42).reshape(7, 2, 3)
    assert np.array_equal(Column([whole[:3], whole[3:4], whole[4:]])[index], whole[index])


class Pretrained(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.frozen = nn.Linear(space.shape[0], 3).requires_grad_(False)
        self.frozen.weight.copy_(torch.eye(3))
        self.fixed_norm, self.live_norm = nn.BatchNorm1d(3).eval(), nn.BatchNorm1d(3)
        self.tuned, self.noise = nn.Linear(3, 8), nn.Dropout(0.05)
        self.register_buffer("largest", torch.zeros(()))

    def forward(self, obs):
        self.largest = torch.maximum(self.largest, obs[:, 1].max())
        return self.noise(self.tuned(self.live_norm(self.fixed_norm(self.frozen(obs)))))


def test_a_users_network_keeps_its_weights_preprocessing_and_norm_modes(out):
    run = train(out, learner=Pretrained, steps=400, labels_per_round=200)
    module = dagger.load(out).policy.network.module
    assert torch.equal(module.frozen.weight, torch.eye(3))
    assert module.largest == 24
    assert not module.fixed_norm.running_mean.any()
    assert module.live_norm.running_mean.any()
    assert not np.array_equal(*(run.policy_of(i).weights["network.tuned.weight"] for i in (0, 1)))
    obs = run.dataset["obs"]
    assert run.policy.predict(obs)[0][5] == pytest.approx(dagger.load(out).policy.predict(obs[5])[0], abs=1e-5)
    assert dagger.evaluate(run.policy, Lane).mean_return > 22


def test_a_users_network_resumes_to_the_same_weights_and_leaves_torchs_stream_alone(out):
    before = torch.get_rng_state()
    train(out / "a", learner="test_learners:Pretrained", rounds=1)
    assert differences(train(out / "a", learner=Pretrained), train(out / "b", learner=Pretrained, workers=1)) == []
    assert torch.equal(before, torch.get_rng_state())


def test_a_network_that_no_name_leads_to_is_loaded_by_passing_it_again(out):
    def factory():
        return nn.Linear(3, 4)

    expected = train(out, learner=factory).policy.predict(np.ones(3))[0]
    with pytest.raises(DaggerError, match="learner="):
        dagger.load(out).policy.predict(np.ones(3))
    assert dagger.load(out, learner=factory).policy.predict(np.ones(3))[0] == expected


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_a_policy_fitted_on_cuda_loads_on_a_cpu(out):
    space = spaces.Box(0, 255, (32, 32, 3), np.uint8)
    run = train(out, lambda: Sampled(space, Lane.action_space), lambda obs: [obs[0, 0, 0] / 255])
    obs = run.dataset["obs"][:8]
    assert run.policy.network.device.type == "cuda"
    assert dagger.load(out, device="cpu").policy.predict(obs)[0] == pytest.approx(run.policy.predict(obs)[0], abs=0.01)


def test_sb3_can_evaluate_the_policy_and_it_drives_without_torch(out):
    run = train(out, steps=200)
    assert evaluate_policy(run.policy, make_vec_env(Lane, 2, seed=0), 4)[0] > 22
    program = "import dagger, sys; dagger.load('run').policy.predict([0, 0, 0]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("obs", [np.zeros(4), np.zeros((2, 2, 3)), (np.zeros(3), {}), None, 1.0])
def test_predict_refuses_what_is_no_observation(out, obs):
    with pytest.raises(DaggerError, match=r"Box\(3,\)"):
        train(out, rounds=1).policy.predict(obs)


def test_a_network_that_the_user_holds_is_never_changed(out):
    mine = nn.Linear(3, 4)
    before = mine.weight.clone()
    run = train(out, learner=lambda: mine)
    first = run.policy_of(0)
    expected = first.predict(np.ones(3))[0]
    assert run.policy_of(1).predict(np.ones(3))[0] != expected == first.predict(np.ones(3))[0]
    assert torch.equal(mine.weight, before)


def test_map_coordinates_keep_their_detail(out):
    class Far(Lane):
        observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

        def observe(self):
            return np.array([5.4e6 + self.x])

    run = train(out, Far, lambda env: [-0.5 * env.x], steps=300, labels_per_round=200)
    assert run.policy.predict([5.4e6 + 0.2])[0] == pytest.approx([-0.1], abs=0.01)


def test_refresh_moves_the_members_part_of_the_way_back_to_random_weights(out):
    run = train(out, refresh=0.5, steps=1, rate=1e-9, size=64)
    before, after = (run.policy_of(round).layers[1].ravel() for round in (0, 1))
    assert np.polyfit(before, after, 1)[0] == pytest.approx(0.5, abs=0.03)
