import numpy as np
import own_gate
import pytest
import torch
from toys import Lane, differences, spy, train

import dagger
from dagger import DaggerError
from dagger.cli import main
from dagger.gates import hand_over
from dagger.gates.safe import Safe


class Astray:
    """It inherits nothing."""

    def __init__(self, limit=0.1):
        self.limit = limit

    def ask(self, obs, proposal):
        return abs(obs[:, 0]) > self.limit


class Learning(dagger.Gate):
    fits = 0

    def fit(self, lesson):
        self.fits += 1
        return {"fits": self.fits, "labels": -1}

    def start(self, round, rng):
        self.toss = lambda: rng.random(self.num_envs) < 0.5

    def ask(self, obs, proposal):
        return self.toss()

    def drive(self, proposal, answer):
        return hand_over(proposal, answer, False, fits=np.full(self.num_envs, self.fits))


@pytest.mark.parametrize("gate", [{"gate": Astray, "gate_kwargs": {"limit": 0.2}}, {"gate": Astray(0.2)}])
def test_a_class_with_only_ask_is_a_gate(out, gate):
    calls = []
    data = train(out, expert=spy(calls), num_envs=3, **gate).dataset
    assert data["expert_drove"][:60].all()
    assert np.array_equal(data["asked"][60:], abs(data["obs"][60:, 0]) > 0.2)
    assert np.array_equal(data["expert_drove"], data["asked"])
    assert len(calls) == 120


@pytest.mark.parametrize("workers", [1, 2])
def test_what_fit_sets_reaches_the_next_round_the_history_and_a_resumed_run(out, workers):
    train(out / "parts", gate=Learning, workers=workers)
    run = train(out / "parts", gate=Learning, workers=workers, rounds=4)
    assert [(entry["fits"], entry["labels"]) for entry in run.history] == [(1, 60), (2, 120), (3, 180), (4, 240)]
    assert run.history[0]["gate.labels"] == -1
    assert np.array_equal(run.dataset["gate.fits"], run.dataset["round"])
    assert differences(run, train(out / "whole", gate=Learning, workers=workers, rounds=4)) == []


def test_a_gate_hears_of_every_new_episode_even_after_one_was_cut_off(out):
    class Counting(dagger.Gate):
        needs_policy = False

        def reset(self, rows):
            self.step = -1

        def ask(self, obs, proposal):
            self.step += 1
            return True

        def drive(self, proposal, answer):
            return hand_over(proposal, answer, True, step=[self.step])

    class Unrepeatable(Lane):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    run = train(out, Unrepeatable, gate=Counting, rounds=3)
    assert list(run.dataset.episodes["outcome"]).count("cut off") == 3
    assert np.array_equal(run.dataset["gate.step"], run.dataset["step"])


def test_episodes_that_began_in_the_demonstration_are_new_to_the_gate(out):
    class Ageing(dagger.Gate):
        def reset(self, rows):
            self.age = 0

        def ask(self, obs, proposal):
            self.age += 1
            return self.age % 2 == 0

        def fit(self, lesson):
            return {"none": len(lesson.propose(lesson.fresh().rows[:0]).action)}

    run = train(out, gate=Ageing)
    assert (run.dataset["step"][60], run.dataset["asked"][60:64].tolist()) == (10, [False, True, False, True])
    assert run.history[1]["none"] == 0


def test_the_command_line_takes_a_gate_and_a_change_to_it_is_refused(out, capsys):
    command = ["train", "--env=toys:Lane", "--expert=toys:centre", "--gate=test_own_gate:Astray", f"--out={out}"]
    command += ["--rounds=2", "--labels-per-round=20", "--steps=5"]
    assert main([*command, "--gate-kwargs", "limit=0.05"]) == 0
    assert main(command) == 2
    assert "gate_kwargs was {'limit': 0.05}" in capsys.readouterr().err


def gate_with(**hooks):
    return type("Faulty", (), {"ask": lambda self, obs, proposal: True} | hooks)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gate": len}, "must be a class with the method ask"),
        ({"gate": Lane}, "must be a class with an ask"),
        ({"gate": dagger.Gate}, "must be a class with an ask"),
        ({"gate": "doubt"}, "Pass method='doubt'"),
        ({"gate": "toys:Nothing"}, "Cannot load the gate"),
        ({"gate": Astray, "gate_kwargs": {"limt": 1}}, "limt"),
        ({"gate": Astray(), "gate_kwargs": {"limit": 1}}, "already made"),
        ({"gate": gate_with(ask=lambda self, obs, proposal: proposal.doubt)}, "true or false for each of the 1 rows"),
        ({"gate": gate_with(drive=lambda self, proposal, answer: answer.action)}, "Return hand_over"),
        ({"gate": gate_with(fit=lambda self, lesson: "done")}, "a dict of numbers"),
        (
            {"gate": gate_with(fit=lambda self, lesson: setattr(self, "rule", lambda: 1))},
            "changed rule, which cannot be",
        ),
    ],
)
def test_a_faulty_gate_is_named(out, settings, message):
    with pytest.raises(DaggerError, match=message):
        train(out, **settings)


def test_a_network_that_fit_trains_is_carried_as_its_weights_and_never_lost_in_silence(out):
    class Careless(Astray):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.Linear(3, 1)

        def fit(self, lesson):
            torch.nn.init.constant_(self.net.bias, 7)

    class Careful(Astray):
        def fit(self, lesson):
            torch.nn.init.constant_((net := torch.nn.Linear(3, 1)).bias, 7)
            self.weights = dict(net.state_dict())

        def start(self, round, rng):
            self.net = torch.nn.Linear(3, 1)
            self.net.load_state_dict(self.weights)

        def ask(self, obs, proposal):
            return self.net.bias.item() == 7

    with pytest.raises(DaggerError, match="changed net"):
        train(out / "careless", gate=Careless)
    train(out / "careful", gate=Careful)
    assert train(out / "careful", gate=Careful, rounds=3).dataset["asked"].all()


def test_a_gate_cannot_change_what_is_recorded(out):
    with pytest.raises(ValueError, match="read-only") as caught:
        train(out, gate=gate_with(ask=lambda self, obs, proposal: obs.fill(0)))
    assert "Raised by the gate" in caught.value.__notes__[0]


def test_a_built_in_gate_can_be_built_on(out):
    class Mine(Safe):
        pass

    own, plain = (
        train(out / "own", gate=Mine, caution=1, rounds=3),
        train(out / "safe", method="safe", caution=1, rounds=3),
    )
    assert differences(own, plain) == []


def test_a_gate_may_report_its_own_precision_and_recall(out):
    gate = gate_with(fit=lambda self, lesson: {"precision": 0.5, "recall": 0.25})
    assert train(out, gate=gate, progress=True).history[-1]["recall"] == 0.25


def test_the_example_runs():
    run = own_gate.main(episodes=2, rounds=2, labels_per_round=100, steps=20, progress=False)
    assert run.history[1]["steps"] > run.history[1]["queries"] == 200
    assert run.history[1]["usual_steering"] > 0
