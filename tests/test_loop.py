import json

import numpy as np
import pyarrow as pa
import pytest
from toys import Lane, centre, differences, episodes_of, privileged, train

import dagger
from dagger import DaggerError
from dagger.gates.beta import share


def test_the_defaults_teach_the_built_in_car_and_cloning_falls_far_short(out):
    def success(method):
        run = dagger.train(method=method, out=out / method, progress=False)
        return dagger.evaluate(run.policy, env_kwargs={"track": "test"}).success_rate

    assert (taught := success("dagger")) >= 0.9
    assert success("bc") <= taught - 0.3


@pytest.mark.parametrize("beta", [0, 0.5, 1, "linear:2", [1, 0.3]])
@pytest.mark.parametrize("num_envs", [1, 7])
def test_queries_labels_and_steps_are_equal_for_any_beta(out, beta, num_envs):
    calls = []
    run = train(out, expert=lambda obs: calls.append(1) or centre(obs), beta=beta, num_envs=num_envs)
    assert [(h["labels"], h["queries"], h["steps"]) for h in run.history] == [(60,) * 3, (120,) * 3]
    assert len(calls) == len(run.dataset) == 120


def test_beta_schedules():
    assert [share(0, i) for i in range(3)] == [1, 0, 0]
    assert [share(0.5, i) for i in range(3)] == [1, 0.5, 0.25]
    assert [share("linear:4", i) for i in (0, 1, 4, 9)] == [1, 0.75, 0, 0]
    assert [share([0.9, 0.2], i) for i in range(3)] == [0.9, 0.2, 0.2]


def test_a_coin_decides_who_drives_and_the_label_is_always_the_experts(out):
    run = train(out, beta=0.5, labels_per_round=400)
    data, second = run.dataset, run.dataset["round"] == 1
    assert np.array_equal(data["label"], np.clip(-2 * data["obs"][:, :1], -1, 1))
    assert np.array_equal(data["action"], np.where(data["expert_drove"][:, None], data["label"], data["proposal"]))
    assert 0.4 < data["expert_drove"][second].mean() < 0.6
    assert run.history[1]["expert_steps"] == data["expert_drove"].sum()
    assert run.history[1]["takeovers"] == sum(
        (np.diff(d.astype(int)) > 0).sum() for d in episodes_of(run, "expert_drove")
    )
    assert data["proposal"][second] == pytest.approx(run.policy_of(0).predict(data["obs"][second])[0], abs=1e-5)


def test_cloning_reproduces_the_experts_own_path(out):
    run = train(out, method="bc")
    table, env = run.dataset.episodes, Lane()
    for seed, stored, final, total in zip(
        table["seed"], episodes_of(run, "obs"), table["final_obs"], table["return"], strict=True
    ):
        obs, rewards = env.reset(seed=int(seed))[0], []
        for row in stored:
            assert np.array_equal(obs, row)
            obs, reward, *_ = env.step(centre(obs))
            rewards.append(reward)
        assert np.array_equal(obs, final)
        assert total == pytest.approx(sum(rewards))
    assert list(table["outcome"]) == ["success"] * 4 + ["cut off"]
    assert set(table["teacher"]) == {"toys:centre"}


@pytest.mark.parametrize("num_envs", [1, 2])
def test_episodes_run_on_across_rounds_and_validation(out, num_envs):
    run = train(out, lambda: Lane(500), method="bc", num_envs=num_envs, rounds=3)
    assert [steps[:, 1].tolist() for steps in episodes_of(run, "obs")] == [list(range(180 // num_envs))] * num_envs


def test_the_same_seed_gives_the_same_run_and_another_does_not(out):
    assert differences(train(out / "a", beta=0.5), train(out / "b", beta=0.5)) == []
    assert {"obs", "weights"} <= set(differences(out / "a", train(out / "c", beta=0.5, seed=1)))


def test_training_validation_and_evaluation_share_no_seed(out):
    seen = set()

    class Spied(Lane):
        def reset(self, *, seed=None, options=None):
            seen.add(seed)
            return super().reset(seed=seed)

    run = train(out, Spied)
    training = set(run.dataset.episodes["seed"].tolist())
    assert len(seen - training) == 2
    assert not seen & set(dagger.evaluate(run.policy, Lane).seeds)


def test_the_kept_policy_is_the_best_by_success_and_then_return(out):
    run = train(out, rounds=4)
    scores = [(0.5, 99.0), (1.0, 10.1), (1.0, 10.0), (0.0, 5.0)]
    history = [h | {"success_rate": s, "mean_return": r} for h, (s, r) in zip(run.history, scores, strict=True)]
    (out / "history.json").write_text(json.dumps(history))
    assert dagger.load(out).best_round == 1
    obs = run.dataset["obs"]
    assert np.array_equal(dagger.load(out).policy.predict(obs)[0], run.policy_of(1).predict(obs)[0])
    assert train(out / "unvalidated", eval_episodes=0, rounds=3).best_round == 2


def test_default_validation_is_bounded_in_steps_and_prefers_the_later_of_near_equals(out):
    run = train(out, lambda: Lane(600), eval_episodes=None, rounds=3, labels_per_round=600, steps=200)
    assert [entry["scored"] for entry in run.history] == [3, 3, 3]
    assert run.best_round == 2


def test_on_round_sees_the_run_and_can_stop_it(out):
    seen = []
    run = train(out, rounds=5, on_round=lambda run: seen.append(len(run.dataset)) or len(seen) < 2)
    assert (seen, len(run.history)) == ([60, 120], 2)


def test_info_keys_are_kept_and_cannot_replace_a_column(out):
    class Chatty(Lane):
        def step(self, action):
            *rest, info = super().step(action)
            return *rest, info | {"reward": "mine", "action": 9} | ({"rare": [1, 2]} if self.t == 2 else {})

    data = train(out, Chatty, keep_info=["x", "reward", "rare"]).dataset
    assert data["reward"] == pytest.approx(1 - np.abs(data["x"]) / 2)
    assert set(data["info.reward"]) == {"mine"}
    assert np.array_equal(data["rare"][:2], [[np.nan, np.nan], [1, 2]], equal_nan=True)


def test_the_files_are_plain_arrow_json_and_safetensors(out):
    train(out)
    assert {path.suffix for path in out.rglob("*.*")} <= {".json", ".arrow", ".safetensors", ".lock"}
    table = pa.ipc.open_stream(next(out.glob("data/round-001*.steps.arrow"))).read_all()
    assert (table.num_rows, set(table["round"].to_pylist())) == (60, {1})


def test_the_summary_says_when_most_labels_go_straight(out, capsys):
    train(out, expert=lambda obs: [0.5 * (obs[1] == 3)], progress=True)
    said = capsys.readouterr().err
    assert "96% of labels have action[0] at 0" in said
    assert "for a constant action" in said
    assert "mean return" in said


def test_with_no_out_each_call_gets_a_new_folder():
    assert train(None).path != train(None).path


def test_evaluation_does_not_depend_on_how_many_envs_share_it():
    results = [dagger.evaluate(privileged, Lane, episodes=5, num_envs=n, seed=3) for n in (1, 3)]
    assert results[0] == results[1]
    assert (len(results[0].returns), results[0].success_rate) == (5, 1.0)


def test_a_policy_is_refused_on_an_env_of_other_spaces(out):
    with pytest.raises(DaggerError, match=r"Box\(3,\).*Box\(4,\)"):
        dagger.evaluate(train(out).policy, "CartPole-v1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"round": 3}, "Did you mean 'rounds'"),
        ({"rounds": 0}, "rounds is 0"),
        ({"method": "DAgger"}, "Did you mean 'dagger'"),
        ({"beta": 1.5}, "beta is 1.5"),
        ({"beta": 0.5, "method": "bc"}, "no use"),
        ({"expert": None}, "needs an expert"),
        ({"expert": "toys:nobody"}, "toys:nobody"),
        ({"env": "CartPol-v1"}, "CartPole"),
        ({"env": 3}, "must be a Gymnasium id"),
        ({"env_kwargs": {"width": 3}}, "width"),
        ({"learner": "cnn"}, "needs an image"),
        ({"device": "abacus"}, "abacus"),
    ],
)
def test_a_mistake_is_named_before_any_label_is_spent(out, settings, message):
    with pytest.raises(DaggerError, match=message):
        train(out, **settings)
    assert not list(out.glob("data/*"))
    assert len(train(out).history) == 2
