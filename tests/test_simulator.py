import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import dagger
from dagger_envs import car, generate, sensors
from dagger_envs.road import SPACING, Atlas, lay
from dagger_experts.pid import PID

ID = "dagger_envs:Drive-v0"
ROW = np.array([0])


def on_ring(radius, speed=5.0, **settings):
    """One car in the middle of a road 8 m wide that bends left for ever."""
    env = gym.make(ID, traffic="empty", **settings).unwrapped
    count = round(2 * np.pi * radius / SPACING)
    env.world.atlas = Atlas.of([lay(radius * np.exp(2j * np.pi * np.arange(count) / count), np.full(count, 4.0))])
    env.reset(seed=0)
    state = env.world.cars
    state["x"], state["y"], state["heading_x"], state["heading_y"] = radius, 0, 0, 1
    state["point"], state["station"], state["speed"] = 0, 0, speed
    return env


def finish(env, driver):
    while True:
        *_, terminated, truncated, info = env.step(driver())
        if terminated or truncated:
            return terminated, info


def test_passes_both_env_checkers():
    assert check_env(gym.make(ID).unwrapped) is None
    assert sb3_check_env(gym.make(ID).unwrapped) is None


def test_a_row_of_the_vector_env_drives_as_the_single_env_does():
    many, one = gym.make_vec(ID, 3), gym.make(ID)
    assert np.array_equal(many.reset(seed=5)[0][2], one.reset(seed=7)[0])
    for _ in range(200):
        actions = PID()(many, np.arange(3))
        (rows, rewards, *_), (obs, reward, *_) = many.step(actions), one.step(actions[2])
        assert np.array_equal(rows[2], obs)
        assert rewards[2] == reward


def test_positive_steering_turns_right_at_a_limited_rate():
    env = on_ring(2000)
    wheel = [env.step([1, 0])[0][sensors.STEER] for _ in range(6)]
    assert wheel == pytest.approx([0.2, 0.4, 0.6, 0.8, 1, 1])
    assert env.world.cars["offset"][0] > 0


def test_power_limits_acceleration_at_speed():
    def gain(speed):
        return (on_ring(2000, speed).step([0, 1])[4]["speed"] - speed) / car.TICK

    assert gain(3) == pytest.approx(car.TRACTION, abs=0.05)
    assert gain(20) == pytest.approx(car.POWER / 20 - car.DRAG * 400)


def test_too_fast_a_corner_leaves_the_road_whatever_the_steering():
    for steer in np.linspace(-1, 0, 11):
        assert finish(on_ring(20, 20), lambda steer=steer: [steer, 0.3])[1]["infraction"] == "off_road"


def test_rays_measure_the_distance_to_the_edges():
    obs = on_ring(2000, 0).step([0, 0])[0]
    near = np.abs(np.degrees(sensors.ANGLES)) > 15
    assert 1 / obs[: sensors.RAYS][near] == pytest.approx(4 / np.abs(np.sin(sensors.ANGLES[near])), rel=0.02)


def test_crawling_runs_out_of_time():
    env = gym.make(ID, traffic="empty")
    env.reset(seed=0)
    terminated, info = finish(env, lambda: PID(speed=8)(env, ROW)[0])
    assert (terminated, info["is_success"], info["infraction"]) == (False, False, "")


def test_ignoring_traffic_ends_in_a_collision():
    env, empty = gym.make(ID, traffic="dense"), gym.make(ID, traffic="empty")
    env.reset(seed=0), empty.reset(seed=0)

    def blind():
        empty.step(action := PID()(empty, ROW)[0])
        return action

    assert finish(env, blind)[1]["infraction"] == "collision"


def test_reward_is_progress_less_a_cost_near_an_edge():
    middle, edge = on_ring(2000, 10), on_ring(2000, 10)
    edge.world.cars["x"] += 2.8
    assert middle.step([0, 0])[1] == pytest.approx(0.5, abs=0.01)
    assert edge.step([0, 0])[1] == pytest.approx(0.0, abs=0.02)


def test_roads_are_about_8_m_wide_with_10_m_bends_and_the_sets_share_none():
    train, test = generate.generated("train"), generate.generated("test")
    assert 2 * train.points["half_width"].mean() == pytest.approx(8, abs=0.1)
    assert 1 / np.abs(train.points["curvature"]).max() == pytest.approx(10, abs=0.2)
    assert not {p.tobytes() for p in train.points[train.bounds[:-1]]} & {p.tobytes() for p in test.points}


@pytest.mark.parametrize(("traffic", "per_km"), [("empty", 0), ("regular", 8), ("dense", 16)])
def test_traffic_has_parked_and_moving_cars(traffic, per_km):
    env = gym.make(ID, traffic=traffic).unwrapped
    env.reset(seed=0)
    speeds = env.world.traffic["speed"][0]
    assert per_km <= len(speeds) / 0.8 <= 1.3 * per_km
    assert ((speeds == 0).any() and (speeds > 0).any()) == (per_km > 0)


def test_a_snapshot_gives_the_same_future_even_past_a_reset():
    env = gym.make(ID).unwrapped
    env.reset(seed=1)
    state = env.get_state()

    def future():
        return [env.step([0.1, 1])[0].tolist() for _ in range(20)], env.reset()[0].tolist()

    expected = future()
    env.set_state(state)
    assert future() == expected


def test_mirror_gives_what_a_mirrored_world_would():
    env, other = gym.make(ID, traffic="dense").unwrapped, gym.make(ID, traffic="dense").unwrapped
    env.reset(seed=3), other.reset(seed=3)
    road = env.world.road(0)
    flipped = lay((road["x"] - 1j * road["y"]).astype(complex), road["half_width"])
    other.world.atlas, other.world.cars["road"] = Atlas.of([flipped]), 0
    for field in ("y", "heading_y", "offset", "drift"):
        other.world.cars[field] *= -1
    other.world.traffic["offset"] *= -1
    action = np.array([0, 0.5], np.float32)
    for _ in range(300):
        obs = env.step(action)[0]
        seen = other.step(env.mirror(obs, action)[1])[0]
        action = PID()(env, ROW)[0]
        expected_obs, expected_action = env.mirror(obs, action)
        assert np.mean(np.abs(seen - expected_obs) < 1e-3) > 0.95  # a ray may graze a corner
        assert PID()(other, ROW)[0] == pytest.approx(expected_action, abs=0.01)


@pytest.mark.parametrize("settings", [{"traffic": "heavy"}, {"observation": "sonar"}, {"route": 5}, {"track": "no"}])
def test_a_bad_setting_is_named(settings):
    with pytest.raises(dagger.DaggerError, match=str(*settings.values())):
        dagger.evaluate("pid", ID, env_kwargs=settings)


def test_a_nan_action_is_refused():
    with pytest.raises(ValueError, match="finite"):
        on_ring(100).step([np.nan, 0])


def test_stepping_before_a_reset_is_refused():
    with pytest.raises(gym.error.ResetNeeded):
        gym.make_vec(ID, 2).step(np.zeros((2, 2)))
