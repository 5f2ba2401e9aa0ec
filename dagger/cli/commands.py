"""Each command: from a file or run, and the flags given, to a result."""

import subprocess
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import dagger
from dagger.cli import flags
from dagger.config import FREE, Config, Task
from dagger.errors import DaggerError


class Result(NamedTuple):
    text: str
    value: Any  # for --json
    status: int = 0


def train(file: Path | None, given: dict[str, Any]) -> Result:
    """Teach a policy. With no arguments: the built-in env and expert."""
    from dagger.folder import default_name

    settings = flags.over(flags.read(file), given)
    config = Config.of(**settings)
    # The same command finds its run again, and one that would learn something else gets another folder.
    own = {
        name: value
        for name, value in config.model_dump(exclude_defaults=True).items()
        if FREE not in Config.model_fields[name].metadata and name not in ("method", "seed")
    }
    out = config.out or Path(f"{default_name(config)}{f'-{zlib.crc32(repr(own).encode()):08x}' * bool(own)}")
    run = dagger.train(**settings | {"out": out})
    value = {"out": str(out), "best_round": run.best_round, "history": run.history}
    return Result(f"Saved in {out}. To score it: dagger eval {subprocess.list2cmdline([out])}", value)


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
    Config.of(**settings)
    report = dagger.check(**{name: value for name, value in settings.items() if name in Task.model_fields})
    return Result(str(report), report.as_dict(), 2 if report.faults else 0)
