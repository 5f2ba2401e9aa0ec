import gymnasium as gym
import numpy as np
import pytest

from dagger_envs import render, sensors
from dagger_envs.car import locate
from dagger_envs.road import SPACING, pose_at


def make(**settings):
    env = gym.make("dagger_envs:Drive-v0", render_mode="rgb_array", **settings).unwrapped
    env.reset(seed=0)
    return env


def on_track(tmp_path, centre, point=0, **settings):
    """An env on a road 10 m wide, with the car in the middle of it at `point`, and rays too short to see."""
    path = tmp_path / f"{len(centre)}.csv"
    path.write_text("\n".join(f"{z.real},{z.imag},5,5" for z in centre))
    env = make(track=path, **settings)
    car, road = env.world.cars.view(np.recarray)[0], env.world.road(0)
    car.point = point % len(road)
    car.x, car.y, car.heading_x, car.heading_y = pose_at(road, car.point * SPACING, 0.0)
    locate(car, road)
    car.distance = 0.0
    env.world.obs[0, : sensors.RAYS] = 1
    env.world.traffic["station"] = (car.station + 200) % (len(road) * SPACING)
    return env


def ring(radius):
    """Anticlockwise: it bends to the left."""
    return radius * np.exp(2j * np.pi * np.arange(radius) / radius)


def colour_at(picture, ahead, right):
    pixel = render.CAR_AT + render.ZOOM * complex(right, -ahead)
    return tuple(picture[round(pixel.imag), round(pixel.real)])


def test_the_picture_is_rgb_with_sides_that_video_codecs_accept():
    picture = make().render()
    assert (picture.shape, picture.dtype) == ((480, 640, 3), np.uint8)
    assert colour_at(picture, -0.3, 0) == render.DRIVEN


def test_rendering_changes_nothing_and_depends_on_the_state_alone():
    env, other = make(traffic="dense"), make(traffic="dense")
    for _ in range(40):
        env.step(np.array([0, 0.5]))
        before = env.get_state()
        picture = env.render()
    for key, value in env.get_state().items():
        np.testing.assert_array_equal(value, before[key])
    other.set_state(before)
    np.testing.assert_array_equal(other.render(), picture)


def test_each_car_of_a_vector_env_gets_its_own_picture():
    envs = gym.make_vec("dagger_envs:Drive-v0", num_envs=2, render_mode="rgb_array")
    envs.reset(seed=0)
    first, second = envs.render()
    np.testing.assert_array_equal(first, make().render())
    assert (first != second).any()


def test_a_left_bend_goes_up_and_to_the_left_and_has_kerbs(tmp_path):
    picture = on_track(tmp_path, ring(40), point=17, traffic="empty").render()
    assert colour_at(picture, 28, -15) == render.ASPHALT
    assert colour_at(picture, 28, 15) != render.ASPHALT
    assert (picture == render.KERB).all(axis=2).any()


def test_the_asphalt_ends_where_the_road_does(tmp_path):
    picture = on_track(tmp_path, ring(2000), traffic="empty").render()
    for side in (-1, 1):
        assert colour_at(picture, 3, 4.5 * side) == render.ASPHALT
        assert colour_at(picture, 3, 5.4 * side) == render.VERGE
    assert not (picture == render.KERB).all(axis=2).any()


def test_parked_and_moving_cars_are_told_apart_on_their_own_sides(tmp_path):
    env = on_track(tmp_path, ring(2000))
    others = env.world.traffic[0, :2]
    others["station"], others["offset"], others["cruise"] = (10, 20), (2, -2), (0, 5)
    picture = env.render()
    assert colour_at(picture, 9.7, 2) == render.PARKED
    assert colour_at(picture, 19.7, -2.1) == render.MOVING


def test_a_ray_ends_in_a_dot_at_its_range(tmp_path):
    env = on_track(tmp_path, ring(2000), traffic="empty")
    env.world.obs[0, 20] = sensors.NEAR / 15
    end = 15 * np.exp(1j * sensors.ANGLES[20])
    assert colour_at(env.render(), end.real, end.imag) == render.HIT


@pytest.mark.parametrize("to_go", [10, 30])
def test_the_finish_line_is_where_the_route_ends(tmp_path, to_go):
    env = on_track(tmp_path, ring(2000), traffic="empty")
    env.world.cars["distance"] = env.world.cars["route"] - to_go
    picture = env.render()
    assert {render.DARK, render.PAINT} <= {colour_at(picture, to_go + 1, x) for x in np.arange(1, 4, 0.2)}


@pytest.mark.parametrize("half_laps", [0, 1])
def test_at_a_crossing_the_cars_own_road_is_on_top(tmp_path, half_laps):
    angle = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    eight = 200 * np.sin(angle) + 100j * np.sin(2 * angle)
    points = len(on_track(tmp_path, eight).world.road(0))
    picture = on_track(tmp_path, eight, half_laps * points // 2 - 10, traffic="empty").render()
    assert {colour_at(picture, ahead, 3) for ahead in np.arange(10, 30, 0.2)} == {render.ASPHALT}
    assert colour_at(picture, 20, 5.5) == render.VERGE
    assert colour_at(picture, 22.5, 12) == render.ASPHALT


def test_a_long_road_takes_no_more_drawing_than_a_short_one(tmp_path):
    short, long = (on_track(tmp_path, ring(radius)).world.road(0) for radius in (200, 10_000))
    counts = [len(scenery.near(scenery.middle[0], 80)) for scenery in map(render.Scenery, (short, long))]
    assert 9 <= counts[1] <= counts[0] + 1
