"""The command line."""

import argparse
import json
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path

from dagger.cli import commands, flags
from dagger.config import Config, Controls, Driving, Scoring, Task
from dagger.errors import DaggerError, WorkerLost


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("dagger", description="Interactive imitation learning for driving.")
    choices = top.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for name, command, model, source, meaning in (
        ("train", commands.train, Config, "RUN.toml", "settings, which flags overrule"),
        ("eval", commands.evaluate, Scoring, "RUN", "the run whose best policy drives, on its env by default"),
        ("check", commands.check, Task, "RUN.toml", "settings, which flags overrule"),
        ("drive", commands.drive, Driving, "RUN.toml", "settings, which flags overrule"),
        ("controls", commands.controls, Controls, "PROFILE.toml", "the same as --profile"),
    ):
        sub = choices.add_parser(name, help=command.__doc__, description=command.__doc__, allow_abbrev=False)
        sub.add_argument("source", nargs="?", type=Path, metavar=source, help=meaning)
        flags.add(sub, model)
        sub.add_argument("--json", action="store_true", help="print the result as one JSON value")
        sub.add_argument("--traceback", action="store_true", help="on an error, show every call that led to it")
        sub.set_defaults(command=command, model=model)
    return top


def main(arguments: Sequence[str] | None = None) -> int:
    parsed, strays = parser().parse_known_args(arguments)
    given = vars(parsed)
    command, model, source, as_json, verbose = map(given.pop, ("command", "model", "source", "json", "traceback"))
    sys.path.insert(0, str(Path.cwd()))  # so that modules here can be named
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    logging.basicConfig(format="%(message)s")
    warnings.formatwarning = lambda message, *_: f"Warning: {message}\n"
    try:
        flags.refuse(strays, model)
        with _only_result_on_stdout() if as_json else nullcontext():
            result = command(source, given)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if verbose or not (isinstance(error, DaggerError | WorkerLost) or hasattr(error, "__notes__")):
            raise
        print(f"dagger: {_message(error)}", file=sys.stderr)
        return 2
    print(json.dumps(result.value) if as_json else result.text)
    return int(result.status)


def _message(error: Exception) -> str:
    """Ours as it is; one from the user's code with its type and place."""
    notes = " ".join(getattr(error, "__notes__", []))
    if isinstance(error, DaggerError | WorkerLost):
        return f"{error} {notes}".strip()
    lines = "".join(traceback.format_exception(error.__cause__ if "in worker" in str(error.__cause__) else error))
    place = [line.strip() for line in lines.splitlines() if line.startswith('  File "')][-1]
    return f"{type(error).__name__}: {error}\n  {place}\n{notes} --traceback shows more."


@contextmanager
def _only_result_on_stdout() -> Iterator[None]:
    """What envs print, from Python, C or a worker, goes to standard error."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
