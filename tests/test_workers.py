import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from toys import Lane, centre, differences, episodes_of, train, troubled

import dagger
from dagger import DaggerError
from dagger.errors import WorkerLost


def test_workers_share_the_labels_and_always_give_the_same_run(out):
    settings = {"env": lambda: Lane(), "expert": lambda obs: centre(obs), "workers": 2, "labels_per_round": 61}
    train(out / "a", rounds=1, **settings)
    run = train(out / "a", **settings)
    assert differences(run, train(out / "b", **settings)) == []
    assert [(entry["labels"], entry["scored"]) for entry in run.history] == [(61, 2), (122, 2)]
    assert len(set(run.dataset.episodes["seed"])) == len(run.dataset.episodes["seed"])


def test_the_number_of_workers_may_change_in_the_middle_of_a_round(out, monkeypatch):
    monkeypatch.setenv("TROUBLE", "raise 40")
    with pytest.raises(ConnectionResetError):
        train(out, troubled)
    monkeypatch.delenv("TROUBLE")
    train(out, troubled, workers=2)
    run = train(out, troubled, rounds=3)
    assert [entry["labels"] for entry in run.history] == [60, 120, 180]
    assert all(np.array_equal(obs[:, 1], np.arange(len(obs))) for obs in episodes_of(run, "obs"))


def test_a_script_needs_no_main_guard_and_its_envs_error_surfaces():
    Path("script.py").write_text("""
import gymnasium as gym, dagger, toys
print("script ran")
class Broken(Exception): pass
class Mine(toys.Lane):
    def step(self, action):
        if self.t == 3:
            raise Broken("at step 3")
        return super().step(action)
gym.register("Mine-v0", Mine)
try:
    dagger.train("Mine-v0", lambda obs: [0.0], workers=2, progress=False)
except Broken as error:
    print("caught", error)
""")
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=120)
    assert (result.stdout.splitlines(), result.stderr) == (["script ran", "caught at step 3"], "")


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize(("trouble", "message"), [("kill", "died with signal 9"), ("hang", "timed out")])
def test_a_worker_that_dies_or_hangs_is_reported_and_the_run_can_go_on(out, monkeypatch, trouble, message):
    monkeypatch.setenv("TROUBLE", f"{trouble} 10")
    monkeypatch.setenv("HUNG", "hung")
    with pytest.raises(WorkerLost, match=message):
        train(out, troubled, workers=2, timeout=3)
    if trouble == "hang":
        assert len(dagger.load(out).dataset) == 18
    monkeypatch.delenv("TROUBLE")
    assert train(out, troubled, workers=2).history[-1]["labels"] == 120


def test_the_built_in_env_runs_in_workers(out):
    run = train(out, "dagger_envs:Drive-v0", "mpc", workers=2)
    assert run.history[-1]["labels"] == 120


def test_an_env_that_is_already_made_cannot_be_shared_out(out):
    with pytest.raises(DaggerError, match="Each worker makes its own env"):
        train(out, Lane(), workers=2)
