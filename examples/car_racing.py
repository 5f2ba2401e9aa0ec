"""Learn CarRacing-v3 from pixels, taught by a driver that reads the track's true geometry.

The driver may read anything, but it looks no further ahead than the frame shows: a label that depends on
what the learner cannot see is only noise to it.

    pip install ".[examples]"
    python examples/car_racing.py
"""

from typing import Any

import numpy as np

import dagger

ENV = "CarRacing-v3"
TILE = 3.5  # distance between track points, in world units
TOP_SPEED, CORNER_SPEED, RECOVERY_SPEED = 80.0, 42.0, 20.0


def driver(env: Any) -> np.ndarray:
    """Steer by pure pursuit, and slow down as the road ahead bends away: [steer, gas, brake]."""
    car = env.car.hull
    speed = car.linearVelocity.length
    track = np.array(env.track)
    # Points are complex numbers in the car's frame: real is ahead, imaginary is to the left.
    road = (track[:, 2] + 1j * track[:, 3] - complex(*car.position)) / (1j * np.exp(1j * car.angle))

    # Where two stretches lie side by side, ours is the one that runs the way the car points.
    nearest = np.argmin(abs(road) - 5 * np.cos(track[:, 1] - car.angle))
    road = np.roll(road, -nearest)
    # Interpolating between track points keeps the labels from jumping at each tile.
    along = TILE * np.arange(len(road)) + (road[0] * np.conj(road[1] - road[0])).real / TILE

    target = np.interp(7 + 0.15 * speed, along, road)
    steer = np.clip(-0.8 * np.angle(target), -0.4, 0.4)  # the wheels turn no further than 0.4 rad

    bend = abs(np.angle(np.interp([10, 20, 30], along, road))).mean()
    wanted = np.interp(bend, [0.0, 0.45, 1.2], [TOP_SPEED, CORNER_SPEED, RECOVERY_SPEED])
    # The rear wheels spin the car if they get much power in a turn.
    gas = np.clip(0.06 * (wanted - speed), 0, 0.6) / (1 + (steer / 0.2) ** 2)
    brake = np.clip(0.025 * (speed - wanted), 0, 0.5)
    return np.array([steer, gas, brake], dtype=np.float32)


def main(episodes: int = 10, **settings: Any) -> dagger.Run:
    run = dagger.train(env=ENV, expert=driver, **settings)
    print(dagger.evaluate(run.policy, ENV, episodes=episodes))
    return run


if __name__ == "__main__":
    main()
