"""How an episode went, from the env's own signal or the user's. It is never guessed."""

from collections.abc import Callable
from typing import Any

from dagger import spaces
from dagger.envs.base import Envs, Result
from dagger.errors import blame
from dagger.naming import Call, find, name_of

SUCCESS, FAILURE, TIMEOUT, UNKNOWN, CUT_OFF = "success", "failure", "timeout", "unknown", "cut off"

Signal = Callable[[Envs, Result, int], Any]
"""True or false for a row after a step, or `None` where the env said nothing."""


def _left_the_road(info: dict[str, Any], env: Any) -> Any:
    return info["crashed"] or not env.vehicle.on_road


def _landed(reward: float, terminated: bool) -> bool:
    return terminated and reward > 0


# A part of the env's class name, and its signals of success and of failure.
PRESETS: dict[str, tuple[Any, Any]] = {
    "carracing": (lambda info: info.get("lap_finished", False), None),
    "lunarlander": (_landed, None),
    "highway_env": (None, _left_the_road),
    "metadrive": ("arrive_dest", None),
}


def _signal(given: Any) -> Signal:
    if isinstance(given, str) and ":" not in given:
        return lambda envs, result, row: envs.info(row).get(given)
    call = Call(find(given, "function"), "info", ["env", "obs", "reward", "terminated", "truncated"])

    def signal(envs: Envs, result: Result, row: int) -> Any:
        step = {name: getattr(result, name)[row].item() for name in ("reward", "terminated", "truncated")}
        state = {"info": envs.info(row), "env": envs.env(row).unwrapped, "obs": spaces.take(envs.obs, row)}
        try:
            return bool(call(step | state))
        except Exception as error:
            blame(error, name_of(given))
            raise

    return signal


class Judge:
    def __init__(self, envs: Envs, success: Any = None, failure: Any = None) -> None:
        self.envs = envs
        self.watches = failure is not None  # the user's failure counts at any step, not only the last
        self._usual = _signal("is_success") if success is None and failure is None else None
        if self._usual:
            kinds = " ".join(map(name_of, type(envs.env(0).unwrapped).__mro__)).lower()
            success, failure = next((pair for key, pair in PRESETS.items() if key in kinds), (None, None))
            if "envpool" in kinds:  # its envs share those names, but not their infos
                success, failure = PRESETS["lunarlander"] if "lunarlander" in kinds else (None, None)
        self._success = success and _signal(success)
        self._failure = failure and _signal(failure)

    def failed(self, result: Result, row: int) -> Any:
        return self._failure(self.envs, result, row) if self._failure else None

    def outcome(self, result: Result, row: int, failed_before: bool) -> str:
        succeeded = self._usual(self.envs, result, row) if self._usual else None
        failed = None
        if succeeded is None:
            succeeded = self._success(self.envs, result, row) if self._success else None
            failed = failed_before or self.failed(result, row)
        if failed:
            return FAILURE
        if succeeded or (failed is not None and not self._success and succeeded is None):
            return SUCCESS
        if succeeded is None and failed is None:
            return UNKNOWN
        return FAILURE if result.terminated[row] else TIMEOUT
