"""`dagger drive`: the real window and joystick code, a virtual pad, and a virtual clock."""

import os
import shutil
import time

import numpy as np
import pygame
import pytest
from gymnasium import spaces
from gymnasium.wrappers import OrderEnforcing
from seat import LB, LT, RB, RT, STICK, A, B, Road, X, Y, drive
from toys import episodes_of

import dagger
from dagger import DaggerError
from dagger.live.console import Scene
from dagger.live.pacer import Clock
from dagger_experts import human
from dagger_experts.human.dashboard import COUNTS, DOUBT, GAUGES, HEADER
from dagger_experts.human.screen import AMBER, BLUE


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """A run whose policy lets the car drift."""
    settings = {"rounds": 1, "labels_per_round": 90, "steps": 30, "size": 16, "eval_episodes": 0, "checks": False}
    return dagger.train(Road, lambda obs: [0, 0], out=tmp_path_factory.mktemp("start"), progress=False, **settings).path


class Brittle(Road):
    def step(self, action):
        if self.t == 7:
            raise ConnectionResetError
        return super().step(action)


def events(run, *names):
    return [entry for entry in run.dataset.log if entry["event"] in names]


def labelled_steps(run):
    return run.dataset["step"][run.dataset["labelled"]].tolist()


def test_a_takeover_acts_on_the_same_step_and_only_its_steps_are_labels(out, start):
    def script(seat):
        yield from seat.start()
        yield from seat.run(20)
        seat.pad.axis(STICK, -1)
        seat.pad.axis(RT, 1)
        yield from seat.hold(5)
        yield from seat.run(20)

    run = drive(script, out, policy=start, driver="P07")
    data, episodes = run.dataset, run.dataset.episodes
    assert episodes["steps"].tolist() == [45] and labelled_steps(run) == [20, 21, 22, 23, 24]
    assert (data["label"][20:25] == [-1, 1]).all() and (data["action"][20:25] == [-1, 1]).all()
    assert (data["action"][25:] == data["proposal"][25:]).all()
    assert data["gate.onset"].nonzero()[0].tolist() == [20, 21, 22]
    assert data["time"] == pytest.approx(np.arange(45) / 20)
    assert [episodes[name][0] for name in ("teacher", "device", "speed")] == ["P07", "Virtual pad", 1]
    assert episodes["policy"][0] == f"{start.name}, round 0"
    assert [run.history[-1][name] for name in ("labels", "takeovers", "steps")] == [5, 1, 45]
    assert run.risk_threshold == pytest.approx(data["doubt"][20])


def test_takeovers_of_one_and_three_steps_and_a_tap_between_steps(out, start):
    def script(seat):
        yield from seat.start()
        for steps in (1, 3):
            yield from seat.run(5)
            yield from seat.hold(steps)
        yield from seat.run(5)
        yield from seat.tap(RB)
        yield from seat.run(3)

    assert labelled_steps(drive(script, out, policy=start, hz=2)) == [5, 11, 12, 13, 19]


def test_toggling(out, start):
    def script(seat):
        yield from seat.start()
        for _ in range(2):
            yield from seat.run(4)
            yield from seat.hold(2)
        yield from seat.run(4)

    assert labelled_steps(drive(script, out, policy=start, takeover="toggle")) == [4, 5, 6, 7, 8, 9]


def test_moving_takes_over_and_a_wheel_left_turned_does_not(out, start):
    def script(seat):
        yield from seat.start()
        yield from seat.run(4)
        seat.pad.axis(STICK, 0.6)
        yield from seat.run(3)
        yield from seat.hold(6)  # hands back, with the wheel still turned
        seat.pad.axis(STICK, 0.3)
        yield from seat.run(3)
        seat.pad.axis(STICK, 0.9)
        yield from seat.run(2)
        seat.pad.axis(STICK, 0)
        time.sleep(0.6)
        yield from seat.run(3)

    assert labelled_steps(drive(script, out, policy=start, takeover="move")) == [4, 5, 6, 16, 17]


def test_a_drive_with_no_takeover_claims_no_learning(out, start, capsys):
    def script(seat):
        yield from seat.start()
        yield from seat.run(30)
        assert seat.view.labels == 0

    run = drive(script, out, policy=start, progress=True)
    assert "zero labels, so nothing was learned" in capsys.readouterr().err
    assert run.history[-1]["labels"] == 0 and run.history[-1]["loss"] is None and run.risk_threshold is None
    assert all((array == run.policy.weights[name]).all() for name, array in dagger.load(start).policy.weights.items())


def test_unplugging_pauses_with_no_later_label_until_told_to_go_on(out, start):
    from virtual_pad import VirtualPad

    def script(seat):
        seat.pad.button(RB, True)
        yield from seat.start()
        yield from seat.run(40)
        seat.pad.unplug()
        for _ in range(20):
            yield
        assert (seat.steps, seat.view.title) == (40, "Controller unplugged")
        seat.pad = VirtualPad()
        for _ in range(20):
            yield
        assert seat.view.scene is Scene.PAUSED
        seat.pad.button(RB, True)
        yield from seat.start()
        yield from seat.run(2)

    run = drive(script, out, policy=start)
    assert labelled_steps(run) == list(range(42))
    assert [(entry["step"], entry["cause"]) for entry in events(run, "pause")] == [(0, "start"), (40, "unplugged")]
    assert run.dataset["time"][-1] < 2.2


def test_the_first_sitting_demonstrates_and_new_policies_come_in_between_episodes(out):
    def script(seat):
        seat.pad.axis(STICK, -0.5)
        yield from seat.start()
        yield from seat.until(Scene.LEARNER)
        yield from seat.run(2)
        yield from seat.hold(5)
        yield from seat.until(lambda: seat.view.learning == "a newer one is ready")
        assert seat.view.policy == "round 0"
        yield from seat.tap(Y)
        yield from seat.until(lambda: seat.view.policy == "round 1")
        yield from seat.run(3)

    settings = {"demonstration": 1.5, "labels_per_round": 5, "env_kwargs": {"length": 10**6}}
    run = drive(script, out, **settings)
    episodes = run.dataset.episodes
    assert episodes["policy"].tolist() == ["none", "round 0", "round 1"] and episodes["steps"][0] == 30
    assert set(episodes["outcome"]) == {"cut off"} and episodes["steps"].sum() == len(run.dataset)
    assert [entry["labels"] for entry in run.history] == [30, 35, 35]
    assert episodes_of(run, "proposal")[1][0] == pytest.approx(run.dataset["label"][0], abs=0.2)

    def again(seat):
        yield from seat.start()
        assert (seat.view.labels, seat.view.takeovers, seat.view.policy) == (35, 1, "round 2")
        yield from seat.hold(4)

    more = drive(again, out, driver="other", **settings)
    assert more.dataset.episodes["teacher"].tolist() == ["person"] * 3 + ["other"]
    assert more.history[-1]["labels"] == 39 and more.history[-1]["driver_seconds"] > run.history[-1]["driver_seconds"]


def test_erased_labels_never_train_and_can_be_restored_in_a_later_sitting(out):
    def script(seat):
        seat.pad.axis(STICK, 1)
        yield from seat.start()
        yield from seat.run(50)
        seat.pad.axis(STICK, -1)
        yield from seat.hold(0)
        seat.pad.button(X, True)
        yield from seat.run(20)
        assert seat.view.remark == "Erased 50 labels"

    settings = {"method": "bc", "env_kwargs": {"length": 500}}
    run = drive(script, out, **settings)
    assert labelled_steps(run) == list(range(50, 70)) and run.dataset["erased"].sum() == 50
    assert run.history[-1]["labels"] == 20 and run.policy.weights["action.mean"][0] == -1
    assert [entry["event"] for entry in run.dataset.episodes["log"][0]] == ["sitting", "pause", "resume", "erase"]

    run = drive(lambda seat: seat.tap(B), out, **settings)
    assert run.history[-1]["labels"] == 70 and run.policy.weights["action.mean"][0] == pytest.approx(30 / 70, abs=0.05)


def test_a_policy_that_has_learned_what_is_then_erased_is_fitted_afresh(out):
    def script(seat):
        yield from seat.start()
        yield from seat.run(100)
        yield from seat.until(lambda: seat.view.policy != "none" or seat.view.learning == "a newer one is ready")
        yield from seat.tap(6)
        for _ in range(100):
            yield from seat.tap(X)
        yield from seat.tap(B)

    run = drive(script, out, method="bc", labels_per_round=100, env_kwargs={"length": 10**6}, fit_steps=1, rate=1e-9)
    assert run.history[-1]["labels"] <= 60
    assert not np.allclose(run.policy_of(0).layers[2], run.policy_of(-1).layers[2], atol=1e-3)


def test_slow_motion_and_restart_are_logged_and_a_study_fixes_the_routes(out, start):
    def script(seat):
        yield from seat.start()
        yield from seat.run(10)
        yield from seat.tap(Y)
        yield from seat.run(50)
        yield from seat.tap(LB)
        yield from seat.run(1000)

    run = drive(script, out, policy=start, routes=[11, 5])
    episodes = run.dataset.episodes
    assert episodes["seed"].tolist() == [11, 11, 5] and episodes["speed"].tolist() == [1, 1, 0.5]
    assert episodes["outcome"].tolist() == ["cut off", "success", "success"]
    assert np.diff(run.dataset["time"])[-1] == pytest.approx(0.1)
    assert [entry["episode"] for entry in events(run, "restart", "speed")] == [0, 2]


def test_minutes_count_over_sittings_and_pauses_do_not(out, start):
    def script(seat, steps):
        for _ in range(100):
            yield
        yield from seat.start()
        yield from seat.run(steps)

    settings = {"policy": start, "minutes": 0.05, "env_kwargs": {"length": 500}}
    drive(lambda seat: script(seat, 40), out, **settings)
    run = drive(lambda seat: script(seat, 500), out, **settings)
    assert len(run.dataset) == pytest.approx(60, abs=4) and run.history[-1]["driver_seconds"] == pytest.approx(
        3, abs=0.1
    )


@pytest.mark.parametrize("cues", [None, "none"])
def test_the_window_shows_who_drives_and_only_the_cues_that_are_asked_for(tmp_path, start, cues):
    def teach(seat):
        yield from seat.start()
        yield from seat.run(2)
        yield from seat.hold(2)

    def has(seat, card, colour):
        return (seat.screenshot()[card.top : card.bottom, card.left + 90 : card.right] == colour).all(-1).any()

    def script(seat):
        yield from seat.start()
        yield from seat.run(40)
        assert has(seat, HEADER, BLUE) and not has(seat, HEADER, AMBER)
        assert has(seat, GAUGES, BLUE) == has(seat, DOUBT, BLUE) == bool(seat.pad.rumbles) == (cues is None)
        before = seat.screenshot()
        seat.pad.axis(LT, 1)
        yield from seat.hold(3)
        assert has(seat, HEADER, AMBER) and has(seat, GAUGES, AMBER)
        assert (before != seat.screenshot())[COUNTS.top : COUNTS.bottom, COUNTS.left :].any() == (cues is None)

    taught = drive(teach, tmp_path / "a", policy=start)
    history = taught.path / "history.json"
    history.write_text(history.read_text().replace(repr(taught.risk_threshold), "1e-30"))
    assert drive(script, tmp_path / "b", policy=taught, cues=cues).history[-1]["labels"] == 3


def test_rewind_shows_only_failures_which_can_be_retried_or_skipped(out, start):
    def case(seat):
        seat.pad.axis(STICK, 0)
        yield from seat.until(Scene.RUN_UP)
        yield from seat.until(Scene.CUE)
        seat.pad.axis(STICK, -0.7)

    def script(seat):
        yield from seat.start()
        yield from case(seat)
        yield from seat.until(lambda: seat.view.title == "Saved")
        for button in (Y, A):
            yield from case(seat)
            yield from seat.run(4)
            yield from seat.tap(button)
        yield from seat.until(Scene.RUN_UP)

    run = drive(script, out, policy=start, method="rewind", env_kwargs={"edge": 9, "length": 200}, lead=1, stretch=1.2)
    data, (saved, retried, skipped, last) = run.dataset, events(run, "rewind")
    assert (skipped["of"], skipped["to"]) == (retried["of"], retried["to"] - 20) and last["of"] != skipped["of"]
    assert set(data["episode"][data["labelled"]]) == {saved["episode"]} and run.history[-1]["labels"] == 24
    assert set(data["episode"][data["erased"]]) == {retried["episode"], skipped["episode"]}
    own, source = (data["obs"][data["episode"] == number] for number in (saved["episode"], saved["of"]))
    assert (own[:20] == source[-40:-20]).all()
    assert data.episodes["outcome"][saved["episode"]] == "saved" and run.history[-1]["failures"] == 3


def test_rewind_says_when_it_finds_no_failure(out, start):
    def script(seat):
        yield from seat.start()
        yield from seat.until(lambda: seat.view.title.startswith("No failure"))

    run = drive(script, out, policy=start, method="rewind", clock=Clock, env_kwargs={"length": 5})
    assert run.history[-1]["episodes"] == 100


def test_a_slow_env_is_named_and_its_times_are_true(out, caplog):
    def script(seat):
        yield from seat.start()
        yield from seat.run(14)
        assert "cannot hold the pace" in seat.view.warning

    run = drive(script, out, method="bc", hz=30, env_kwargs={"delay": 0.1}, clock=Clock)
    assert "cannot hold the pace" in caplog.text and np.diff(run.dataset["time"]).min() >= 0.1


def test_a_stalled_disk_holds_no_step_up_until_a_second_is_at_stake(out, monkeypatch):
    import threading

    flowing, fsync = threading.Event(), os.fsync
    flowing.set()
    monkeypatch.setattr(os, "fsync", lambda file: flowing.wait() and fsync(file))

    def script(seat):
        yield from seat.start()
        flowing.clear()
        try:
            yield from seat.until(lambda: seat.view.title == "Waiting for the disk")
            steps = seat.steps
            yield from seat.tap(6)
            assert 5 <= seat.steps == steps <= 21
        finally:
            flowing.set()
        time.sleep(0.5)
        yield from seat.start()
        yield from seat.run(3)
        taken.append(seat.steps)

    taken = []
    run = drive(script, out, method="bc", clock=Clock)
    assert labelled_steps(run) == list(range(taken[0]))


def test_a_folder_as_a_kill_leaves_it_opens_and_goes_on(tmp_path):
    def script(seat):
        yield from seat.start()
        yield from seat.run(3 * 10 + 5)
        time.sleep(0.7)
        shutil.copytree(tmp_path / "a", tmp_path / "b")

    settings = {"method": "bc", "labels_per_round": 20, "env_kwargs": {"length": 10}}
    drive(script, tmp_path / "a", **settings)
    (tmp_path / "b" / "history.json").unlink(missing_ok=True)  # the fit had not finished
    assert dagger.load(tmp_path / "b").dataset.episodes["outcome"].tolist() == ["success"] * 3 + ["cut off"]

    def again(seat):
        yield from seat.start()
        yield from seat.run(2)

    run = drive(again, tmp_path / "b", **settings)
    assert run.dataset.episodes["steps"].tolist() == [10, 10, 10, 5, 2]
    assert [entry["labels"] for entry in run.history] == [20, 37]


def test_an_error_in_the_env_loses_no_label(out):
    def script(seat):
        yield from seat.start()
        yield from seat.run(20)

    with pytest.raises(ConnectionResetError):
        drive(script, out, Brittle, method="bc")
    assert dagger.load(out).dataset["labelled"].sum() == 7


def test_an_env_that_is_not_known_is_opened_once_and_still_mirrored(out):
    class Single(Road):
        opened = 0

        def __init__(self, render_mode=None):
            super().__init__(render_mode)
            Single.opened += 1
            assert os.getpid() == main

        def mirror(self, obs, action):
            return obs * [-1, 1, 1], action * [-1, 1]

    def script(seat):
        seat.pad.axis(STICK, 1)
        yield from seat.start()
        yield from seat.run(20)

    main = os.getpid()
    assert drive(script, out, Single, method="bc").policy.weights["action.mean"][0] == 0 and Single.opened == 1


@pytest.mark.parametrize("method", ["hg", "rewind"])
def test_the_simulated_driver_teaches_with_no_window(out, method):
    run = human.drive(method=method, expert="simulated", window=False, minutes=40, rounds=5, out=out, progress=False)
    assert (
        run.history[0]["labels"] == 600 and run.history[run.best_round]["success_rate"] > run.history[0]["success_rate"]
    )
    assert run.history[-1]["driver_seconds"] > run.history[-1]["labels"] / 20
    assert run.dataset.episodes["teacher"][0] == "simulated" and len(run.history) == 5
    validation = dagger.seeds.first_seed(0, dagger.seeds.VALIDATION)
    assert not ((run.dataset.episodes["seed"] - validation) // 100 == 0).any()


def test_a_starting_policy_brings_its_env(out, start):
    run = human.drive(policy=start, expert=lambda obs: [0, 0], routes=[3], window=False, out=out, progress=False)
    assert run.settings["env"] == "seat:Road" and run.dataset.episodes["steps"].tolist() == [45]


def test_mistakes_are_named_before_a_folder_is_made(out):
    for settings, cause in [
        ({"env": "CartPole-v1"}, "--controls"),
        ({"env": lambda: Road()}, "render_mode is 'rgb_array'"),
        ({"window": False}, "nobody can drive"),
        ({"cues": ["colour"]}, "cues is"),
        ({"method": "safe"}, "'hg', 'rewind' or 'bc'"),
        ({"profile": "none.toml"}, "Cannot read the profile"),
    ]:
        with pytest.raises(DaggerError, match=cause):
            human.drive(out=out, **settings)
        assert not out.exists()


def test_a_demonstration_that_was_cut_short_or_erased_is_made_up(out):
    def script(seat, steps):
        yield from seat.start()
        yield from seat.run(steps)
        assert seat.view.scene is Scene.DEMONSTRATION

    def rest_and_erase(seat):
        yield from script(seat, 29)
        yield from seat.until(Scene.LEARNER)
        yield from seat.run(1)
        yield from seat.tap(X)
        assert seat.view.remark == "Erased 30 labels of an earlier episode"
        yield from seat.tap(Y)
        yield from seat.until(Scene.DEMONSTRATION)
        yield from seat.until(Scene.LEARNER)

    drive(lambda seat: script(seat, 10), out, demonstration=2, eval_episodes=2)
    run = drive(rest_and_erase, out, demonstration=2, eval_episodes=2)
    assert run.dataset["labelled"].sum() == 40 and run.dataset["erased"].sum() == 30
    assert run.best_round >= next(entry["round"] for entry in run.history if entry.get("afresh")) > 1


def test_a_flick_between_steps_is_one_discrete_label_and_one_in_a_pause_is_none(out):
    class Lanes(Road):
        metadata = Road.metadata | {"render_fps": 1, "controls": ["none", "left", "right"]}
        action_space = spaces.Discrete(3)

        def step(self, action):
            return super().step([0, 0])

    def flick(seat, side):
        for value in (side, 0):
            seat.pad.axis(STICK, value)
            yield

    def script(seat):
        yield from flick(seat, 1)
        yield from seat.start()
        yield from seat.run(1)
        yield from flick(seat, 1)
        yield from seat.run(2)
        seat.pad.axis(STICK, -1)
        yield from seat.run(1)
        yield from flick(seat, -1)
        yield from seat.run(2)

    assert drive(script, out, Lanes, method="bc").dataset["label"].tolist() == [0, 2, 0, 1, 0, 0]


def test_a_sitting_goes_on_after_the_env_crashes_and_shuts_pygame_down(out):
    class Quitting(Brittle):
        def close(self):
            pygame.quit()

    def script(seat):
        while seat.steps < 10:
            if seat.view.scene is Scene.PAUSED:
                pygame.event.post(pygame.Event(pygame.KEYDOWN, key=pygame.K_RETURN))
            yield
            yield

    run = drive(script, out, lambda **given: OrderEnforcing(Quitting(**given)), None, method="bc", max_errors=1)
    assert run.history[-1]["errors"] == 1 and len(run.dataset.episodes["episode"]) == 2


def test_a_route_that_is_restarted_after_its_end_counts_once(out, start):
    def script(seat):
        yield from seat.start()
        yield from seat.until(lambda: seat.view.title == "Finished")
        yield from seat.tap(Y)
        yield from seat.run(45)
        yield from seat.until(lambda: seat.view.title == "Get ready")

    def rest(seat):
        yield from seat.start()
        yield from seat.run(1000)

    drive(script, out, policy=start, routes=[11, 12])
    assert drive(rest, out, policy=start, routes=[11, 12], hz=10).dataset.episodes["seed"].tolist() == [11, 11, 12]
