"""How an episode went, from the env's own signal or the user's. It is never guessed."""

from collections.abc import Callable
from typing import Any

from dagger import spaces
from dagger.envs.base import Envs, Result
from dagger.errors import blame
from dagger.naming import Call, descends, find, name_of

SUCCESS, FAILURE, TIMEOUT, UNKNOWN, CUT_OFF = "success", "failure", "timeout", "unknown", "cut off"
MISSED = (FAILURE, TIMEOUT)  # the outcomes that there is something to learn from
SAVED = "saved"  # a rewound failure that the expert drove through

Signal = Callable[[Envs, Result, int], Any]
"""True or false for a row after a step, or `None` where the env said nothing."""


def _left_the_road(info: dict[str, Any], env: Any) -> Any:
    return info["crashed"] or not env.vehicle.on_road


def _landed(reward: float, terminated: bool) -> bool:
    return terminated and reward > 0


def _own_word(info: dict[str, Any]) -> Any:
    return next((info[key] for key in ("is_success", "lap_finished", "arrive_dest") if key in info), None)


# How the module of the env's class, or of a base class, begins; and its signals of success and of failure.
PRESETS: dict[str, tuple[Any, Any]] = {
    "gymnasium.envs.box2d.car_racing:": (lambda: False, None),  # it leaves lap_finished out when time is up
    "gymnasium.envs.box2d.lunar_lander:": (_landed, None),
    "envpool.box2d.box2d_envpool:_LunarLander": (_landed, None),
    "highway_env.": (None, _left_the_road),
}


def _signal(given: Any) -> Signal:
    if isinstance(given, str) and ":" not in given:
        return lambda envs, result, row: envs.info(row).get(given)
    if given is _own_word:
        return lambda envs, result, row: _own_word(envs.info(row))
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
    """The user's signals come first, then the env's own word in its info, and then a preset."""

    def __init__(self, envs: Envs, success: Any = None, failure: Any = None) -> None:
        self.envs = envs
        self.watches = failure is not None  # the user's failure counts at any step, not only the last
        self.unseen = {key for key in (success, failure) if isinstance(key, str) and ":" not in key}
        preset = next((PRESETS[key] for key in PRESETS if descends(envs.env(0).unwrapped, key)), (None, None))
        self._named, self._successes_said = (success, failure), False
        self._successes = [_signal(given) for given in ([success] if success else [_own_word, preset[0]]) if given]
        self._failure = _signal(failure or preset[1]) if failure or (preset[1] and not success) else None

    @property
    def has_signal(self) -> bool:
        """Whether one is known before any episode has ended."""
        return bool(self._failure or self._named[0] or len(self._successes) > 1)

    @property
    def in_doubt(self) -> bool:
        """Whether successes, or their absence, were read from a key that no info has had."""
        success, failure = (isinstance(key, str) and key in self.unseen for key in self._named)
        return success or (failure and not self._successes_said)

    def failed(self, result: Result, row: int) -> Any:
        if self.unseen:
            self.unseen -= self.envs.info(row).keys()
        return self._failure(self.envs, result, row) if self._failure else None

    def outcome(self, result: Result, row: int, failed_before: bool, stalled: bool) -> str:
        said = (signal(self.envs, result, row) for signal in self._successes)
        succeeded = next((answer for answer in said if answer is not None), None)
        self._successes_said |= succeeded is not None
        if self.failed(result, row) or failed_before:
            return FAILURE
        if succeeded is None and self._named[0] is None:
            return UNKNOWN if not self._failure else TIMEOUT if stalled else SUCCESS
        return SUCCESS if succeeded else FAILURE if result.terminated[row] else TIMEOUT
