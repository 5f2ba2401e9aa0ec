"""A batch of cars, each on its own road with its own traffic. Both envs are views of one `World`."""

import math
import os
from typing import Any, Literal

import numpy as np
from gymnasium.error import ResetNeeded

from dagger_envs import rules, sensors
from dagger_envs.car import CAR
from dagger_envs.circuit import circuit
from dagger_envs.generate import SETS, generated
from dagger_envs.jit import Array
from dagger_envs.road import SPACING, Atlas
from dagger_envs.traffic import CARS_PER_KM, OTHER

ROUTES = (100.0, 100_000.0)  # m, the shortest and the longest
_INFRACTIONS = np.array(["", "", "collision", "off_road", ""], object)  # by ending


class World:
    """The privileged state, which experts read as `env.world`."""

    def __init__(
        self,
        size: int,
        track: str | os.PathLike[str] = "train",
        traffic: str = "regular",
        observation: str = "rays",
        route: float | Literal["lap"] = 800.0,
        track_scale: float | None = None,
        **unknown: Any,
    ) -> None:
        if unknown:
            raise TypeError(f"It takes track, traffic, observation, route and track_scale, not {', '.join(unknown)}.")
        if traffic not in CARS_PER_KM:
            raise ValueError(f"traffic is {traffic!r}, but must be one of {', '.join(CARS_PER_KM)}.")
        if observation != "rays":
            raise ValueError(f"observation is {observation!r}, but must be 'rays'.")
        if route != "lap" and (isinstance(route, str) or not ROUTES[0] <= route <= ROUTES[1]):
            raise ValueError(f"route is {route!r}, but must be 'lap' or {ROUTES[0]:g} to {ROUTES[1]:g} metres.")
        self.atlas = _atlas(track, track_scale)
        self._route = 0.0 if route == "lap" else float(route)
        filled = min(self._route or math.inf, np.diff(self.atlas.bounds).max() * SPACING)
        self.cars = np.zeros(size, CAR)
        self.traffic = np.zeros((size, math.ceil(CARS_PER_KM[traffic] * filled / 1000)), OTHER)
        self._all_started = False
        self.obs = np.zeros((size, sensors.SIZE), np.float32)

    def road(self, row: int) -> Array:
        index = self.cars["road"][row]
        return self.atlas.points[self.atlas.bounds[index] : self.atlas.bounds[index + 1]]

    def tick(self, orders: Array, actions: Any = None) -> Array:
        """Give each car its order (`rules.IDLE`, `STEP` or `START`), and return the rewards."""
        shape = (len(self.cars), 2)
        actions = np.zeros(shape, np.float32) if actions is None else np.array(actions, np.float32, order="C")
        if actions.shape != shape or not np.isfinite(actions).all():
            raise ValueError(f"An action is two finite numbers, [steer, pedal], for each car. Got {actions!r}.")
        if not self._all_started:
            if not self.cars["route"][orders == rules.STEP].all():
                raise ResetNeeded("Call reset() before step().")
            self._all_started = bool(self.cars["route"].all())
        rewards = np.zeros(len(self.cars))
        points, bounds, _ = self.atlas
        rules.tick(orders, actions, self._route, self.cars, self.traffic, points, bounds, self.obs, rewards)
        return rewards

    def endings(self) -> tuple[Array, Array]:
        """Which cars' episodes have terminated, and which have run out of time."""
        ending = self.cars["ending"]
        truncated = ending == rules.TIMEOUT
        return (ending != rules.DRIVING) ^ truncated, truncated

    def info(self) -> dict[str, Array]:
        cars = self.cars
        position = np.empty((len(cars), 2))
        position[:, 0], position[:, 1] = cars["x"] + self.atlas.origin[0], cars["y"] + self.atlas.origin[1]
        return {
            "is_success": cars["ending"] == rules.FINISHED,
            "infraction": _INFRACTIONS[cars["ending"]],
            "position": position,
            "distance": cars["distance"].copy(),
            "speed": cars["speed"].copy(),
        }

    def get_state(self) -> dict[str, Array]:
        return {"cars": self.cars.copy(), "traffic": self.traffic.copy(), "obs": self.obs.copy()}

    def set_state(self, state: dict[str, Array]) -> None:
        cars = state["cars"]
        roads = np.diff(self.atlas.bounds)
        # Kernels do not check their indices, so a state from another track must never reach them.
        if (
            state["traffic"].shape != self.traffic.shape
            or (cars["road"] >= len(roads)).any()
            or (cars["point"] >= roads[cars["road"]]).any()
        ):
            raise ValueError("This state comes from an env with another track, traffic, route or number of cars.")
        self._all_started = False
        self.cars[:], self.traffic[:], self.obs[:] = cars, state["traffic"], state["obs"]


def _atlas(track: str | os.PathLike[str], scale: float | None) -> Atlas:
    if track in SETS:
        if scale is not None:
            raise ValueError("track_scale applies to a track from a file, not to generated roads.")
        return generated(track)
    return circuit(track, scale)
