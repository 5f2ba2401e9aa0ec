"""hg and rewind with scripted experts, and runs that build on others."""

import gymnasium as gym
import numpy as np
import pytest
from toys import HookedLane, Integrator, Lane, Trouble, centre, differences, episodes_of, spy, train

import dagger
from dagger import DaggerError
from dagger.gates.hg import risk_threshold
from dagger.history import takeovers
from dagger.learners.codecs import _consensus
from dagger.learners.rows import Examples

DRIVE = "dagger_envs:Drive-v0"


def steps_five_to_nine(obs, proposal):
    return centre(obs) if proposal is None or 5 <= obs[1] < 10 else None


class Cliff(Lane):
    """A gust at step 30 ends the episode, unless the action is over 0.5 on each of the `notice` steps before it.
    The observation hides the step, so that no learner ever finds that out.
    """

    def __init__(self, notice=3):
        super().__init__(60)
        self.notice = notice

    def observe(self):
        return np.array([self.x, 0, self.mark], np.float32)

    def reset(self, **arguments):
        self.braced = 0
        return super().reset(**arguments)

    def step(self, action):
        self.braced = self.braced + 1 if action[0] > 0.5 else 0
        obs, reward, _, over, info = super().step([-self.x])
        blown = self.t == 30 and self.braced < self.notice
        return obs, reward, blown, over, info | {"t": self.t}


class HookedCliff(Cliff):
    def reset(self, *, seed=None, options=None):
        return super().reset()

    def get_state(self):
        return self.x, self.t, self.braced, self.np_random.bit_generator.state

    def set_state(self, state):
        self.x, self.t, self.braced, self.np_random.bit_generator.state = state


class CopiedCliff(Cliff):
    def reset(self, *, seed=None, options=None):
        return super().reset()


class RestlessCliff(Cliff):
    def observe(self):
        return np.random.default_rng().random(3, np.float32)


def bracing(env):
    return [1.0 if 15 <= env.t < 30 and env.t % 30 >= 30 - env.notice else -1.0]


def rewind(out, env=Cliff, expert=bracing, **settings):
    usual = {"method": "rewind", "lead": 0.25, "stretch": 0.4, "run_up": 0.2, "keep_info": ["t", "x"], "steps": 5}
    return train(out, env, expert, **usual | {"labels_per_round": 24, "eval_episodes": 0} | settings)


def cases(run):
    return [entry for entry in run.dataset.log if entry["event"] == "rewind"]


def test_the_risk_threshold_is_the_mean_of_the_last_quarter_in_time_order():
    assert risk_threshold(np.arange(1.0, 9)) == 7.5
    assert risk_threshold(np.arange(8.0, 0, -1)) == 1.5
    assert risk_threshold(np.zeros(0)) is None


def test_doubt_is_the_norm_of_the_variances():
    assert _consensus(np.array([[[0.0, 0.0]], [[2.0, 4.0]]]))[1] == pytest.approx(17**0.5)


def test_hg_labels_only_the_experts_steps_and_logs_doubt_once_a_takeover(out):
    run = train(out, expert=steps_five_to_nine, method="hg", rounds=3, labels_per_round=50)
    data, later = run.dataset, run.dataset["round"] > 0
    assert (data["labelled"] == data["expert_drove"]).all() and data["asked"].all()
    assert (data["labelled"][later] == np.isin(data["step"][later], range(5, 10))).all()
    assert (data["action"][~data["labelled"]] == data["proposal"][~data["labelled"]]).all()
    assert (data["gate.onset"] == later & np.isin(data["step"], (5, 6, 7))).all()
    onsets = data["doubt"][later & (data["step"] == 5)]
    assert len(onsets) == run.history[-1]["takeovers"] == 20
    assert run.history[0]["risk_threshold"] is None
    assert dagger.load(out).risk_threshold == pytest.approx(onsets[-5:].mean())


def test_the_learned_threshold_guards_at_no_cost(out):
    run = train(out, expert=steps_five_to_nine, method="hg")
    guarded = dagger.guard(run, centre, Lane)
    assert guarded.thresholds == {"doubt": run.risk_threshold} and guarded.queries == 0
    obs = run.dataset["obs"]
    guarded.predict(obs)
    assert (guarded.expert_drove == (run.policy.propose(obs).doubt > run.risk_threshold)).all()
    assert "novelty" in dagger.guard(run, centre, Lane, expert_share=0.2, episodes=4).thresholds


def test_hg_takes_over_for_an_expert_that_always_answers(out):
    data = train(out, method="hg", rounds=3).dataset
    later = data["round"] > 0
    errors = abs(data["proposal"][:, 0] - np.clip(-2 * data["obs"][:, 0], -1, 1))
    assert 0.02 < data["labelled"][later].mean() < 0.4
    assert (data["labelled"] == data["expert_drove"]).all()
    onsets = takeovers(data["episode"], data["expert_drove"])
    assert errors[onsets].mean() > 1.3 * errors[later & ~data["labelled"]].mean()


def test_a_batched_expert_abstains_row_by_row(out):
    def expert(obs, proposal):
        return [steps_five_to_nine(one, proposal) for one in obs]

    expert.batched = True
    data = train(out, expert=expert, method="hg", num_envs=3, env_kwargs={"length": 13}).dataset
    later = data["round"] > 0
    assert (data["labelled"][later] == np.isin(data["step"][later], range(5, 10))).all()


def test_other_methods_say_that_an_expert_may_not_abstain(out):
    with pytest.raises(DaggerError, match="Only the methods hg and rewind"):
        train(out, expert=lambda obs: None)


def test_onsets_can_be_left_out_of_fitting(tmp_path):
    def late(obs, proposal):
        return [-0.5] if proposal is None or 8 <= obs[1] < 10 else [1.0] if 5 <= obs[1] < 8 else None

    means = [
        train(tmp_path / str(fit), expert=late, method="hg", fit_onsets=fit).policy_of(1).weights["action.mean"]
        for fit in (True, False)
    ]
    assert means[0] > -0.2 and means[1] < -0.47


def test_anticipation_averages_only_labels_that_follow_unbroken(out):
    data = train(out, expert=lambda obs, proposal: [obs[1] / 100] if obs[1] % 5 < 3 else None, method="hg").dataset
    rows = np.flatnonzero(data["labelled"])[:6]
    assert Examples.of(data, rows, 1).targets[:, 0] * 100 == pytest.approx([0.5, 1.5, 2, 5.5, 6.5, 7])


def test_the_lasso_silences_inputs_that_say_nothing(out):
    first = train(out, lasso=0.5, steps=400, labels_per_round=300).policy_of(-1).layers[0]
    assert abs(first[:, 1:]).mean() < 0.05 * abs(first[:, 0]).mean()


@pytest.mark.parametrize("env", [Cliff, HookedCliff, CopiedCliff])
@pytest.mark.parametrize("num_envs", [1, 3])
def test_rewind_gives_the_expert_only_the_stretch_before_each_failure(out, env, num_envs):
    run = rewind(out, env, rounds=3, num_envs=num_envs)
    data, episodes = run.dataset, run.dataset.episodes
    assert [entry["labels"] for entry in run.history] == [24, 48, 72] and len(cases(run)) == 6
    for case in cases(run):
        own, source = (data["episode"] == number for number in (case["episode"], case["of"]))
        assert data["t"][own].tolist() == list(range(22, 34))
        assert data["t"][own & data["asked"]].tolist() == list(range(26, 34))
        assert data["x"][own][:9].tolist() == data["x"][source][21:].tolist()
        assert episodes["outcome"][[case["of"], case["episode"]]].tolist() == ["failure", "saved"]
        assert episodes["log"][case["episode"]] == [case]
    assert run.history[-1]["queries"] == 72 and run.history[-1]["failures"] >= 6


@pytest.mark.parametrize("method", ["hg", "rewind"])
@pytest.mark.parametrize("num_envs", [1, 7])
def test_the_expert_is_called_for_exactly_the_counted_queries(out, method, num_envs):
    calls = []
    run = train(out, Cliff, spy(calls), method=method, rounds=3, num_envs=num_envs)
    data = run.dataset
    assert len(calls) == run.history[-1]["queries"] and np.array_equal(calls, data["obs"][data["asked"]])
    assert np.array_equal(data["label"][data["labelled"]], list(map(centre, data["obs"][data["labelled"]])))
    assert data["labelled"].sum() == run.history[-1]["labels"] < len(calls)


def test_a_case_that_the_expert_fails_too_is_dropped_and_comes_again_from_further_back(out):
    run = rewind(out, env_kwargs={"notice": 8}, labels_per_round=26)
    data, (first, second, *_) = run.dataset, cases(run)
    assert (first["of"], first["to"], second["to"]) == (second["of"], 21, 16)
    failed, saved = (data["episode"] == case["episode"] for case in (first, second))
    assert not data["labelled"][failed].any() and data["erased"][failed].sum() == 5
    assert data["labelled"][saved].sum() == 13
    assert run.history[-1]["labels"] == data["labelled"].sum() == 52 < run.history[-1]["queries"]


def test_an_expert_with_memory_has_watched_the_episode_up_to_its_case(out):
    class Counting:
        def reset(self):
            self.seen = 0

        def watch(self, obs):
            self.seen += 1

        def __call__(self, env):
            assert self.seen == env.t
            self.seen += 1
            return bracing(env)

    assert len(cases(rewind(out, HookedCliff, Counting))) == 3


def test_hooks_spare_the_replay_from_the_start(out):
    class Long(HookedCliff):
        calls = 0

        def step(self, action):
            Long.calls += 1
            obs, reward, _, _, info = super().step(action)
            return obs, reward, self.t == 500 and action[0] < 0.5, self.t == 600, info | {"is_success": False}

    run = rewind(out, Long, lambda env: [1.0 if env.t > 100 else -1.0], labels_per_round=16)
    assert len(cases(run)) == 2 and Long.calls - len(run.dataset) < 800  # 600 of them look for an outcome


def test_a_round_with_no_failure_ends_the_run_unless_rounds_are_asked_for(out):
    settings = {"env_kwargs": {"notice": 0}, "labels_per_round": 5, "checks": False}
    run = rewind(out, rounds=None, **settings)
    assert [entry["labels"] for entry in run.history] == [5, 5] and run.history[1]["loss"] is None
    assert len(rewind(out, rounds=3, **settings).history) == 3


def test_rewind_refuses_envs_that_it_cannot_bring_back_or_judge(tmp_path):
    with pytest.raises(DaggerError, match=r"no way is faithful.*get_state"):
        rewind(tmp_path / "a", RestlessCliff)
    with pytest.raises(DaggerError, match="success= or failure="):
        train(tmp_path / "b", "CartPole-v1", lambda obs: 0, method="rewind")
    with pytest.raises(DaggerError, match="one by one"):
        rewind(tmp_path / "c", gym.make_vec("CartPole-v1", 2), lambda obs: 0, failure=lambda terminated: terminated)
    with pytest.raises(DaggerError, match="lead belongs to the method rewind"):
        train(tmp_path / "d", lead=1)


@pytest.mark.parametrize("kind", [Cliff, HookedCliff])
@pytest.mark.parametrize("step", [75, 100, 110, 160, 200])
def test_rewind_resumes_as_if_never_stopped(tmp_path, monkeypatch, kind, step):
    class Seeded(kind):
        def __init__(self):
            super().__init__(8)
            self.np_random = np.random.default_rng(7)

    settings = {"env": lambda: Trouble(Seeded()), "rounds": 3, "labels_per_round": 26, "success": "is_success"}
    straight = rewind(tmp_path / "a", **settings)
    monkeypatch.setattr(Trouble, "steps", 0)
    monkeypatch.setenv("TROUBLE", f"raise {step}")
    with pytest.raises(ConnectionResetError):
        rewind(tmp_path / "b", **settings)
    assert differences(straight, rewind(tmp_path / "b", **settings)) == []


@pytest.mark.parametrize("method", ["hg", "rewind"])
def test_the_simulated_driver_resumes_as_if_never_stopped(tmp_path, method):
    settings = {"env": DRIVE, "expert": "simulated", "method": method, "labels_per_round": 120}
    train(tmp_path / "a", **settings)
    assert differences(train(tmp_path / "a", **settings, rounds=4), train(tmp_path / "b", **settings, rounds=4)) == []


def test_rewind_teaches_a_car_with_workers(out):
    run = dagger.train(method="rewind", rounds=5, workers=2, out=out, progress=False)
    assert run.history[0]["success_rate"] < 0.3 and run.history[run.best_round]["success_rate"] > 0.75


def test_the_simulated_driver_is_late_and_unsteady_but_can_drive(out):
    assert dagger.evaluate("simulated", episodes=50).success_rate >= 0.96
    run = train(out, DRIVE, "simulated", method="rewind", labels_per_round=200)
    data = run.dataset
    for case in cases(run):
        own = data["episode"] == case["episode"]
        if case["to"] and len(drove := data["step"][own & data["expert_drove"]]):
            assert drove[0] == case["cue"] + 6
    steady = train(out.with_name("pid"), DRIVE, "pid", method="bc", rounds=1, labels_per_round=200)
    jitter = [np.std(np.diff(episodes_of(one, "action")[0][20:45], 2, axis=0)) for one in (run, steady)]
    assert jitter[0] > 3 * jitter[1]


def test_a_run_starts_from_anothers_policy_and_data_but_counts_only_its_own(tmp_path):
    first = train(tmp_path / "a", size=8, expert=lambda obs: [0.9])
    second = train(tmp_path / "b", expert=steps_five_to_nine, method="hg", policy=first, size=None, rounds=1)
    data = second.dataset
    assert data["proposal"] == pytest.approx(first.policy.predict(data["obs"])[0], abs=1e-5)
    assert second.history[-1]["labels"] == data["labelled"].sum() == 60
    assert second.policy.weights["action.mean"] == pytest.approx(
        (120 * 0.9 + data["label"][data["labelled"]].sum()) / 180
    )
    third = train(tmp_path / "c", expert=lambda obs: [0.0], demos=second.path, rounds=1)
    assert third.policy.weights["action.mean"] == pytest.approx(second.policy.weights["action.mean"] * 180 / 240)


def test_an_earlier_run_that_does_not_fit_is_refused_before_any_query(tmp_path):
    first, calls = train(tmp_path / "a"), []
    for settings, cause in [
        ({"env": "CartPole-v1", "demos": [first]}, "observation_space is Box"),
        ({"policy": first, "size": 32}, "size is 32, but the policy"),
        ({"policy": tmp_path / "none"}, "no such folder"),
        ({"policy": train(tmp_path / "mix", method="smile")}, "mixture"),
    ]:
        with pytest.raises(DaggerError, match=cause):
            train(tmp_path / "b", expert=spy(calls), **settings)
    with pytest.raises(DaggerError, match="build on itself"):
        train(first.path, policy=first)
    assert not calls


def test_a_starting_policy_that_has_changed_is_named(tmp_path):
    settings = {"env": HookedLane, "expert": Integrator, "eval_episodes": 0}
    train(tmp_path / "b", policy=train(tmp_path / "a", **settings), **settings)
    with pytest.raises(DaggerError, match="the policy has changed"):
        train(tmp_path / "b", policy=train(tmp_path / "a", **settings, rounds=3), **settings)


def test_rewind_goes_back_to_a_failure_that_the_env_goes_on_from(out):
    class Soft(Cliff):
        def step(self, action):
            obs, reward, blown, over, info = super().step(action)
            return obs, reward, False, over, info | {"hit": blown}

    run = rewind(out, Soft, failure="hit")
    assert [(case["to"], case["cue"]) for case in cases(run)] == [(21, 4)] * 3


def test_a_crash_of_the_env_in_a_replay_costs_one_error_and_that_case(out, monkeypatch):
    monkeypatch.setenv("TROUBLE", "raise 70")
    run = rewind(out, lambda: gym.wrappers.OrderEnforcing(Trouble(Cliff())), max_errors=1, success="is_success")
    assert run.history[-1]["errors"] == 1 and run.history[-1]["labels"] == 48
    assert 0 not in [case["of"] for case in cases(run)] and run.dataset.episodes["outcome"][0] == "failure"


def test_a_case_that_runs_into_the_time_limit_is_not_called_saved(out):
    run = rewind(out, lambda: gym.wrappers.TimeLimit(Cliff(), 31))
    assert set(run.dataset.episodes["outcome"][[case["episode"] for case in cases(run)[:2]]]) == {"timeout"}
