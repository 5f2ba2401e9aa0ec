"""Taking a folder for training: never someone else's, never twice at once, never with other settings."""

import errno
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dagger import earlier, files, spaces
from dagger.config import FREE, Config
from dagger.defaults import Facts, Plan
from dagger.errors import DaggerError
from dagger.experts.lineup import Lineup
from dagger.fingerprint import describe, fingerprint
from dagger.methods import METHODS
from dagger.naming import find, findable, name_of
from dagger.run import ABOUT, DATA, FORMAT, PERSON, POLICIES, Run, read_about
from dagger.worker import Job

LOCK = "run.lock"
_CODE = ("env", "expert", "learner", "gate", "success", "failure", "selector", "score")
_KWARGS = ("env_kwargs", "expert_kwargs", "gate_kwargs", "selector_kwargs")


def default_name(config: Config) -> Path:
    """Such as `runs/drive-dagger-0`."""
    env = re.sub(r"-v\d+$|\W", "", name_of(config.env).rpartition(":")[2].rpartition(".")[2]).lower()
    return Path("runs") / f"{env}-{config.method}-{config.seed}"


def _fresh(name: Path) -> Path:
    for number in count(1):
        try:
            (path := name.with_name(f"{name.name}.{number}")).mkdir(parents=True)
            return path
        except FileExistsError:
            continue
    raise AssertionError


@contextmanager
def claim(job: Job) -> Iterator[Path]:
    """The run's folder, locked. The system drops the lock when its process dies."""
    path = job.config.out.expanduser() if job.config.out else None
    try:
        new = not (path and path.exists())
        path = path or _fresh(default_name(job.config))
        path.mkdir(parents=True, exist_ok=True)
        if (path / ABOUT).exists():
            read_about(path)
        elif any(entry.name not in (LOCK, ABOUT + files.UNFINISHED) for entry in path.iterdir()):
            raise DaggerError(f"{path} is not empty and is not a run, so it is left alone. Choose another out.")
        lock = FileLock(path / LOCK)
        lock.acquire(timeout=0)
    except Timeout:
        raise DaggerError(f"Another process is training in {path}. Wait for it, or choose another out.") from None
    except OSError as error:
        raise DaggerError(f"Cannot use {path or 'runs'} as the run's folder: {error.strerror}.") from error
    try:
        yield path.absolute()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or hasattr(error, "__notes__"):
            raise
        raise DaggerError(
            f"The disk is full: cannot write to {path} ({error.strerror}). What was saved is intact. "
            "Make room, and run the same command to go on."
        ) from error
    finally:
        lock.release()
        if not (path / ABOUT).exists():  # it was refused before it began
            with suppress(OSError):
                (path / LOCK).unlink(missing_ok=True)
                if new:
                    path.rmdir()


def settle(path: Path, job: Job, facts: Facts, plan: Plan) -> Run:
    """Start the run in a claimed folder, or check that it is the same run as the one there."""
    about = _about(job, facts, plan)
    if (path / ABOUT).exists():
        run = Run(path)
        changes, fatal = _changes(run, about)
        about["edition"] = run.about["edition"] + bool(changes)
        if run.history or any(part.batches["steps"] for part in run.dataset.parts):
            _refuse(path, changes, fatal, job.config.accept_changes)
        elif changes or fatal:  # an attempt that failed before its first step binds nobody
            for leftover in path.glob(f"{DATA}/round-*"):
                leftover.unlink()
    files.write_json(path / ABOUT, about)
    (path / DATA).mkdir(exist_ok=True)
    (path / POLICIES).mkdir(exist_ok=True)
    return Run(path, plan.learner, plan.device)


def _about(job: Job, facts: Facts, plan: Plan) -> dict[str, Any]:
    values = dict(job.config) | plan._asdict() | {"expert": job.config.teacher if job.form else PERSON}
    named: dict[str, Any] = {name: name_of(values[name]) for name in _CODE if values[name] is not None}
    teachers = values["expert"] if isinstance(values["expert"], list | tuple) else [values["expert"]]
    code = {"env": job.source.maker, "expert": job.form.origin if job.form else PERSON}
    if isinstance(job.form, Lineup):
        code["expert"] = tuple(map(fingerprint, job.form.origin))
    if start := earlier.start(job.config):  # it changes if that run goes on
        code["policy"] = zlib.crc32(start.policy_path(start.best_round).read_bytes())
    code |= {name: values[name] for name in _KWARGS}
    code |= {name: find(values[name], name) for name in _CODE[2:] if ":" in named.get(name, "")}
    things = {name: [values[name]] for name in named} | {"expert": teachers}
    unnamed = [name for name in named if any(not findable(one) or "__main__:" in name_of(one) for one in things[name])]
    if isinstance(job.form, Lineup):
        named["expert"] = list(map(name_of, teachers))
    return {
        "dagger_format": FORMAT,
        "edition": 0,
        "settings": describe({name: value for name, value in (values | named).items() if name != "on_round"}),
        "sources": {name: fingerprint(thing) for name, thing in code.items()},
        "unnamed": unnamed + [name for name in _KWARGS if "'<" in repr(describe(values[name]))],
        "observation_space": spaces.to_json(facts.observation_space),
        "action_space": spaces.to_json(facts.action_space),
    }


def _changes(run: Run, about: dict[str, Any]) -> tuple[list[str], list[str]]:
    """What differs from the run on disk, and what of that would not fit its weights or data."""
    old, new = run.settings, about["settings"]
    for name in _CODE:  # the same code under another name, as from a script and then from the command line
        if ":" in str(old[name]) and run.about["sources"].get(name) == about["sources"].get(name) and name != "env":
            old = old | {name: new[name]}
    changes = {
        name: f"{name} was {old[name]!r:.200} and is now {value!r:.200}"
        for name, value in new.items()
        if FREE not in Config.model_fields[name].metadata and old.get(name, value) != value
    }
    changes |= {
        f"{name} source": f"the source of the {name} has changed"
        for name, digest in about["sources"].items()
        if name not in changes and run.about["sources"].get(name, digest) != digest
    }
    fatal = [changes[name] for name in earlier.SHAPE if name in changes]
    if bool(METHODS[old["method"]].shares) != bool(METHODS[new["method"]].shares):
        fatal.append(f"{changes['method']}, and only one of them keeps a mixture of policies")
    was, teachers = (one if isinstance(one := settings["expert"], list) else [one] for settings in (old, new))
    if len(was + teachers) > 2 and teachers[: len(was)] != was:
        fatal.append(f"{changes['expert']}, and labels name teachers by their places (policy= starts a run from it)")
    for kind in ("observation_space", "action_space"):
        before, now = getattr(run, kind), spaces.from_json(about[kind])
        if spaces.layout(before) != spaces.layout(now):
            fatal.append(f"the {kind} was {before} and is now {now}")
    return list(changes.values()), fatal


def _refuse(path: Path, changes: list[str], fatal: list[str], accepted: bool) -> None:
    if fatal:
        raise DaggerError(f"{path} cannot go on, since {'; '.join(fatal)}. Choose another out.")
    if changes and not accepted:
        raise DaggerError(
            f"{path} holds a run that differs: {'; '.join(changes)}. Choose another out for a new "
            "run, or pass accept_changes=True (--accept-changes) to go on with this one anyway."
        )
