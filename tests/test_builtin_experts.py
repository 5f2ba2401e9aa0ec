"""The built-in experts, `pid` and `mpc`."""

import math
import os
import pickle
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pytest

from dagger_envs.car import LENGTH, TICK, full_throttle, locate, move
from dagger_envs.jit import Array
from dagger_envs.road import between, pose_at
from dagger_envs.sensors import RANGE
from dagger_experts import ilqr
from dagger_experts.mpc import MPC
from dagger_experts.objective import Aims
from dagger_experts.pid import PID, Style
from dagger_experts.scripted import LEAST, MOST, Scripted

both = pytest.mark.parametrize("expert", [PID(), MPC()], ids=["pid", "mpc"])


def start(count: int, track: str | Path = "test", **settings: Any) -> Any:
    env = gym.make_vec("dagger_envs:Drive-v0", num_envs=count, track=track, **settings)
    env.reset(seed=0)
    return env


def drive(env: Any, expert: Scripted) -> tuple[Array, float]:
    """Which cars finish, and their mean speed."""
    driving, ticks = np.ones(env.num_envs, bool), 0
    actions = np.zeros((env.num_envs, 2), np.float32)
    while driving.any():
        actions[driving] = expert(env, np.flatnonzero(driving))
        _, _, terminated, truncated, info = env.step(actions, mask=driving)
        ticks += driving.sum()
        driving &= ~(terminated | truncated)
    return info["is_success"], info["distance"].sum() / (ticks * TICK)


def place(env: Any, row: int, station: float, offset: float, speed: float, drift: float = 0.0) -> None:
    car, road = env.world.cars[row], env.world.road(row)
    car["x"], car["y"], east, north = pose_at(road, station, offset)
    heading = math.atan2(north, east) - drift
    car["heading_x"], car["heading_y"] = math.cos(heading), math.sin(heading)
    car["point"], car["station"], car["speed"] = between(road, station)[0], station, speed
    locate(car, road)


def write_oval(path: Path, width: float) -> Path:
    angle = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    columns = np.c_[300 * np.cos(angle), 200 * np.sin(angle), np.full((len(angle), 2), width / 2)]
    np.savetxt(path, columns, delimiter=",", header="x_m,y_m,w_tr_right_m,w_tr_left_m")
    return path


@pytest.fixture
def oval(tmp_path: Path) -> Path:
    """So wide that there is room on either side of a car."""
    return write_oval(tmp_path / "oval.csv", 14.0)


@both
def test_finishes_test_roads_at_pace_in_regular_traffic(expert: Scripted) -> None:
    finished, speed = drive(start(20), expert)
    assert finished.all()
    assert speed >= 12


@both
def test_finishes_test_roads_in_dense_traffic(expert: Scripted) -> None:
    assert drive(start(20, traffic="dense"), expert)[0].mean() >= 0.95


@both
def test_finishes_real_circuits_at_pace(expert: Scripted) -> None:
    if "DAGGER_DATA" not in os.environ:
        pytest.skip("DAGGER_DATA is not set")
    folder = Path(os.environ["DAGGER_DATA"], "tracks/TUMFTM_racetrack-database/tracks")
    for name in ("Monza", "Suzuka", "YasMarina"):
        finished, speed = drive(start(4, folder / f"{name}.csv"), expert)
        assert finished.all(), name
        assert speed >= 12, name


@pytest.mark.parametrize("traffic", ["empty", "regular"])
def test_mpc_laps_quicker_than_pid_even_at_the_same_top_speed(traffic: str) -> None:
    _, pid = drive(start(3, traffic=traffic, route="lap"), PID())
    finished, mpc = drive(start(3, traffic=traffic, route="lap"), MPC(speed=Style().speed))
    assert finished.all()
    assert mpc > pid


@both
def test_pulls_out_from_a_stop_close_behind_a_parked_car(expert: Scripted) -> None:
    env = start(10, route=200)
    for row, parked in enumerate(env.world.traffic[:, 0]):
        place(env, row, parked["station"] - LENGTH - 2.5, parked["offset"], speed=0.0)
    assert drive(env, expert)[0].all()


@both
@pytest.mark.parametrize(("offset", "speed", "drift"), [(1.5, 8, 0.2), (-1.5, 0, -0.5), (0, 2, 0.9)])
def test_recovers_when_heading_for_the_edge(expert: Scripted, offset: float, speed: float, drift: float) -> None:
    env = start(10, traffic="empty", route=200)
    for row, car in enumerate(env.world.cars):
        place(env, row, car["station"], offset, speed, drift)
    assert drive(env, expert)[0].all()


@both
def test_passes_on_the_outside_when_too_near_to_cross(expert: Scripted, oval: Path) -> None:
    env = start(6, oval, route=200)
    for row, parked in enumerate(env.world.traffic[:, 0]):
        place(env, row, parked["station"] - 8, math.copysign(4.5, parked["offset"]), speed=12.0)
    assert drive(env, expert)[0].all()


@both
def test_passes_a_moving_car_on_the_narrowest_road(expert: Scripted, tmp_path: Path) -> None:
    env = start(4, write_oval(tmp_path / "narrow.csv", 6.5), route=200)
    traffic = env.world.traffic
    traffic["offset"] = np.copysign(1.25, traffic["offset"])
    traffic["station"][:, 0] = env.world.cars["station"] + 500  # the parked one is out of the way
    for row, moving in enumerate(traffic[:, 1]):
        place(env, row, moving["station"] - 14, moving["offset"], moving["speed"])
    assert drive(env, expert)[0].all()


@both
def test_waits_while_two_cars_block_the_road(expert: Scripted) -> None:
    env = start(6, route=200)
    traffic = env.world.traffic
    traffic["station"][:, 1] = traffic["station"][:, 0]
    traffic["speed"] = traffic["cruise"] = 0.0
    traffic["offset"] = np.copysign(1.3, traffic["offset"])
    for _ in range(round(15 / TICK)):
        _, _, terminated, _, info = env.step(expert(env, np.arange(6)))
        assert not terminated.any()
    assert (info["speed"] < 0.5).all()


@both
def test_a_label_depends_on_the_state_alone_and_leaves_it_alone(expert: Scripted) -> None:
    env, rows = start(8, traffic="dense"), np.arange(8)
    for _ in range(60):
        env.step(expert(env, rows))
    before = env.get_state()
    labels = expert(env, rows)
    assert labels.dtype == np.float32
    assert labels.shape == (8, 2)
    assert all(before[key].tobytes() == value.tobytes() for key, value in env.get_state().items())
    assert np.array_equal(expert(env, np.array([5, 2])), labels[[5, 2]])
    assert np.array_equal(pickle.loads(pickle.dumps(expert))(env, rows), labels)
    assert expert(env, rows[:0]).shape == (0, 2)


@both
def test_ignores_cars_that_the_learner_cannot_see(expert: Scripted) -> None:
    env, empty, rows = start(8), start(8, traffic="empty"), np.arange(8)
    env.world.traffic["station"] = env.world.cars["station"][:, None] + RANGE + 0.1
    assert np.array_equal(expert(env, rows), expert(empty, rows))


@both
def test_labels_seldom_jump_between_steps(expert: Scripted) -> None:
    env, labels = start(8), []
    for _ in range(600):
        labels.append(expert(env, np.arange(8)))
        env.step(labels[-1])
    assert (np.abs(np.diff(labels, axis=0)) > 0.3).mean() < 0.01


@pytest.mark.parametrize(("kind", "fields"), [(PID, Style._fields), (MPC, Aims._fields)])
def test_labels_are_valid_actions_in_wild_states_at_extreme_settings(kind: Any, fields: tuple[str, ...]) -> None:
    env, rng = start(50, traffic="dense"), np.random.default_rng(0)
    for row, car in enumerate(env.world.cars):
        place(env, row, car["station"] + 35, *rng.uniform([-5, 0, -np.pi], [5, 25, np.pi]))
    for settings in [{}, *({name: value} for name in fields for value in (LEAST, MOST))]:
        assert (np.abs(kind(**settings)(env, np.arange(50))) <= 1).all(), settings


@pytest.mark.parametrize("kind", [PID, MPC])
def test_keeps_to_the_speed_that_it_is_given(kind: Any, oval: Path) -> None:
    env = start(2, oval, traffic="empty", route=300)
    drive(env, kind(speed=13))
    assert env.world.cars["speed"] == pytest.approx(13, abs=0.3)


@pytest.mark.parametrize("kind", [PID, MPC])
def test_a_wrong_setting_is_refused_by_name(kind: Any) -> None:
    with pytest.raises(TypeError, match=r"no setting 'sped'\. Its settings are speed, "):
        kind(sped=10)
    for value in (0, -1, math.nan, "fast"):
        with pytest.raises(ValueError, match="speed is"):
            kind(speed=value)


@both
def test_rows_outside_the_env_and_other_envs_are_refused(expert: Scripted) -> None:
    for rows in ([2], [-1], [True, False]):
        with pytest.raises(IndexError, match="from 0 to 1"):
            expert(start(2), np.array(rows))
    with pytest.raises(TypeError, match="drives only dagger_envs:Drive-v0"):
        expert(gym.make("CartPole-v1"), np.array([0]))


def test_the_optimisers_slopes_match_the_cars_model(oval: Path) -> None:
    env, seconds, nudge = start(1, oval), 0.15, 0.01
    road, car = env.world.road(0), env.world.cars[0]

    def step(vector: Array) -> tuple[Any, Array]:
        _, station, offset, drift, speed, car["steer"], steer, push = vector
        place(env, 0, station, offset, speed, drift)
        before = env.world.cars.copy()[0]
        move(car, steer, push / full_throttle(speed), seconds)
        locate(car, road)
        return before, np.array([vector[0], *(car[x] for x in ("station", "offset", "drift", "speed", "steer"))])

    vector = np.array([1.0, 50.3, 1.0, 0.1, 12.0, 0.1, 0.2, 1.0])
    measured = [(step(vector + d)[1] - step(vector - d)[1]) / (2 * nudge) for d in nudge * np.eye(ilqr.SIZE)]
    slopes = np.zeros((ilqr.STATE, ilqr.SIZE))
    ilqr.linearise(slopes, step(vector)[0], car, road, seconds)
    assert slopes == pytest.approx(np.transpose(measured), abs=0.02)
