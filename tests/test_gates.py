import json

import numpy as np
import pytest
from gymnasium import spaces
from toys import Integrator, Lane, Sampled, centre, differences, episodes_of, spy, train

import dagger
from dagger import DaggerError, memory
from dagger.gates import Answer, Proposal, Top
from dagger.gates.danger import evidence, risks
from dagger.gates.dart import Dart, covariance
from dagger.gates.doubt import Doubt
from dagger.gates.ensemble import Ensemble
from dagger.gates.lazy import Lazy
from dagger.gates.safe import Safe, precision_and_recall
from dagger.gates.thrifty import Thrifty
from dagger.learners import probes
from dagger.learners.codecs import Amounts
from dagger.learners.mixture import searn, smile
from dagger.methods import METHODS

EVERY = {name: {"method": name} for name in METHODS} | {
    "thinned": {"thin": 0.1},
    "cautious": {"method": "safe", "caution": 1},
}


GATED = [name for name in EVERY if name not in ("bc", "dagger")]


def seated(gate, rows=1, space=Lane.action_space):
    gate.seat(rows, space, rng := np.random.default_rng(0))
    gate.start(1, rng)
    return gate


def proposing(doubts, features=None):
    doubts = np.array(doubts, np.float32)
    blank = np.zeros((len(doubts), 1), np.float32)
    return Proposal(blank, doubts, blank if features is None else np.array(features, np.float32))


def step(gate, proposal, errors):
    """Who was asked and who drove, where the expert's action is `errors` from the proposal."""
    asked = gate.ask(None, proposal)
    answer = Answer(proposal.action + np.reshape(errors, (-1, 1)), asked, np.zeros(len(asked), int))
    return asked.tolist(), gate.drive(proposal, answer).expert_drove.tolist()


def alarmed_by_the_feature():
    given = proposing([1] * 200, [[0], [1]] * 100)
    return probes.classifier(evidence(given), given.features[:, 0], np.random.default_rng(0))


@pytest.mark.parametrize("name", sorted(EVERY.keys() - {"hg", "rewind", "oil"}))  # not all of theirs are kept
@pytest.mark.parametrize("num_envs", [1, 7])
def test_the_expert_is_called_for_exactly_the_counted_queries(out, name, num_envs):
    calls = []
    run = train(out, expert=spy(calls), rounds=3, num_envs=num_envs, **EVERY[name])
    data, last = run.dataset, run.history[-1]
    assert [entry["labels"] for entry in run.history] == [60, 120, 180]
    assert len(calls) == last["queries"] == 180
    assert np.array_equal(calls, data["obs"][data["asked"]])
    assert np.array_equal(data["label"][data["labelled"]], [centre(obs) for obs in calls])
    assert not (data["expert_drove"] & ~data["asked"]).any()
    assert (last["steps"] == 180) == (name in ("bc", "dagger", "dart", "ensemble", "smile", "searn"))


SPACES = {
    "discrete": (spaces.Discrete(5, start=2), spaces.Discrete(3, start=-1)),
    "image and more": (
        spaces.Dict(image=spaces.Box(0, 255, (20, 24, 3), np.uint8), command=spaces.Discrete(4)),
        spaces.Box(np.float32([-1, 0, 0]), np.float32([1, 1, 100])),
    ),
    "tuple": (spaces.Tuple([spaces.Box(-1, 1, ()), spaces.MultiBinary(2)]), spaces.MultiDiscrete([2, 1, 4])),
    "binary": (spaces.Box(-1, 1, (2, 3), np.float64), spaces.MultiBinary([2, 2])),
    "whole numbers": (spaces.Box(0, 9, (80,), np.int16), spaces.Box(0, 200, (2, 2), np.uint8)),
    "scalar": (spaces.Box(-1, 1, (1,)), spaces.Box(-np.inf, np.inf, ())),
}


@pytest.mark.parametrize("name", GATED)
@pytest.mark.parametrize("kind", SPACES)
def test_every_method_runs_on_every_kind_of_space(out, name, kind):
    observations, actions = SPACES[kind]
    actions.seed(0)
    settings = EVERY[name] | {"labels_per_round": 12, "steps": 3, "rounds": 3, "num_envs": 4}
    settings |= {"success": lambda env: env.t % 2 and name != "rewind"}  # which asks only about failures
    run = train(out, lambda: Sampled(*SPACES[kind]), lambda: actions.sample(), **settings)
    assert run.history[-1]["labels"] > 12
    assert actions.contains(np.asarray(dagger.load(out).policy.predict(observations.sample())[0]))
    json.dumps(run.history, allow_nan=False)


@pytest.mark.parametrize("name", GATED)
def test_a_resumed_run_equals_one_never_stopped(out, name):
    settings = EVERY[name] | {"expert": Integrator, "num_envs": 3, "labels_per_round": 30}
    for rounds in (1, 2, 4):
        parts = train(out / "parts", rounds=rounds, **settings)
    assert differences(parts, train(out / "whole", rounds=4, **settings)) == []


@pytest.mark.parametrize("method", ["doubt", "safe", "lazy", "thrifty", "dart"])
@pytest.mark.parametrize("before", ["dagger", "ensemble"])
def test_a_run_can_go_on_under_another_gate(out, before, method):
    train(out, method=before, members=3)
    assert train(out, method=method, members=3, rounds=3, accept_changes=True).history[-1]["labels"] == 180


def test_a_tolerance_set_later_holds_and_a_mixture_cannot_begin_midway(out):
    train(out, method="safe")
    assert train(out, method="safe", tolerance=0.0025, rounds=3, accept_changes=True).history[2]["tolerance"] == 0.0025
    with pytest.raises(DaggerError, match="only one of them keeps a mixture"):
        train(out, method="smile", rounds=4, accept_changes=True)


def test_a_gate_that_is_meant_to_ask_seldom_gets_the_steps_for_it(out):
    assert train(out, thin=0.004, labels_per_round=20, num_envs=8).history[-1]["labels"] == 40


@pytest.mark.parametrize("period", [1, 2, 64])
def test_a_running_threshold_keeps_its_share_of_tied_and_periodic_values(period):
    top = Top(0.1)
    assert np.mean([top(np.full(4, i % period, np.float32)) for i in range(20_000)]) == pytest.approx(0.1, abs=0.02)


def test_rounds_of_few_labels_and_many_steps_are_validated_on_the_only_env(out):
    run = train(out, lambda: Lane(200), method="doubt", labels_per_round=20, eval_episodes=None, rounds=4)
    assert all(entry["scored"] for entry in run.history[1:])


def test_what_a_gate_learns_reaches_its_workers(out):
    run = train(out, method="safe", workers=2, rounds=3)
    assert [entry["queries"] for entry in run.history] == [60, 120, 180]
    assert all(0 < run.dataset.of_round(2, "gate.alarm", worker).mean() < 0.5 for worker in (0, 1))


def test_thinning_labels_a_share_of_the_learners_steps_and_all_of_the_experts(out):
    run = train(out, thin=0.1, beta=[1, 0.2], labels_per_round=600)
    data, later = run.dataset, run.dataset["round"] == 1
    assert data["expert_drove"][later].mean() == pytest.approx(0.2, abs=0.03)
    assert data["asked"][later & ~data["expert_drove"]].mean() == pytest.approx(0.1, abs=0.03)


def test_a_running_threshold_finds_the_quantile_in_bounded_memory():
    top, values = Top(0.1), np.random.default_rng(0).random((4000, 8), np.float32)
    assert np.mean([top(row) for row in values]) == pytest.approx(0.1, abs=0.01)
    assert top.threshold == pytest.approx(0.9, abs=0.02)
    assert len(json.dumps(memory.attributes(top))) < 30_000
    assert Top(0.1, threshold=2)(np.array([1, 2, 3])).tolist() == [False, False, True]


def test_safe_takes_an_error_of_0_04_for_safe_and_0_06_for_unsafe():
    gate = seated(Safe(tolerance=0.0025))
    assert gate.unsafe(np.zeros((2, 1)), np.array([[0.04], [0.06]])).tolist() == [False, True]
    assert seated(Safe(), space=spaces.Discrete(9)).unsafe(np.array([3, 3]), np.array([3, 4])).tolist() == [False, True]


@pytest.mark.parametrize("always_safe", [{"threshold": 1}, {"tolerance": 1e6}])
def test_an_always_safe_classifier_costs_no_query_and_the_round_says_so(out, caplog, always_safe):
    calls = []
    run = train(out, expert=spy(calls), method="safe", labels_per_round=20, rounds=3, **always_safe)
    assert len(calls) == 20
    assert [(h["queries"], h["steps"]) for h in run.history] == [(20, 20), (20, 2020), (20, 4020)]
    assert "Round 1 ended early, with 0 of its 20 labels, after 2,000 steps: the gate has stopped asking" in caplog.text


def test_caution_decides_whether_an_alarm_hands_over(out):
    bold, wary = (train(out / str(c), method="safe", caution=c, labels_per_round=200).dataset for c in (0, 1))
    assert not bold["expert_drove"][200:].any()
    assert bold["asked"][bold["gate.alarm"]].mean() == pytest.approx(0.2, abs=0.05)
    assert np.array_equal(wary["expert_drove"][200:], wary["gate.alarm"][200:])


def test_the_classifier_is_saved_and_its_reported_scores_are_near_the_true_ones(out, capsys):
    run = dagger.train(
        method="safe", tolerance=0.02, top=0.2, labels_per_round=2000, rounds=2, out=out, eval_episodes=0
    )
    assert "precision" in capsys.readouterr().err
    data, later = run.dataset, run.dataset["round"] == 1
    classifier = memory.restore(dagger.load(out).learned_by_gate(0)["classifier"])
    odds = probes.odds(classifier, evidence(run.policy_of(0).propose(data["obs"][later])))
    assert odds[data["gate.alarm"][later]].mean() > odds.mean()
    assert run.history[0]["precision"] is None
    assert run.history[1]["recall"] > 0.25  # alarms at random would catch 0.2


def test_precision_and_recall_count_each_audit_for_the_steps_that_it_stands_for():
    alarm, unsafe = np.array([1, 1, 0, 0], bool), np.array([1, 0, 1, 0], bool)
    assert precision_and_recall(alarm, unsafe, np.array([1, 1, 4, 4])) == {
        "precision": 0.5,
        "recall": 0.2,
        "unsafe_share": 0.5,
    }


def test_a_tolerance_that_sets_itself_is_blind_to_the_units_of_actions(out):
    class Wide(Lane):
        action_space = spaces.Box(-1000, 1000, (1,))

        def step(self, action):
            return super().step(action / 1000)

    wide = train(
        out / "wide", Wide, lambda obs: 1000 * centre(obs), method="ensemble", rounds=1, steps=300, labels_per_round=300
    )
    plain = train(out / "plain", method="ensemble", rounds=1, steps=300, labels_per_round=300)
    assert wide.history[0]["tolerance"] == pytest.approx(plain.history[0]["tolerance"], rel=0.2)
    assert 1e-6 < plain.history[0]["tolerance"] < 0.3


def test_caution_hands_over_most_steps_while_the_policy_is_far_off_everywhere(out):
    run = train(out, expert=lambda obs: np.sin(500 * obs[:1]), method="safe", caution=1, labels_per_round=300)
    assert run.history[0]["tolerance"] == 0.3
    assert run.dataset["expert_drove"][300:].mean() > 0.8


def test_caution_stays_wary_while_episodes_fail(out):
    wary = {"method": "safe", "caution": 1, "labels_per_round": 300, "steps": 300}
    shares = [
        train(out / str(fails), failure=lambda fails=fails: fails, **wary).dataset["expert_drove"][300:].mean()
        for fails in (False, True)
    ]
    assert shares[0] < shares[1] - 0.2
    assert shares[1] > 0.8


def test_lazy_never_leaves_on_a_deviation_between_its_thresholds():
    gate = Lazy(tolerance=0.04)
    gate.classifier = alarmed_by_the_feature()
    seated(gate)
    safe, unsafe = proposing([1], [[0]]), proposing([1], [[1]])
    assert step(gate, safe, 0.5) == ([False], [False])
    assert step(gate, unsafe, 0.5) == ([True], [True])
    assert all(step(gate, safe, 0.11) == ([True], [True]) for _ in range(50))
    assert [step(gate, safe, 0.09)[1] for _ in range(2)] == [[True], [False]]
    step(gate, unsafe, 0.5)
    gate.reset(np.array([0]))
    assert step(gate, safe, 0.5)[1] == [False]


def test_the_ensemble_drives_only_where_it_is_near_and_sure():
    gate = seated(Ensemble(tolerance=0.01, threshold=0.5), 3)
    assert step(gate, proposing([0, 0, 1]), [0.05, 0.2, 0]) == ([True] * 3, [False, True, True])


def test_identical_members_have_no_doubt():
    codec = Amounts(spaces.Box(-9, 9, (2,)), (np.zeros(2), np.ones(2)))
    assert codec.decode(np.full((4, 1, 2), 0.25)).doubt == 0


def test_dropout_hands_over_on_its_samples_variance_and_predicts_without_them(out):
    run = train(out, method="dropout", threshold=0.002, labels_per_round=30)
    data, policy = run.dataset, run.policy
    assert np.array_equal(data["expert_drove"][30:], data["doubt"][30:] > 0.002)
    assert run.settings["members"] == 1
    plain = policy.with_weights({name: array for name, array in policy.weights.items() if name != "masks"})
    assert np.array_equal(policy.predict(data["obs"])[0], plain.predict(data["obs"])[0])
    assert (policy.propose(data["obs"]).doubt > 0).all()


def test_thrifty_switches_on_a_hundredth_of_steps_and_hands_back_on_agreement():
    gate, rng = seated(Thrifty(tolerance=0.01), 8), np.random.default_rng(0)
    switches = [step(gate, proposing(rng.random(8)), [0] * 8)[0] for _ in range(3000)]
    assert np.mean(switches) == pytest.approx(0.01, abs=0.004)
    gate = seated(Thrifty(tolerance=0.01, threshold=0.5))
    script = [(0, 1), (1, 1), (0, 0.2), (0, 0.05), (0, 1)]
    assert [step(gate, proposing([doubt]), error)[1][0] for doubt, error in script] == [False, True, True, True, False]


def test_thrifty_keeps_the_wheel_while_the_risk_is_above_its_median():
    gate, rng = Thrifty(tolerance=1, threshold=5), np.random.default_rng(0)
    gate.risk = alarmed_by_the_feature()
    seated(gate)
    for feature in rng.uniform(0.3, 0.6, 500):
        step(gate, proposing([1], [[feature]]), 0)
    step(gate, proposing([1], [[0]]), 0)
    assert [step(gate, proposing([1], [[x]]), 0)[1][0] for x in (1, 0.55, 0, 0)] == [True, True, True, False]


def test_risk_is_a_discounted_failure():
    outcomes = np.array(["failure", "failure", "timeout", "success", "unknown"])
    assert risks(outcomes, np.array([0, 1, 0, 0, 0])).tolist() == [1, 0.98, 1, 0, 0]


def test_thrifty_learns_risk_from_failures_with_five_bootstrapped_members(out):
    run = train(out, method="thrifty", success=lambda obs: obs[0] > 0, rounds=3, labels_per_round=200)
    assert run.policy.layers[0].shape[0] == 5
    assert memory.restore(run.learned_by_gate(2)["risk"])
    one, other = (train(out.with_name(str(b)), bootstrap=b, steps=400, rounds=1) for b in (True, False))
    doubts = [run.policy.propose(run.dataset["obs"]).doubt.mean() for run in (one, other)]
    assert doubts[0] > 2 * doubts[1]


def test_thrifty_refuses_an_env_with_no_outcomes_before_any_query(out):
    calls = []
    with pytest.raises(DaggerError, match=r"thrifty learns from failures.*Pass success= or failure="):
        train(out, lambda: Sampled(Lane.observation_space, Lane.action_space), spy(calls), method="thrifty")
    assert not calls
    assert not out.exists()


def test_darts_covariance_and_its_noise():
    assert covariance(np.array([[1.0, 0], [1, 0]])).tolist() == [[1, 0], [0, 0]]
    gate = seated(Dart(), 4000, spaces.Box(-9, 9, (2,)))
    answer = Answer(np.ones((4000, 2)), np.ones(4000, bool), np.zeros(4000, int))
    gate.root = np.zeros((2, 2))
    assert np.array_equal(gate.drive(answer, answer).action, answer.action)  # cloning
    gate.root = np.array([[1.0, 0], [1, 0]])
    assert covariance(gate.drive(answer, answer).action - 1) == pytest.approx(np.ones((2, 2)), abs=0.1)


def test_dart_executes_noise_like_the_held_out_errors_and_stores_clean_labels(out):
    run = train(out, expert=lambda obs: 0.3 * np.sin(9 * obs[:1]), method="dart", labels_per_round=1000, rounds=3)
    data, rounds = run.dataset, run.dataset["round"]
    errors, noise = (np.square(data[name] - data["label"]) for name in ("proposal", "action"))
    assert data["expert_drove"].all()
    assert not noise[rounds == 0].any()
    assert run.history[1]["noise"] == pytest.approx(errors[rounds == 1].mean())
    assert noise[rounds == 2].mean() == pytest.approx(run.history[1]["noise"], rel=0.15)


def test_the_mixtures_weights():
    assert smile(0.5, 2) == pytest.approx([2 / 3, 1 / 3])
    assert searn(0.5, 2) == pytest.approx([1 / 3, 2 / 3])


@pytest.mark.parametrize(("method", "first"), [("smile", 2 / 3), ("searn", 1 / 3)])
def test_a_mixture_draws_one_rounds_policy_at_each_step(out, method, first):
    calls = []
    changeable = spy(calls, lambda obs: [-0.1 if len(calls) <= 400 else 0.1])
    run = train(out, expert=changeable, method=method, labels_per_round=400, steps=200, eval_episodes=0)
    obs = run.dataset["obs"]
    actions = dagger.load(out).policy.predict(obs)[0]
    assert abs(actions) == pytest.approx(0.1, abs=0.05)  # never a blend, and each part knows only its round
    assert (actions < 0).mean() == pytest.approx(first, abs=0.06)
    assert np.array([run.policy.predict(one.tolist())[0] for one in obs[:50]]) == pytest.approx(actions[:50], abs=1e-5)
    assert run.dataset["expert_drove"][400:].mean() == pytest.approx(0.5, abs=0.08)


def test_doubt_asks_far_from_its_labels_and_sooner_where_members_disagree():
    gate, rng = Doubt(), np.random.default_rng(0)
    gate.known = np.zeros((1, 3), np.float32)
    seated(gate, 8)
    doubts, places = rng.random((2000, 8)), rng.normal(size=(2000, 8, 3)) * (rng.random((2000, 8, 1)) < 0.5)
    asked = np.array([step(gate, proposing(*tick), [0] * 8)[0] for tick in zip(doubts, places, strict=True)])
    assert asked.mean() == pytest.approx(0.02, abs=0.005)
    assert places[asked].any(1).all()
    assert (doubts[asked] > 0.8).mean() > 0.6


def test_doubt_never_hands_over_and_keeps_to_a_threshold_set_by_hand(out):
    data = train(out, method="doubt", threshold=1e-3, labels_per_round=20).dataset
    assert not data["expert_drove"][20:].any()
    assert data["doubt"][20:][data["asked"][20:]].min() > 1e-3


def test_doubt_teaches_the_built_in_car_with_a_twentieth_of_daggers_default_labels(out):
    run = dagger.train(method="doubt", rounds=12, out=out, progress=False)
    assert run.history[-1]["queries"] == 6000
    assert dagger.evaluate(run, env_kwargs={"track": "test"}).success_rate >= 0.9


def test_a_stateful_expert_labels_rightly_though_it_is_seldom_asked(out):
    run = train(out, expert=Integrator, method="doubt", num_envs=3)
    for obs, label, labelled in zip(*(episodes_of(run, name) for name in ("obs", "label", "labelled")), strict=True):
        right = np.clip(-obs[:, 0] - 0.1 * np.cumsum(obs[:, 0]), -1, 1)
        assert label[labelled, 0] == pytest.approx(right[labelled], abs=1e-4)


@pytest.mark.parametrize("keep", [None, True])
def test_large_frames_with_no_label_are_left_out_unless_they_are_asked_for(out, keep):
    camera, calls = spaces.Box(0, 255, (64, 64, 3), np.uint8), []
    settings = {"thin": 0.05, "labels_per_round": 10, "steps": 2, "keep_frames": keep}
    train(out, lambda: Sampled(camera, Lane.action_space), spy(calls, lambda obs: [obs[0, 0, 0] / 255]), **settings)
    data = dagger.load(out).dataset
    assert data["obs"].shape == (len(data), 64, 64, 3)
    assert np.array_equal(data["obs"][data["labelled"]], calls)
    if keep:
        assert np.asarray(data["obs"]).any((1, 2, 3)).all()
        return
    assert sum(file.stat().st_size for file in out.glob("data/*.steps.arrow")) < 30 * 64 * 64 * 3
    for read in (np.asarray, list, lambda obs: obs[~data["labelled"]]):
        with pytest.raises(DaggerError, match="keep_frames=True"):
            read(data["obs"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"caution": 1}, "caution belongs to the method safe; dagger has no use for it"),
        ({"method": "safe", "caution": 2}, "caution is 2"),
        ({"method": "doubt", "members": 1}, "doubt reads the learner's doubt, and one member has none"),
        ({"method": "dropout", "dropout": 0}, "one member has none"),
        ({"method": "doubt", "gate_kwargs": {"thin": 1}}, "by their own names"),
        ({"method": "safe", "threshold": 5}, "from 0 to 1"),
        ({"method": "thrifty", "keep_frames": False}, "needs keep_frames"),
        ({"method": "SafeDAgger"}, "Did you mean 'safe'"),
        ({"thin": 0}, "thin is 0"),
        ({"method": "saef"}, "Did you mean 'safe'"),
    ],
)
def test_settings_that_a_method_cannot_use_are_refused_up_front(out, settings, message):
    with pytest.raises(DaggerError, match=message):
        train(out, **settings)
    assert not out.exists()
