import importlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from toys import QUICK, HookedLane, Integrator, Lane, Trouble, differences, privileged, train, troubled

import dagger
from dagger import DaggerError
from dagger.data import journal

posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def command(out, env="toys:troubled", expert="toys:privileged", **settings):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in (QUICK | settings).items() if name != "progress"]
    return [sys.executable, "-m", "dagger", "train", "--env", env, "--expert", expert, "--out", str(out), *flags]


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def stacked():
    return gym.wrappers.NormalizeObservation(gym.wrappers.FrameStackObservation(HookedLane(), 2))


def vectored():
    return gym.vector.VectorWrapper(gym.vector.SyncVectorEnv([Lane] * 3))


TASKS = {
    "replay": {"expert": privileged},
    "memory": {"expert": Integrator, "num_envs": 3},
    "hooks and wrappers": {"env": stacked, "expert": privileged},
    "vector": {"env": vectored},
    "native": {"env": "dagger_envs:Drive-v0", "expert": "pid"},
    "box2d": {"env": "LunarLander-v3", "expert": "gymnasium.envs.box2d.lunar_lander:heuristic"},
}
GATED = ("doubt", "lazy", "thrifty", "dart")


@pytest.mark.parametrize("task", TASKS)
def test_two_rounds_and_two_more_equal_four(out, task):
    settings = TASKS[task] | {"beta": 0.7}
    train(out / "parts", rounds=2, **settings)
    assert differences(train(out / "parts", rounds=4, **settings), train(out / "whole", rounds=4, **settings)) == []


@pytest.mark.parametrize("task", [*TASKS, *GATED])
@pytest.mark.parametrize("every", [0, 1e9], ids=["from a checkpoint", "retracing"])
def test_a_run_stopped_again_and_again_ends_as_one_never_stopped(out, monkeypatch, task, every):
    settings = {"rounds": 3} | (TASKS["memory"] | {"method": task} if task in GATED else TASKS[task] | {"beta": 0.7})
    whole = train(out / "whole", **settings)
    real, rng = journal.Journal.add, random.Random(0)

    def add(self, tick, room):
        due = real(self, tick, room)
        if rng.random() < tick.asked.sum() / 15:
            raise KeyboardInterrupt
        return due

    monkeypatch.setattr(journal.Journal, "add", add)
    monkeypatch.setattr(journal, "EVERY", every)
    for stops in range(99):  # noqa: B007
        try:
            train(out / "stopped", **settings)
            break
        except KeyboardInterrupt:
            pass
    assert stops >= 3
    assert differences(out / "stopped", whole) == []


@posix
@pytest.mark.parametrize("workers", [1, 2])
def test_kills_at_random_instants_change_nothing(out, workers):
    settings = {"labels_per_round": 1500, "rounds": 4, "beta": 0.5, "workers": workers}
    for attempt in range(3):
        with subprocess.Popen(command(out / "killed", **settings), stderr=subprocess.DEVNULL) as process:
            wait_for(lambda: process.poll() is not None or any(out.glob(f"killed/data/*sitting-{attempt}.json")))  # noqa: B023
            time.sleep(random.uniform(0, 1.5))
            process.kill()
    assert (
        differences(
            train(out / "killed", troubled, privileged, **settings),
            train(out / "whole", troubled, privileged, **settings),
        )
        == []
    )


@posix
@pytest.mark.parametrize(("name", "status"), [("int", 130), ("term", 143)])
def test_ctrl_c_and_sigterm_save_every_label_and_say_so(out, name, status):
    result = subprocess.run(command(out), env=os.environ | {"TROUBLE": f"{name} 40"}, capture_output=True, text=True)
    assert result.returncode == status
    assert "same command resumes" in result.stderr
    assert "Traceback" not in result.stderr
    assert len(dagger.load(out).dataset) == 39
    assert differences(train(out, troubled, privileged), train(out.with_name("whole"), troubled, privileged)) == []


@posix
def test_labels_are_saved_while_the_env_blocks_and_a_second_process_is_turned_away(out, tmp_path):
    environment = os.environ | {"TROUBLE": "hang 40", "HUNG": str(tmp_path / "hung")}
    with subprocess.Popen(command(out), env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for((tmp_path / "hung").exists)
            with pytest.raises(DaggerError, match="Another process"):
                train(out, troubled, privileged)
            wait_for(lambda: len(dagger.load(out).dataset) == 39)
        finally:
            process.send_signal(signal.SIGKILL)
    assert differences(train(out, troubled, privileged), train(tmp_path / "whole", troubled, privileged)) == []


def test_answers_for_an_unfinished_step_are_not_asked_for_again(out):
    calls = []

    class Costly(Integrator):
        def __call__(self, obs):
            calls.append(1)
            if len(calls) == 4:
                raise KeyboardInterrupt
            return super().__call__(obs)

    with pytest.raises(KeyboardInterrupt):
        train(out, expert=Costly, num_envs=5)
    assert train(out, expert=Costly, num_envs=5).history[-1]["labels"] == len(calls) - 1 == 120
    assert differences(out, train(out.with_name("whole"), expert=Costly, num_envs=5)) == []


def test_an_env_that_cannot_be_restored_keeps_its_labels_and_starts_a_new_episode(out, monkeypatch):
    class Unrepeatable(Lane):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    monkeypatch.setenv("TROUBLE", "raise 31")
    settings = {"env": lambda: Trouble(Unrepeatable()), "method": "bc", "eval_episodes": 0}
    with pytest.raises(ConnectionResetError):
        train(out, **settings)
    kept = dagger.load(out).dataset["obs"]
    run = train(out, **settings)
    assert (len(kept), run.history[-1]["labels"]) == (30, 120)
    assert np.array_equal(run.dataset["obs"][:30], kept)
    assert run.dataset.episodes["steps"].tolist() == [25, 5, 25, 25, 25, 15]
    assert run.dataset.episodes["outcome"][1] == "cut off"


@posix
def test_a_full_disk_gives_a_message_and_damages_nothing(out):
    import resource

    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    result = subprocess.run(command(out, labels_per_round=900), preexec_fn=small_disk, capture_output=True, text=True)
    assert (result.returncode, "disk is full" in result.stderr, "Traceback" in result.stderr) == (2, True, False)
    settings = {"env": troubled, "expert": privileged, "labels_per_round": 900}
    assert differences(train(out, **settings), train(out.with_name("whole"), **settings)) == []


def test_a_torn_end_is_ignored_but_lost_data_is_named(out):
    expected = train(out).dataset["obs"]
    stream = next(out.glob("data/round-001*.steps.arrow"))
    whole = stream.read_bytes()
    stream.write_bytes(whole + whole[:300])
    assert np.array_equal(dagger.load(out).dataset["obs"], expected)
    stream.write_bytes(whole[:-300])
    with pytest.raises(DaggerError, match=f"{stream.name} is damaged"):
        dagger.load(out).dataset["obs"]
    next(out.glob("data/round-001*.json")).unlink()
    with pytest.raises(DaggerError, match="60 of the history's 120"):
        train(out, rounds=3)


@pytest.mark.parametrize("name", ["thesis.tex", "run.json"])
def test_a_folder_that_is_no_run_is_left_alone(out, name):
    out.mkdir()
    (out / name).write_text("[]")
    with pytest.raises(DaggerError, match="not a run"):
        train(out)
    assert [(path.name, path.read_text()) for path in out.iterdir()] == [(name, "[]")]


def test_a_later_format_is_refused(out):
    about = train(out).about
    (out / "run.json").write_text(json.dumps(about | {"dagger_format": 99}))
    with pytest.raises(DaggerError, match="Upgrade"):
        dagger.load(out)


def test_changed_settings_are_refused_by_name_unless_accepted(out):
    train(out)
    with pytest.raises(DaggerError, match=r"labels_per_round was 60 and is now 70.*accept_changes"):
        train(out, labels_per_round=70, rounds=3)
    with pytest.raises(DaggerError, match="cannot go on, since size"):
        train(out, size=8, rounds=3, accept_changes=True)
    assert train(out, labels_per_round=70, num_envs=2, rounds=3, accept_changes=True).history[-1]["labels"] == 190


@pytest.mark.parametrize(
    ("old", "new", "refused"),
    [
        ("BASE = 2", "BASE = 3", "expert"),
        ("-value", "+value", "expert"),
        ('"kp": 1', '"kp": 2', "expert"),
        ("        value += 1", "    value += 1", "expert"),
        ("length=25", "length=26", "env"),
        ("# why", '"""Why."""\n\n    # and more', None),
        ("unused = 1", "unused = 2", None),
    ],
)
def test_a_change_of_source_is_refused_but_comments_may_change(out, monkeypatch, old, new, refused):
    source = """import toys
BASE = 2
GAIN = BASE / 2
gains = {"kp": 1}
unused = 1
def helper(value):
    # why
    if value:
        value *= gains["kp"]
        value += 1
    return -value
def expert(obs):
    return [helper(GAIN * obs[0])]
class Env(toys.Lane):
    def __init__(self):
        super().__init__(length=25)
"""
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def go(text, rounds):
        Path("mine.py").write_text(text)
        sys.modules.pop("mine", None)
        importlib.invalidate_caches()
        return train(out, "mine:Env", "mine:expert", rounds=rounds)

    go(source, 1)
    if refused:
        with pytest.raises(DaggerError, match=f"source of the {refused} has changed"):
            go(source.replace(old, new), 2)
    else:
        assert len(go(source.replace(old, new), 2).history) == 2


def test_a_global_that_the_expert_changes_is_no_change_of_source(out):
    train(out, expert=counting)
    assert len(train(out, expert=counting, rounds=3).history) == 3


CALLS = {"count": 0}


def counting():
    CALLS["count"] += 1
    return [CALLS["count"] % 2]


class Gain:
    def __init__(self, gain):
        self.gain, self.calls = gain, 0

    def __call__(self, obs):
        self.calls += 1
        return self.gain * obs[:1]


def test_an_experts_new_settings_are_noticed_and_then_really_used(out):
    train(out, expert=Gain(-0.2), eval_episodes=0)
    with pytest.raises(DaggerError, match="expert has changed"):
        train(out, expert=Gain(-0.4), eval_episodes=0, rounds=3)
    data = train(out, expert=Gain(-0.4), eval_episodes=0, rounds=3, accept_changes=True).dataset
    assert data["label"][-60:, 0] == pytest.approx(-0.4 * data["obs"][-60:, 0])


def test_the_built_in_env_goes_on_with_other_workers_or_accepted_traffic(out):
    task = {"env": "dagger_envs:Drive-v0", "expert": "pid", "labels_per_round": 4000}
    train(out, rounds=1, **task)
    train(out, rounds=2, workers=2, **task)
    run = train(out, rounds=3, env_kwargs={"traffic": "dense"}, accept_changes=True, **task)
    assert run.history[-1]["labels"] == 12_000
    assert dagger.evaluate(out, episodes=3) == dagger.evaluate(run.policy, episodes=3, env_kwargs={"traffic": "dense"})


@posix
def test_ctrl_c_waits_for_a_save_to_finish(out, monkeypatch):
    real = os.fsync

    def fsync(descriptor):
        if any(out.glob("data/*.arrow")):
            signal.raise_signal(signal.SIGINT)
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(KeyboardInterrupt):
        train(out)
    assert len(dagger.load(out).dataset) == 60


def test_the_run_that_compiles_the_simulator_equals_the_next(out, tmp_path):
    settings = {"env": "dagger_envs:Drive-v0", "expert": "pid", "labels_per_round": 150_000, "beta": 0.5}
    for name in ("first", "next"):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        subprocess.run(command(out / name, **settings | {"steps": 200}), env=environment, check=True)
    first, second = (dagger.load(out / name).dataset for name in ("first", "next"))
    assert all(np.array_equal(first[column], second[column]) for column in first)


def test_a_run_of_format_1_opens_whole_and_goes_on(out):
    shutil.copytree(Path(__file__).with_name("format-1"), out)
    stored = dagger.load(out)
    obs = stored.dataset["obs"]
    assert (stored.about["dagger_format"], obs.shape) == (1, (80, 8))
    assert np.array_equal(stored.policy_of(0).predict(obs[40:])[0], stored.dataset["proposal"][40:])
    assert dagger.guard(stored, episodes=2).thresholds
    settings = TASKS["box2d"] | {"labels_per_round": 40, "size": 8, "steps": 20, "num_envs": 2, "eval_episodes": 1}
    with pytest.raises(DaggerError, match="dropout was"):
        train(out, beta=0.5, dropout=0.1, **settings)
    run = train(out, beta=0.5, rounds=3, **settings)
    assert (run.history[:2], run.history[2]["labels"]) == (stored.history, 120)
    assert np.array_equal(run.dataset["obs"][:80], obs)


def test_a_run_of_format_2_opens_whole_and_goes_on(out):
    shutil.copytree(Path(__file__).with_name("format-2"), out)
    stored = dagger.load(out)
    labels = stored.dataset["label"]
    assert (stored.about["dagger_format"], stored.dataset["labelled"].sum(), stored.dataset.log) == (2, 40, [])
    assert "classifier" in dagger.guard(stored, episodes=2).thresholds
    settings = TASKS["box2d"] | {"labels_per_round": 20, "size": 8, "steps": 20, "num_envs": 2, "eval_episodes": 1}
    with pytest.raises(DaggerError, match="lasso was"):
        train(out, method="lazy", lasso=0.1, **settings)
    run = train(out, method="lazy", rounds=3, **settings)
    assert (run.history[:2], run.history[2]["labels"]) == (stored.history, 60)
    assert np.array_equal(run.dataset["label"][: len(labels)], labels)


def test_a_run_of_format_3_opens_whole_and_goes_on(out):
    shutil.copytree(Path(__file__).with_name("format-3"), out)
    stored = dagger.load(out)
    labels, log = stored.dataset["label"], stored.dataset.log
    assert (stored.about["dagger_format"], stored.teachers, log[0]["event"]) == (3, ["heuristic"], "rewind")
    settings = TASKS["box2d"] | {"labels_per_round": 20, "size": 8, "steps": 20, "num_envs": 2, "eval_episodes": 1}
    run = train(out, method="rewind", rounds=3, **settings)
    assert (run.history[:2], run.history[2]["labels"]) == (stored.history, 60)
    assert np.array_equal(run.dataset["label"][: len(labels)], labels) and run.dataset.log[: len(log)] == log
