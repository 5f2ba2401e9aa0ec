"""How an episode went, from the env's own signal or the user's. It is never guessed."""

from collections.abc import Callable
from typing import Any

from dagger import spaces
from dagger.envs.base import Envs, Result
from dagger.errors import blame, log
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
    """The user's signals come first, then `is_success`, and then a preset."""

    def __init__(self, envs: Envs, success: Any = None, failure: Any = None) -> None:
        self.envs = envs
        self.watches = failure is not None  # the user's failure counts at any step, not only the last
        self._keys = {key for key in (success, failure) if isinstance(key, str) and ":" not in key}
        kinds = " ".join(map(name_of, type(envs.env(0).unwrapped).__mro__)).lower()
        preset = next((pair for key, pair in PRESETS.items() if key in kinds), (None, None))
        if "envpool" in kinds and "lunarlander" not in kinds:  # its envs share those names, but not their infos
            preset = None, None
        self._expects_success = success is not None
        self._successes = [_signal(given) for given in ([success] if success else ["is_success", preset[0]]) if given]
        self._failure = _signal(failure or preset[1]) if failure or (preset[1] and not success) else None

    def failed(self, result: Result, row: int) -> Any:
        self._keys -= self.envs.info(row).keys() if self._keys else set()
        return self._failure(self.envs, result, row) if self._failure else None

    def outcome(self, result: Result, row: int, failed_before: bool) -> str:
        said = (signal(self.envs, result, row) for signal in self._successes)
        succeeded = next((answer for answer in said if answer is not None), None)
        if self.failed(result, row) or failed_before:
            return FAILURE
        if succeeded is None and not self._expects_success:
            return SUCCESS if self._failure else UNKNOWN
        return SUCCESS if succeeded else FAILURE if result.terminated[row] else TIMEOUT

    def unseen(self) -> bool:
        """Says, once, that a key which the user named was in no info so far. It may be a typo."""
        keys, self._keys = self._keys, set()
        for key in keys:
            log.warning("No episode had %r in its info. Its keys are: %s.", key, ", ".join(self.envs.info(0)) or "none")
        return bool(keys)
