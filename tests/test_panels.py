import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import Integrator, Lane, Trouble, centre, differences, episodes_of, spy, train

import dagger
from dagger import DaggerError, defaults, pictures
from dagger.cli.flags import over as flags_over
from dagger.config import Choosing
from dagger.envs.source import Source
from dagger.errors import Tolerance
from dagger.experts.lineup import form_for
from dagger.experts.panel import seated
from dagger.methods import METHODS
from dagger.steps import Proposal


class Pays(gym.Env):
    """The reward is the action, and one above 8 is a crash."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Box(0, 10, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        crashed = bool(action[0] > 8)
        return np.zeros(1, np.float32), float(action[0]), crashed, False, {"crashed": crashed}


class Sides(gym.Env):
    """Copy the target. Each episode is on one side, and each teacher knows one side only."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.t = self.np_random.choice([-1, 1]), 0
        return self.observe(), {}

    def observe(self):
        self.target = self.np_random.uniform(-1, 1)
        return np.array([self.side, self.target], np.float32)

    def step(self, action):
        reward, self.t = 1 - abs(float(action[0]) - self.target), self.t + 1
        return self.observe(), reward, False, self.t == 20, {}


def left(obs):
    return -obs[:1] * obs[1:]


def right(obs):
    return obs[:1] * obs[1:]


class Constant:
    def __init__(self, action):
        self.action = action

    def predict(self, obs):
        return [self.action]

    def propose(self, obs):
        return Proposal(np.full((len(obs), 1), self.action, np.float32), np.zeros(len(obs)), obs)


def observed(teachers, learner, **settings):
    """The chosen teacher's number and answer, and the learner's advantage."""
    settings = Choosing.of(**{"horizon": 1, "failure": "crashed"} | settings)
    envs = Source(Pays, {}).open(lambda first: 1, Tolerance(), lambda row: row, batched=False)
    panel, row = seated(form_for(list(map(Constant, teachers)), settings), envs, settings, Tolerance()), np.arange(1)
    envs.start(row, row)
    panel.reset(row)
    panel.meet(Constant(learner))
    advantage = panel.advantage(envs.obs)
    answer = panel.answer(envs.obs, row == 0, row == 0)
    return answer.teacher.item(), answer.action.item(), advantage.item()


def test_teachers_scoring_3_7_and_5_against_a_learners_6_give_the_second_and_minus_1():
    assert observed([3, 7, 5], 6) == (1, 7, -1)


def test_no_reward_makes_up_for_a_failure():
    assert observed([10, 1], 2, horizon=3)[:2] == (1, 1)


def test_a_score_of_ones_own_replaces_the_reward():
    def near_five(actions, obs, infos, failed):
        assert (actions.shape, obs.shape, infos, failed) == ((2, 1), (2, 1), [{"crashed": False}] * 2, False)
        return -abs(actions - 5).sum()

    assert observed([3, 7, 5], 6, horizon=2, score=near_five) == (2, 5, -2)


class Journey(gym.Env):
    """The goal is 30 away. A step of more than 2 is a crash, which the env tells only if it is `frank`."""

    observation_space, action_space = spaces.Box(0, 40, (1,)), spaces.Box(0, 3, (1,))

    def __init__(self, pay, frank):
        self.pay, self.frank = pay, frank

    def reset(self, *, seed=None, options=None):
        self.x, self.t = 0.0, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.x, self.t = self.x + float(action[0]), self.t + 1
        crashed = bool(action[0] > 2 and self.t % 3 == 0)
        arrived = self.x >= 30 and not crashed
        info = {"is_success": arrived} if self.frank else {}
        return np.float32([self.x]), self.pay(float(action[0]), arrived), crashed or arrived, self.t == 60, info


@pytest.mark.parametrize(
    ("pay", "frank", "paces"),
    [
        (lambda pace, arrived: -1.0, True, [0.1, 3, 1]),
        (lambda pace, arrived: -1.0, False, [0.1, 1]),
        (lambda pace, arrived: 0.0, True, [0.1, 3, 1]),
        (lambda pace, arrived: float(arrived), False, [0.1, 3, 1]),
        (lambda pace, arrived: pace + 100 * arrived, False, [0.1, 3, 1]),
        (lambda pace, arrived: pace - 4 + 100 * arrived, False, [0.1, 3, 1]),
        (lambda pace, arrived: 1 + pace / 10, True, [0.1, 3, 1]),
    ],
    ids=["time", "time, untold", "none", "sparse, untold", "progress, untold", "cost, untold", "staying alive"],
)
@pytest.mark.parametrize("selector", ["lookahead", "value"])
def test_the_teacher_who_gets_there_is_chosen_whatever_the_rewards(out, selector, pay, frank, paces):
    settings = {"selector": selector, "horizon": 5, "rounds": 1, "labels_per_round": 200}
    run = train(out, lambda: Journey(pay, frank), list(map(Constant, paces)), **settings)
    assert np.mean(run.dataset["label"] == 1) > 0.9


def test_memory_that_cannot_be_put_back_is_pointed_out(out, caplog):
    seen = []
    train(out / "a", expert=[Integrator, spy(seen)], horizon=3)
    assert not caplog.text
    train(out / "b", expert=[lambda obs: seen.append(obs) or centre(obs) + len(seen) % 2 / 10, centre], horizon=3)
    assert "make it a class" in caplog.text


SIDES = {"labels_per_round": 400, "steps": 400, "size": 32, "num_envs": 8, "horizon": 4, "rounds": 3}


@pytest.mark.parametrize("selector", ["lookahead", "value"])
def test_the_learner_beats_every_teacher(out, selector):
    run = train(out, Sides, [left, right], method="oil", selector=selector, **SIDES)
    labelled = run.dataset["labelled"]
    assert np.mean(run.dataset["teacher"][labelled] == (run.dataset["obs"][labelled, 0] > 0)) > 0.99
    best = max(dagger.evaluate(teacher, Sides).mean_return for teacher in (left, right))
    assert best < 14 and dagger.evaluate(run, Sides).mean_return > 19


def test_oil_labels_only_where_the_learner_is_behind(out):
    run = train(out, expert=[centre, lambda obs: centre(obs) / 2], method="oil", rounds=3, steps=200, horizon=5)
    later = run.dataset["round"] > 0
    advantage, labelled = run.dataset["gate.advantage"][later], run.dataset["labelled"][later]
    assert np.array_equal(labelled, advantage < 0) and 0 < labelled.mean() < 1
    assert not run.dataset["expert_drove"][later].any()


@pytest.mark.parametrize("selector", ["lookahead", "value", "fixed", "random"])
@pytest.mark.parametrize("method", METHODS)
def test_any_selector_goes_with_any_gate_and_labels_name_their_teacher(out, method, selector):
    teachers = [centre, lambda obs: centre(obs) / 2]
    data = train(out, expert=teachers, method=method, selector=selector, num_envs=3, steps=5, horizon=3).dataset
    labelled = data["labelled"]
    said = [teachers[teacher](obs) for teacher, obs in zip(data["teacher"], data["obs"], strict=True)]
    assert labelled.any() and np.array_equal(data["label"][labelled], np.array(said)[labelled])
    assert (data["teacher"][labelled] >= 0).all() and (data["teacher"][~data["asked"]] == -1).all()


@pytest.mark.parametrize("selector", ["lookahead", "value"])
@pytest.mark.parametrize("num_envs", [1, 7])
def test_every_call_of_a_teacher_is_counted_and_those_for_choosing_apart(out, selector, num_envs):
    calls = []
    run = train(
        out, expert=[spy(calls), spy(calls, lambda obs: [0.1])], method="oil", selector=selector, num_envs=num_envs
    )
    last = run.history[-1]
    assert len(calls) == last["queries"] == last["labels"] + last["lookahead_queries"] > 3 * last["labels"]


def test_the_controls_keep_to_one_teacher_or_draw_one_each_interval(out):
    fixed = train(out / "a", Sides, [left, right], selector="fixed", selector_kwargs={"teacher": "right"})
    assert (fixed.teachers, set(fixed.dataset["teacher"])) == (["left", "right"], {1})
    drawn = train(out / "b", Sides, [left, right], selector="random", interval=5, labels_per_round=200)
    turns = drawn.dataset["teacher"].reshape(-1, 5)
    assert (turns == turns[:, :1]).all() and 0.3 < turns.mean() < 0.7


@pytest.mark.parametrize("teachers", [[Integrator, centre], [Integrator()] * 2])
def test_a_teacher_with_memory_watches_while_others_answer(out, teachers):
    run = train(out, expert=teachers, selector="random", interval=2, eval_episodes=0)
    for obs, label, teacher in zip(*(episodes_of(run, name) for name in ("obs", "label", "teacher")), strict=True):
        wanted = np.clip(-obs[:, 0] - 0.1 * obs[:, 0].cumsum(), -1, 1)
        assert np.allclose(label[teacher == 0, 0], wanted[teacher == 0], atol=1e-5)


class Counting(dagger.Selector):
    calls = 0

    def choose(self, rows, info):
        self.calls += 1
        return (self.calls + rows + [bool(one) for one in info]) % 2


@pytest.mark.parametrize(("selector", "step"), [("lookahead", 700), ("value", 100), ("value", 480), (Counting, 140)])
def test_a_run_that_is_stopped_resumes_to_the_same_result(out, monkeypatch, selector, step):
    def run(name):
        Trouble.steps = 0
        return train(out / name, lambda: Trouble(Lane()), [Integrator, centre], method="oil", selector=selector)

    whole = run("whole")
    with monkeypatch.context() as patch, pytest.raises(ConnectionResetError):
        patch.setenv("TROUBLE", f"raise {step}")
        run("stopped")
    assert differences(whole, run("stopped")) == []


@pytest.mark.parametrize("selector", ["lookahead", "value"])
def test_workers_choose_as_well(out, selector):
    data = train(out, Sides, [left, right], selector=selector, workers=2, **SIDES | {"rounds": 1}).dataset
    assert np.mean(data["teacher"] == (data["obs"][:, 0] > 0)) > 0.99


def test_an_env_too_slow_for_looking_ahead_gets_the_value_selector_and_keeps_it(out, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(defaults, "SLOW", 0)
        assert train(out, Sides, [left, right], method="oil").settings["selector"] == "value"
    assert "estimated values" in caplog.text
    assert train(out, Sides, [left, right], method="oil", rounds=3).settings["selector"] == "value"


def test_a_changed_panel_is_not_resumed(out):
    train(out, Sides, [left, right], selector="random")
    with pytest.raises(DaggerError, match="expert was"):
        train(out, Sides, [right, left], selector="random")
    with pytest.raises(DaggerError, match="selector was"):
        train(out, Sides, [left, right], selector="fixed")


def test_teachers_can_join_a_run_but_not_change_places(out):
    train(out, Sides, left)
    run = train(out, Sides, [left, right], rounds=3, horizon=2, labels_per_round=200, accept_changes=True)
    assert (run.teachers, set(run.dataset.of_round(2, "teacher"))) == (["left", "right"], {0, 1})
    for teachers in ([right, left], [left], left):
        with pytest.raises(DaggerError, match="name teachers by their places"):
            train(out, Sides, teachers, rounds=4, accept_changes=True)


def test_every_teacher_is_heard_however_short_the_auditions(out):
    train(out, lambda: Lane(1000), [centre] * 3, selector="value", auditions=50)
    assert np.bincount(dagger.load(out / "auditions/0").dataset["teacher"]).tolist() == [50, 50, 50]


class Drifting:
    def __init__(self):
        self.calls = 0

    def __call__(self, obs):
        self.calls += 1
        return centre(obs) + self.calls / 1000


def test_auditions_leave_no_trace_in_a_teacher(out):
    teacher = Drifting()
    run = train(out, expert=[teacher], selector="value")
    assert teacher.calls == run.history[-1]["labels"]


@pytest.mark.parametrize("selector", ["lookahead", "value"])
def test_teachers_may_abstain_where_the_method_lets_them(out, selector):
    def supervisor(obs):
        return centre(obs) if abs(obs[0]) > 0.3 else None

    data = train(out, expert=[supervisor, supervisor], method="hg", selector=selector, horizon=3).dataset
    assert np.array_equal(data["labelled"], abs(data["obs"][:, 0]) > 0.3)


class Placed(gym.Wrapper):
    def __init__(self, position):
        super().__init__(Lane())
        self.position = position

    def step(self, action):
        *result, info = super().step(action)
        return *result, info | {"position": self.position}


@pytest.mark.parametrize("position", [np.float32(1), 1.0, {"x": 1}, "pit", [1, 2, 3]])
def test_only_a_position_with_two_numbers_is_put_on_the_map(out, position):
    xy = train(out, lambda: Placed(position), [centre], rounds=1).dataset["xy"]
    assert np.array_equal(xy[0], [1, 2] if isinstance(position, list) else [np.nan] * 2, equal_nan=True)


class Stray(dagger.Selector):
    def choose(self):
        return 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"expert": []}, "from 1 to 127 teachers"),
        ({"expert_kwargs": [{}]}, "lists 1 tables, but there are 2"),
        ({"selector": "randon"}, "random"),
        ({"selector": Stray}, "gave 2, but must give a teacher's number, from 0 to 1"),
        ({"selector": Lane}, "choose"),
        ({"selector": "fixed", "selector_kwargs": {"teacher": "middle"}}, "no teacher 'middle'. It has left, right"),
        ({"expert": left, "horizon": 5}, "belongs to a panel"),
        ({"score": lambda rewards: rewards}, "one finite number"),
        ({"score": lambda infos: 0, "selector": "value"}, "cannot be given infos"),
    ],
)
def test_mistakes_are_named(out, settings, message):
    with pytest.raises(DaggerError, match=message):
        train(out, **{"env": Sides, "expert": [left, right]} | settings)


def test_a_panel_is_scored_as_any_expert_is():
    assert dagger.evaluate([left, right], Sides, horizon=2).mean_return == pytest.approx(20)


def test_a_guard_needs_one_expert(out):
    run = train(out, Sides, [left, right], selector="random")
    with pytest.raises(DaggerError, match="Pass expert="):
        dagger.guard(run)
    assert dagger.guard(run, left, Sides, episodes=2).thresholds


def test_the_picture_shows_each_episodes_choices_and_each_rounds_shares(out):
    run = train(out, Sides, [left, right], horizon=2)
    strips, shares = pictures.teachers(run).axes
    wanted = [np.mean(run.dataset.of_round(round, "teacher") == teacher) for teacher in (0, 1) for round in (0, 1)]
    assert np.allclose([bar.get_height() for bar in shares.patches], wanted)
    sides = [obs[0, 0] > 0 for obs in episodes_of(run, "obs")][::-1]
    assert [colour[0] > 0.5 for colour in strips.images[0].get_array()[:, 0]] == sides  # orange, not blue
    assert (out / "teachers.png").read_bytes().startswith(b"\x89PNG")


def command(*flags):
    small = ["--rounds", "2", "--labels-per-round", "300", "--eval-episodes", "2", "--steps", "5", "--out", "run"]
    done = subprocess.run([sys.executable, "-m", "dagger", "train", *small, "--json", *flags], capture_output=True)
    assert json.loads(done.stdout), done.stderr
    return dagger.load("run"), done.stderr.decode()


def test_oil_runs_as_it_is_with_five_teachers_and_maps_them():
    run, said = command("--method", "oil")
    assert run.teachers == ["timid", "reckless", "wary", "hesitant", "drowsy"]
    assert f"{run.history[-1]['lookahead_queries']:,} further queries" in said
    assert pictures.teachers(run).axes[0].collections


def test_expert_repeats_on_the_command_line_with_a_table_for_each():
    flags = ["--expert", "pid", "--expert", "pid", "--expert-kwargs", '[{"speed": 5}, {"speed": 15}]']
    run, _ = command(*flags, "--expert-kwargs", "clearance=1.3")
    assert run.settings["expert_kwargs"] == [{"speed": 5, "clearance": 1.3}, {"speed": 15, "clearance": 1.3}]
    with pytest.raises(DaggerError, match="given twice"):
        flags_over({}, {"expert": ["pid", "pid"], "expert_kwargs": ["speed=5", "speed=15"]})
    assert len(set(run.teachers)) == 2 and np.mean(run.dataset["teacher"] == 1) > 0.8
