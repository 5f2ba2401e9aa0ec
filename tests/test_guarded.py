import json

import gymnasium as gym
import numpy as np
import own_env
import pytest
from toys import Integrator, Lane, centre, privileged, spy, train

import dagger
from dagger import DaggerError
from dagger.cli import main

ALWAYS, NEVER = ({"signals": ["doubt"], "thresholds": {"doubt": level}} for level in (-1, 1e9))


@pytest.fixture(scope="module")
def car(tmp_path_factory):
    out = tmp_path_factory.mktemp("car")
    return dagger.train(method="safe", labels_per_round=400, rounds=3, out=out, progress=False)


@pytest.fixture(scope="module")
def lane(tmp_path_factory):
    return train(tmp_path_factory.mktemp("lane"), labels_per_round=300, steps=200)


def test_a_guard_halves_crashes_and_is_scored_apart_from_the_unaided_policy(car):
    guarded, test = dagger.guard(car), {"env_kwargs": {"track": "test"}}
    result = dagger.evaluate(guarded, **test)
    assert list(guarded.thresholds) == ["classifier", "risk", "doubt", "novelty"]
    assert guarded.queries < 20_000
    assert result.returns == dagger.evaluate(car, **test).returns
    assert result.guarded.seeds == result.seeds
    assert result.guarded.outcomes.count("failure") < result.outcomes.count("failure") / 2
    assert 0.1 < result.guarded.expert_share < 0.2
    assert [line.split(",")[0] for line in str(result).splitlines()] == ["Unaided", "Guarded"]


def test_predict_drives_as_evaluate_does_and_survives_saving(car, tmp_path):
    dagger.guard(car, episodes=30, hold=3).save(tmp_path / "car.safetensors")
    guarded = dagger.Guarded.load(tmp_path / "car.safetensors", "pid")
    result = dagger.evaluate(guarded, episodes=1).guarded
    env, total, over = gym.make("dagger_envs:Drive-v0"), 0, False
    obs = env.reset(seed=result.seeds[0])[0]
    while not over:
        obs, reward, *ended, _ = env.step(guarded.predict(obs, env=env)[0])
        total, over = total + reward, any(ended)
    assert (total, guarded.expert_share) == pytest.approx((result.returns[0], result.expert_share))
    assert dagger.evaluate(tmp_path / "car.safetensors", episodes=3).returns == dagger.evaluate(car, episodes=3).returns
    assert np.array_equal(dagger.Policy.load(tmp_path / "car.safetensors").predict(obs)[0], car.policy.predict(obs)[0])


def test_the_expert_is_called_only_where_it_drives(lane):
    calls = []
    guarded = dagger.guard(lane, spy(calls), episodes=20)
    assert len(calls) == guarded.queries > 0
    calls.clear()
    obs = np.concatenate([lane.dataset["obs"], 30 * lane.dataset["obs"]])
    actions, drove = guarded.predict(obs)[0], guarded.expert_drove
    assert np.array_equal(calls, obs[drove])
    assert np.array_equal(
        actions, np.where(drove[:, None], np.clip(-2 * obs[:, :1], -1, 1), lane.policy.predict(obs)[0])
    )
    assert guarded.expert_share == drove.mean()


def test_novelty_fires_on_pictures_unlike_any_in_training(out):
    run = train(out, own_env.LaneEnv, own_env.expert, labels_per_round=400, steps=100)
    guarded = dagger.guard(run, lambda obs: [0, 0], signals=["novelty"], expert_share=0.05, episodes=5)
    obs = run.dataset.observations(np.arange(800))
    guarded.predict(obs)
    assert guarded.expert_drove.mean() < 0.2
    guarded.predict(obs | {"image": 255 - obs["image"]})
    assert guarded.expert_drove.mean() > 0.9


def test_the_expert_holds_the_wheel_until_the_hold_or_the_episode_is_over(lane):
    guarded = dagger.guard(lane, signals=["novelty"], hold=3, episodes=20, expert_share=0.01)
    usual, strange = np.float32([0, 12, 0.5]), np.float32([50, -99, 7])
    usual[2] = np.median(lane.dataset["obs"][:, 2])

    def drove(obs, **given):
        guarded.predict(obs, **given)
        return guarded.expert_drove[0]

    assert [drove(obs) for obs in (usual, strange, usual, usual, usual)] == [False, True, True, True, False]
    assert [drove(strange), drove(usual, episode_start=[True])] == [True, False]


def test_an_expert_with_memory_watches_the_steps_that_it_does_not_drive(lane):
    guarded = dagger.guard(lane, Integrator, **NEVER)
    for _ in range(4):
        guarded.predict(np.float32([0.5, 0, 0]))
    guarded.thresholds["doubt"] = -1
    assert guarded.predict(np.float32([0, 0, 0]))[0] == pytest.approx([-0.2])
    guarded.reset()
    assert guarded.predict(np.float32([0, 0, 0]))[0] == pytest.approx([0])


def test_a_privileged_expert_gets_the_live_env_or_says_that_it_needs_it(lane):
    guarded, envs = dagger.guard(lane, privileged, **ALWAYS), gym.vector.SyncVectorEnv([Lane] * 3)
    obs = envs.reset(seed=0)[0]
    assert guarded.predict(obs, env=envs)[0] == pytest.approx(np.array([centre(row) for row in obs]))
    with pytest.raises(DaggerError, match=r"predict\(obs, env=env\)"):
        guarded.predict(obs[0])
    obs, *_, info = envs.step(np.zeros((3, 1)))
    informed = dagger.guard(lane, lambda info: [info["x"] / 9], **ALWAYS)
    assert informed.predict(obs, info=info)[0] == pytest.approx(obs[:, :1] / 9)


def test_the_command_line_reports_both_scores(car, capsys):
    assert main(["eval", str(car.path), "--guard", "--expert-share=0.05", "--episodes=40", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["returns"] == dagger.evaluate(car, episodes=40).returns
    assert result["guarded"]["expert_share"] == pytest.approx(0.05, abs=0.02)
    assert main(["eval", "--expert=pid", "--guard"]) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"signals": ["classifier"]}, "needs the method safe or lazy"),
        ({"signals": ["risk"]}, "needs 3 failures"),
        ({"signals": ["dout"]}, "Did you mean 'doubt'"),
        ({"round": 7}, "has no round 7"),
        ({"expert_share": 20}, "expert_share is 20"),
    ],
)
def test_a_guard_that_cannot_be_made_says_why(lane, settings, message):
    with pytest.raises(DaggerError, match=message):
        dagger.guard(lane, **settings)
