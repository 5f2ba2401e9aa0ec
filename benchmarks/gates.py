"""Every method's unaided score against its queries, and guarded driving. Writes docs/gates-TASK.png.

python benchmarks/gates.py [drive] [lunar] [--seeds N] [--jobs N] [--only NAME ...]
"""

import argparse
import json
import logging
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from loky import ProcessPoolExecutor
from matplotlib.figure import Figure

import dagger
from dagger.methods import METHODS


class Task(NamedTuple):
    title: str
    train: dict[str, Any]  # the same for every method
    test: dict[str, Any]
    score: str
    goal: float
    most: int  # queries
    unit: str  # of driving
    driven: Callable[[dagger.Run], float]


TASKS = {
    "drive": Task(
        "Drive-v0 in regular traffic",
        {"labels_per_round": 1000, "steps": 500, "num_envs": 8},
        {"env_kwargs": {"track": "test"}, "episodes": 200, "seed": 1},
        "success_rate",
        0.9,
        40_000,
        "km",
        lambda run: run.dataset["obs"][:, 32].sum() * 25 / 20 / 1000,  # speed over 25 m/s, at 20 Hz
    ),
    # Its heuristic is learned from a few hundred labels, so only small rounds tell methods apart. With more envs than
    # two, such rounds would hold back the methods that ask at every step.
    "lunar": Task(
        "LunarLander-v3",
        {
            "env": "LunarLander-v3",
            "expert": "gymnasium.envs.box2d.lunar_lander:heuristic",
            "labels_per_round": 25,
            "steps": 100,
            "num_envs": 2,
        },
        {"episodes": 200, "seed": 1},
        "mean_return",
        200,
        1200,
        "1,000 steps",
        lambda run: len(run.dataset) / 1000,
    ),
}
RUNS = {name: {"method": name} for name in METHODS} | {
    "dagger, thin=0.1": {"thin": 0.1},
    "dagger, thin=0.02": {"thin": 0.02},
    "safe, caution=1": {"method": "safe", "caution": 1},
}
PATIENT = {
    "dagger": 2,
    "safe": 2,
    "safe, caution=1": 2,
}  # times the most queries, for rows that others are held against
GLANCE = 20  # episodes; a policy that is far from the goal on these is not driven on the rest


def score(task: Task, run: dagger.Run) -> float:
    """The latest policy's, unaided."""

    def on(test: dict[str, Any]) -> dagger.Evaluation:
        return dagger.evaluate(run.policy_of(-1), task.train.get("env"), **test)

    if task.score == "mean_return":
        glance = on(task.test | {"episodes": GLANCE})
        if glance.mean_return + 2.5 * np.std(glance.returns) / GLANCE**0.5 < task.goal:
            return glance.mean_return
    return getattr(on(task.test), task.score)


def train(task: Task, seed: int, go_on: Callable[[dagger.Run], bool], out: str, **settings: Any) -> dagger.Run:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    quiet = {"progress": False, "eval_episodes": 0, "rounds": 1000}
    return dagger.train(**task.train | settings, seed=seed, out=out, on_round=go_on, **quiet)


def learn(task: Task, name: str, seed: int) -> dict[str, Any]:
    """One run, until it reaches the goal or runs out of queries."""
    curve = []

    def go_on(run: dagger.Run) -> bool:
        curve.append((run.history[-1]["queries"], score(task, run)))
        return curve[-1][1] < task.goal and curve[-1][0] < task.most * PATIENT.get(name, 1)

    with tempfile.TemporaryDirectory() as out:
        run = train(task, seed, go_on, out, **RUNS[name])
        needed = curve[-1][0] if curve[-1][1] >= task.goal else np.inf
        return run.history[-1] | {"curve": curve, "needed": needed, "driven": task.driven(run)}


def guard(task: Task, seed: int) -> str:
    """The first policy of `dagger` that succeeds on 40 to 60% of other episodes than those reported."""
    rates = []

    def go_on(run: dagger.Run) -> bool:
        choosing = {"episodes": 100, "seed": 2}
        rates.append(dagger.evaluate(run.policy_of(-1), task.train.get("env"), **choosing).success_rate)
        return not 0.4 <= rates[-1] <= 0.6 and rates[-1] < 0.9

    with tempfile.TemporaryDirectory() as out:
        run = train(task, seed, go_on, out, labels_per_round=min(task.train["labels_per_round"], 500))
        unaided = dagger.evaluate(dagger.guard(run, round=int(np.argmin(abs(np.array(rates) - 0.5)))), **task.test)
    both = (unaided, unaided.guarded)
    cells = [f"{one.success_rate:.1%}" for one in both] + [str(one.outcomes.count("failure")) for one in both]
    return f"| {seed} | {' | '.join(cells)} | {unaided.guarded.expert_share:.1%} |"


def table(task: Task, results: dict[str, list[dict[str, Any]]]) -> None:
    def count(value: float) -> str:
        return f"{value:,.0f}" if value < np.inf else "never"

    titles = [
        "method",
        "queries to the goal",
        "range",
        "seeds that reach it",
        "env steps",
        "crashes",
        f"per {task.unit}",
    ]
    print(f"| {' | '.join(titles)} |\n" + "|---" * len(titles) + "|")
    for name, runs in results.items():
        needed, steps, crashes, driven = (
            np.array([run[key] for run in runs]) for key in ("needed", "steps", "failures", "driven")
        )
        span = f"{count(needed.min())} to {count(needed.max())}" if np.isfinite(needed).any() else ""
        cells = (count(np.median(needed)), span, np.isfinite(needed).sum())
        cells += (count(np.median(steps)), count(np.median(crashes)), f"{crashes.sum() / driven.sum():.2f}")
        print(f"| `{name}` | {' | '.join(map(str, cells))} |")


def plot(task: Task, results: dict[str, list[dict[str, Any]]], path: Path) -> None:
    """A panel for each method's curves, over the median of plain DAgger's; then its steps and crashes."""

    def median(runs: list[dict[str, Any]]) -> tuple[Any, Any]:
        queries = np.unique([point[0] for run in runs for point in run["curve"]])
        return queries, np.median([np.interp(queries, *zip(*run["curve"], strict=True)) for run in runs], 0)

    figure = Figure((13, 7.5), layout="constrained")
    figure.suptitle(f"{task.title}: unaided {task.score.replace('_', ' ')} against queries")
    above, below = figure.subfigures(2, height_ratios=(3, 1.6))
    panels = above.subplots(2, (len(results) + 1) // 2, sharex=True, sharey=True).ravel()
    for panel, (name, runs) in zip(panels, results.items(), strict=False):
        panel.axhline(task.goal, color="black", linestyle=":", linewidth=1, label="goal")
        panel.plot(*median(results.get("dagger", runs)), color="grey", label="median of dagger")
        for i, run in enumerate(runs):
            panel.plot(
                *zip(*run["curve"], strict=True), color="C0", alpha=0.3, linewidth=0.8, label=None if i else "a seed"
            )
        panel.plot(*median(runs), color="C0", linewidth=2, label="median")
        panel.set(title=name, xscale="log", ylim=(0, 1) if task.score == "success_rate" else (-400, 300))
    above.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    bars = {
        "queries to the goal (no bar: never)": lambda runs: np.nan_to_num(
            np.median([r["needed"] for r in runs]), posinf=0
        ),
        "env steps": lambda runs: np.median([run["steps"] for run in runs]),
        f"crashes per {task.unit} of training": lambda runs: (
            sum(r["failures"] for r in runs) / sum(r["driven"] for r in runs)
        ),
    }
    for panel, (title, of) in zip(below.subplots(1, 3, sharey=True), bars.items(), strict=True):
        panel.barh(list(results), list(map(of, results.values())))
        panel.set(title=title, ylim=(len(results) - 0.4, -0.6))
        panel.tick_params(labelsize=8)
        panel.xaxis.set_major_formatter("{x:,g}")
        panel.locator_params("x", nbins=5)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--only", nargs="+", default=[*RUNS, "guard"], choices=[*RUNS, "guard"])
    parser.add_argument("--pictures", type=Path, default=Path(__file__).parents[1] / "docs")
    parser.add_argument("--curves", type=Path, help="a folder for every run's figures, as JSON")
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)
    with ProcessPoolExecutor(arguments.jobs, env={"OMP_NUM_THREADS": "1"}) as pool:
        for key in arguments.tasks:
            task, names = TASKS[key], [name for name in RUNS if name in arguments.only]
            pending = {name: [pool.submit(learn, task, name, seed) for seed in seeds] for name in names}
            guards = [pool.submit(guard, task, seed) for seed in seeds if "guard" in arguments.only]
            results = {name: [run.result() for run in runs] for name, runs in pending.items()}
            results = dict(sorted(results.items(), key=lambda row: np.median([run["needed"] for run in row[1]])))
            if arguments.curves:
                (arguments.curves / f"gates-{key}.json").write_text(json.dumps(results, default=float))
            print(f"\n{task.title}\n")
            table(task, results)
            if results:
                plot(task, results, arguments.pictures / f"gates-{key}.png")
            print("\n| seed | success, unaided | guarded | crashes, unaided | guarded | the expert's share |")
            print("|---" * 6 + "|", *(row.result() for row in guards), sep="\n", flush=True)
