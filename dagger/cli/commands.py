"""Each command: from a file or run, and the flags given, to a result."""

import re
import subprocess
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import dagger
from dagger.cli import flags
from dagger.config import FREE, Config, Controls, Driving, Task
from dagger.errors import DaggerError


class Result(NamedTuple):
    text: str
    value: Any  # for --json
    status: int = 0


def train(file: Path | None, given: dict[str, Any]) -> Result:
    """Teach a policy. With no arguments: the built-in env and expert."""
    settings = flags.over(flags.read(file), given)
    out = _folder(Config.of(**settings))
    return _saved(out, dagger.train(**settings | {"out": out}))


def drive(file: Path | None, given: dict[str, Any]) -> Result:
    """Teach in a window, with a gamepad, a wheel or the keyboard."""
    from dagger_experts import human

    settings = flags.over(flags.read(file), given)
    wish = Driving.of(**settings)
    out = _folder(wish.training, "-" + re.sub(r"\W+", "-", wish.driver))
    return _saved(out, human.drive(**settings | {"out": out}))


def _folder(config: Config, suffix: str = "") -> Path:
    """The same command finds its run again, and one that would learn something else gets another folder."""
    from dagger.folder import default_name

    own = {
        name: value
        for name, value in config.model_dump(exclude_defaults=True).items()
        if FREE not in Config.model_fields[name].metadata and name not in ("method", "seed")
    }
    return config.out or Path(f"{default_name(config)}{suffix}{f'-{zlib.crc32(repr(own).encode()):08x}' * bool(own)}")


def _saved(out: Path, run: "dagger.Run") -> Result:
    value = {"out": str(out), "best_round": run.best_round if run.history else None, "history": run.history}
    onward = f"To score it: dagger eval {subprocess.list2cmdline([out])}" if run.history else "It has no policy yet."
    return Result(f"Saved in {out}. {onward}", value)


def controls(file: Path | None, given: dict[str, Any]) -> Result:
    """See a pad's or a wheel's values, and calibrate it."""
    from dagger_experts.human.controls import show

    lines, faulty = show(Controls.of(**given).profile or file)
    return Result("\n".join(lines), lines, 2 if faulty else 0)


def evaluate(path: Path | None, given: dict[str, Any]) -> Result:
    """Score a run's policy, unaided, or an expert."""
    settings = flags.over({}, given)
    guards, share = settings.pop("guard", False), settings.pop("expert_share", None)
    if path is None if guards else (path is None) == ("expert" not in given):
        raise DaggerError("Name either a run's folder, as in: dagger eval runs/drive-dagger-0, or an --expert.")
    if share is not None and not guards:
        raise DaggerError("--expert-share belongs to --guard.")
    driver: Any = dagger.load(path) if path else settings.pop("expert")
    if guards:  # on the run's own env unless another is named, so that test roads set no threshold
        names = Task.model_fields.keys() - ({"seed"} if "env" in given else {"seed", "env_kwargs"})
        driver = dagger.guard(driver, expert_share=share, **{name: settings[name] for name in names & settings.keys()})
        settings.pop("expert", None)
    result = dagger.evaluate(driver, **settings)
    video = f"\nThe first episode is in {given['video']}." if "video" in given else ""
    cost = {"guard_queries": driver.queries} if guards else {}
    told = f"\nSetting the guard's thresholds took {driver.queries:,} queries." if guards else ""
    return Result(f"{result}{told}{video}", result.as_dict() | cost)


def check(file: Path | None, given: dict[str, Any]) -> Result:
    """Try an env and an expert for a few seconds, and say what to fix."""
    settings = flags.over(flags.read(file), given)
    settings["expert"] = Config.of(**settings).teacher
    report = dagger.check(**{name: value for name, value in settings.items() if name in Task.model_fields})
    return Result(str(report), report.as_dict(), 2 if report.faults else 0)
