"""Learn two highway-env tasks from rule-based drivers: one with Discrete actions, one with Box actions.

Both drivers read the simulator's true state, but heed only the cars that the learner's observation shows.
`panel` learns the racetrack from three flawed drivers.

    pip install ".[examples]"
    python examples/highway.py [highway | racetrack | panel]
"""

import sys
from typing import Any

import numpy as np

import dagger

LEFT, IDLE, RIGHT, FASTER, SLOWER = range(5)
LANE_WIDTH, MIN_SPEED = 4.0, 20.0  # on the highway, in m and m/s


def highway_driver(env: Any) -> int:
    """Take the lane with the most room ahead, and go fast while there is enough of it."""
    ego, lane = env.vehicle, env.vehicle.lane_index[2]
    cars = env.road.close_objects_to(ego, env.PERCEPTION_DISTANCE, count=4, see_behind=False)

    def room(index: int) -> float:
        """The metres that will be free in a lane in a few seconds; -inf if there is no way into it."""
        free = 40.0
        for car in cars:
            gap, closing = car.position[0] - ego.position[0], ego.speed - car.speed
            across = car.position[1] - LANE_WIDTH * index
            in_lane = min(abs(across), abs(across + 0.7 * car.velocity[1])) < 3  # or about to be
            if in_lane and index != lane and -7 < gap < 7 + 1.5 * max(closing, 0):
                return -np.inf
            if in_lane and gap > 0:
                # We cannot go below MIN_SPEED, so a car slower than that must be avoided early.
                free = min(free, gap - 2 * closing - 4 * max(MIN_SPEED - car.speed, 0))
        return free

    def appeal(index: int) -> float:
        """Staying put is worth a little, and a clear middle lane more: it has two ways out."""
        return room(index) + 3 * (index == lane) + 10 * (index == 1 and room(index) > 20)

    best = max((i for i in range(env.config["lanes_count"]) if abs(i - lane) <= 1), key=appeal)
    if best != lane:
        return RIGHT if best > lane else LEFT
    return FASTER if room(lane) > 20 else SLOWER


def racetrack_driver(env: Any, look_ahead: float = 5.0, sight: float = 14.0, aside: float = 0.0) -> np.ndarray:
    """Follow the nearest lane by pure pursuit, or the free lane while another car is in sight. All are in metres."""
    ego, network = env.vehicle, env.road.network
    start, end, lane = ego.lane_index
    close = sight + 1.5 * abs(ego.lane_offset[1])  # grows once we pull out, so that we do not dither
    for car in env.road.vehicles:
        offset = car.position - ego.position
        if car is not ego and np.linalg.norm(offset) < close and offset @ ego.direction > -6:
            lane = 1 - car.lane_index[2]

    path = network.get_lane((start, end, lane))
    if path.local_coordinates(ego.position)[0] + look_ahead > path.length:
        path = network.get_lane((end, next(iter(network.graph[end])), lane))
    x, y = path.position(path.local_coordinates(ego.position)[0] + look_ahead, aside) - ego.position
    bearing = np.arctan2(y, x) - ego.heading
    # Pure pursuit for a car whose position is its centre, not its rear axle.
    angle = np.arctan2(2 * ego.LENGTH * np.sin(bearing), np.hypot(x, y) + ego.LENGTH * np.cos(bearing))
    return np.clip([angle / env.action_type.steering_range[1]], -1, 1).astype(np.float32)


def cuts_corners(env: Any) -> np.ndarray:
    return racetrack_driver(env, look_ahead=11.0)


def sees_late(env: Any) -> np.ndarray:
    return racetrack_driver(env, sight=6.0)


def keeps_aside(env: Any) -> np.ndarray:
    return racetrack_driver(env, aside=0.4)


TASKS = {
    "highway": ("highway_env:highway-fast-v0", highway_driver),
    "racetrack": ("highway_env:racetrack-v0", racetrack_driver),
    "panel": ("highway_env:racetrack-v0", [cuts_corners, sees_late, keeps_aside]),
}


def main(task: str = "highway", episodes: int = 10, **settings: Any) -> dagger.Run:
    env, driver = TASKS[task]
    if task == "panel":  # this env is too slow for looking ahead
        settings = {"method": "oil", "selector": "value"} | settings
    run = dagger.train(env=env, expert=driver, **settings)
    print(dagger.evaluate(run.policy, env, episodes=episodes))
    return run


if __name__ == "__main__":
    main(*sys.argv[1:2])
