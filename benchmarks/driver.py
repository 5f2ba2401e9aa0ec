"""What a sitting costs its driver. No person was measured: the driver is the simulated one, or a virtual pad.

    python benchmarks/driver.py [teach] [pace] [kills]

`pace` opens a window; without a desktop, put `xvfb-run -s "-screen 0 1280x800x24"` in front.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pygame

import dagger
from dagger.config import Driving
from dagger.live.driving import sit
from dagger_experts import human
from dagger_experts.human.window import Window

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from virtual_pad import VirtualPad

START, TAKE_OVER, THROTTLE = 6, 10, 5
SEEDS, STEPS, KILLS = range(5), 3000, 40


def on_test_roads(policy: dagger.Policy) -> float:
    return dagger.evaluate(policy, env_kwargs={"track": "test"}, episodes=200).success_rate


def simulated(folder: Path, **settings: object) -> dagger.Run:
    return human.drive(expert="simulated", window=False, progress=False, out=tempfile.mkdtemp(dir=folder), **settings)


def teach(folder: Path) -> None:
    for name, settings in {
        "rewind": {"method": "rewind", "minutes": 5},
        "hg": {"minutes": 40},
        "hg, routes as they come": {"minutes": 40, "hard_routes": False},
    }.items():
        for seed in SEEDS:
            run = simulated(folder, seed=seed, **settings)
            scored = ((entry, on_test_roads(run.policy_of(entry["round"]))) for entry in run.history)
            first = next(((entry, score) for entry, score in scored if score >= 0.9), None)
            points = {"90%": first, "end": (run.history[-1], on_test_roads(run.policy))}
            for point, (entry, score) in ((point, found) for point, found in points.items() if found):
                minutes = (
                    entry["driver_seconds"] + (entry["fit_seconds"] + entry["validate_seconds"]) * (point == "90%")
                ) / 60
                line = f"{name}, seed {seed}, {point}: {score:.1%} after {minutes:.1f} min and {entry['labels']} labels"
                if name == "hg":  # with longer fits, since it has fewer of them
                    clone = simulated(folder, method="bc", minutes=40, seed=seed, steps=entry["labels"], fit_steps=2000)
                    line += f"; cloning {on_test_roads(clone.policy):.1%}"
                print(line, flush=True)


class Timed(Window):
    """Takes over for a second in every three, and notes when each step reads the controls."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments)
        self.pad, self.times, self.fitting, self.pictures = VirtualPad(), [], [], 0
        self.pad.axis(THROTTLE, -0.6)
        self.pad.button(START, True)

    def action(self) -> np.ndarray:
        self.times.append(time.perf_counter())
        self.fitting.append(self.view.learning == "learning")
        self.pad.button(TAKE_OVER, len(self.times) % 150 < 50)
        os.write(self.report, b".") if self.report else None
        return super().action()

    def show(self, view: object, moved: bool) -> None:
        self.view, self.pictures = view, self.pictures + moved
        if view.title.startswith("Learning from the last"):
            pygame.event.post(pygame.Event(pygame.QUIT))
        super().show(view, moved)

    def close(self) -> None:
        self.pad.unplug()
        super().close()

    report = 0


def timed(**settings: object) -> tuple[dagger.Run, Timed]:
    wish, windows = Driving.of(progress=False, **settings), []
    return sit(wish, lambda envs: windows.append(Timed(wish, envs)) or windows[0]), windows[0]


def pace(folder: Path) -> None:
    for env, speed in (("dagger_envs:Drive-v0", 2.5), ("CarRacing-v3", 1)) * 3:
        expert = {"expert": lambda obs: [0, 0.2, 0], "labels_per_round": 200} if speed == 1 else {}
        start = dagger.train(
            env, rounds=1, eval_episodes=0, checks=False, progress=False, out=tempfile.mkdtemp(dir=folder), **expert
        )
        endless = {"fit_steps": 10**6, "labels_per_round": 20}
        run, window = timed(
            env=env, policy=start, speed=speed, steps=STEPS, out=tempfile.mkdtemp(dir=folder), **endless
        )
        times, step = np.array(window.times), run.dataset["step"]
        # Each step's time is counted from its episode's first, so one slip would make all that follow late.
        late = 1000 * (times - times[np.arange(len(times)) - step] - step / 50)[window.fitting]
        print(
            f"{env} at 50 Hz: {np.mean(abs(late) <= 3):.2%} of {len(late)} steps beside a fit within 3 ms; 99% within "
            f"{np.quantile(abs(late), 0.99):.2f} ms, the worst {abs(late).max():.1f}; {len(step)} of {len(times)} "
            f"steps recorded; a picture for {window.pictures / len(times):.0%} of them",
            flush=True,
        )


def kills(folder: Path) -> None:
    """The driver's process writes a dot for each step, so what it took is known without asking the disk."""
    rng, taken, lost = np.random.default_rng(0), 0, []
    command = [sys.executable, __file__, "victim", str(folder / "run")]
    for _ in range(KILLS):
        variables = os.environ | {"SDL_VIDEODRIVER": "offscreen", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=variables) as process:
            process.stdout.read(1)
            time.sleep(rng.uniform(0, 6))
            process.kill()
            taken += 1 + process.stdout.read().count(b".")
        saved = len(dagger.load(folder / "run").dataset)
        lost.append((taken - saved) / 20)
        taken = saved
    run = dagger.load(folder / "run")
    print(f"{KILLS} kills in {len(run.history)} rounds: median loss {np.median(lost):.2f} s, worst {max(lost):.2f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["victim"]:
        Timed.report = 1
        timed(out=sys.argv[2], demonstration=5, labels_per_round=20)
    for part in sys.argv[1:] or ["teach", "pace", "kills"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"teach": teach, "pace": pace, "kills": kills}[part](Path(scratch))
