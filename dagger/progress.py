"""What a person sees of a run, on standard error: a line a round, and in a terminal a live bar."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any, Self

from dagger import history
from dagger.defaults import Plan
from dagger.run import TEACHERS, Run

_COLUMNS = {  # title: key, width, format
    "round": ("round", 5, "d"),
    "labels": ("labels", 9, ",d"),
    "steps": ("steps", 11, ",d"),
    "failures": ("failures", 9, ",d"),
    "loss": ("loss", 8, ".4f"),
    "success": ("success_rate", 8, ".0%"),
    "return": ("mean_return", 9, ".1f"),
    "seconds": ("seconds", 8, ".1f"),
}
_HEADER = "".join(f"{title:>{width}}" for title, (_, width, _) in _COLUMNS.items())
LOPSIDED = 0.8  # the share of labels at one value that is worth a remark


class Progress:
    def __init__(self, shown: bool, live: bool = True) -> None:
        self._shown, self._bar = shown, None
        if shown and live and sys.stderr.isatty():
            from rich import console, progress

            columns = (
                progress.TextColumn("{task.description}"),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
            )
            self._bar = progress.Progress(
                *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._task = self._bar.add_task("starting (the first time, compiling too)", total=None)

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar:
            self._bar.stop()

    def say(self, line: str) -> None:
        if self._shown:
            print(line, file=sys.stderr, flush=True)

    def stage(self, name: str, labels: int | None = None) -> None:
        if self._bar:
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task(name, total=labels)

    def pulse(self, labels: int) -> None:
        if self._bar and labels:
            self._bar.advance(self._task, labels)

    def start(self, run: Run, plan: Plan) -> None:
        settings, done = run.settings, len(run.history)
        method = settings["gate"] or settings["method"]
        teachers = ", ".join(run.teachers) if isinstance(settings["expert"], list) else settings["expert"]
        self.say(f"{method} on {settings['env']}, taught by {teachers}, in {_short(run)}")
        if done >= plan.rounds:
            self.say(f"It is already finished. More than {done} rounds would continue it.")
            return
        resumed = f", resumed at round {done}" if run.dataset.parts else ""
        self.say(f"{plan.rounds} round{'s' * (plan.rounds > 1)} of {plan.labels_per_round:,} labels{resumed}")
        self.say(_HEADER)

    def sit(self, run: Run, driver: str) -> None:
        self.say(f"{run.settings['method']} on {run.settings['env']}, driven by {driver}, in {_short(run)}")
        self.say(_HEADER)

    def stand(self, run: Run, steps: int, labels: int, learned: bool, seconds: float, remarks: list[str]) -> None:
        """The end of a sitting, which changed the number of labels by `labels`."""
        gained = f"{abs(labels):,} label{'s' * (abs(labels) != 1)} {'more' if labels > 0 else 'fewer'}"
        gained = gained if labels else "zero labels" + ", so nothing was learned" * (not learned)
        self.say(f"This sitting: {steps:,} steps, {gained}. The driver's time in all: {seconds / 60:.1f} minutes.")
        for line in filter(None, (*remarks, summary(run) if run.history and self._shown else "")):
            self.say(line)

    def round(self, entry: dict[str, Any]) -> None:
        cells = (
            ("-" if entry[key] is None else format(entry[key], form), width) for key, width, form in _COLUMNS.values()
        )
        self.say("".join(cell.rjust(width) for cell, width in cells))

    def finish(self, run: Run) -> None:
        if self._shown:
            self.say(summary(run))


def _short(run: Run) -> str:
    return str(run.path).removeprefix(f"{os.getcwd()}{os.sep}")  # noqa: PTH109


def _on_teachers(run: Run) -> list[str]:
    counts = Counter(run.dataset["teacher"][run.dataset["labelled"]].tolist())
    shares = ", ".join(f"{name} {counts[i] / max(counts.total(), 1):.0%}" for i, name in enumerate(run.teachers))
    lines = [f"The labels came from {shares}. See {Path(_short(run), TEACHERS)}."]
    if spent := run.history[-1][history.LOOK_AHEAD]:
        lines.append(f"Choosing among them took {spent:,} further queries.")
    return lines


def summary(run: Run) -> str:
    """A low loss alone can hide a policy that only goes straight, so it stands beside the driving score."""
    best = run.history[run.best_round]
    if best["mean_return"] is None:
        lines = [f"Kept the last round, {best['round']}, with no validation."]
    else:
        success = "no success signal" if best["success_rate"] is None else f"{best['success_rate']:.0%} success"
        lines = [f"Kept round {best['round']}: {success} and a mean return of {best['mean_return']:.1f} in validation."]
    if run.history[-1]["loss"] is None:
        lines.append("The last round found nothing to correct.")
    if best["loss"] is not None:
        lines.append(f"Its loss is {best['loss']:.4f}, against {best['constant_loss']:.4f} for a constant action.")
    if run.risk_threshold:
        lines.append(f"Its risk threshold, the doubt at which take-overs began of late, is {run.risk_threshold:.3g}.")
    last = run.history[-1]
    if (asked := last["queries"] - last.get(history.LOOK_AHEAD, 0)) < last["steps"]:
        lines.append(
            f"Of {last['steps']:,} steps, the expert was asked on {asked:,} and drove {last['expert_steps']:,}."
        )
    if history.LOOK_AHEAD in last:
        lines += _on_teachers(run)
    if all(last.get(name) is not None for name in ("precision", "recall", "unsafe_share")):
        lines.append(
            f"On the last round's fresh states, the safety classifier had {last['precision']:.0%} precision and "
            f"{last['recall']:.0%} recall, where {last['unsafe_share']:.0%} were unsafe."
        )
    labels = run.dataset["label"][run.dataset["labelled"]]
    for i, common in enumerate(history.commonest(labels) if len(labels) else []):
        if common["share"] >= LOPSIDED:
            part = f"action[{i}]" if labels.ndim > 1 else "the action"
            lines.append(
                f"{common['share']:.0%} of labels have {part} at {common['label']:.3g}: trust the score, not the loss."
            )
    if errors := last["errors"]:
        lines.append(f"It went on after {errors} errors of the env or expert.")
    return "\n".join(lines)
