"""Third-party envs with the default settings, beside their experts on the same episodes.

python benchmarks/other_envs.py [TASK ...] [--seeds N]
"""

import argparse
import sys
import tempfile
import time
import warnings
from pathlib import Path

import dagger

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import car_racing
import highway

TASKS = {  # env, expert, episodes to score
    "lunar": ("LunarLander-v3", "gymnasium.envs.box2d.lunar_lander:heuristic", 200),
    "car": (car_racing.ENV, car_racing.driver, 20),
    "highway": (*highway.TASKS["highway"], 100),
    "racetrack": (*highway.TASKS["racetrack"], 20),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| env | seed | labels | seconds | return | the expert's | share |\n" + "|---" * 7 + "|")
    for env, expert, episodes in map(TASKS.get, arguments.tasks):
        target = dagger.evaluate(expert, env, episodes=episodes, seed=1).mean_return
        for seed in range(arguments.seeds):
            with tempfile.TemporaryDirectory() as out:
                start = time.perf_counter()
                run = dagger.train(env, expert, seed=seed, out=out, progress=False)
                seconds = time.perf_counter() - start
                score = dagger.evaluate(run, env, episodes=episodes, seed=1).mean_return
            cells = f"{run.history[-1]['labels']:,} | {seconds:.0f} | {score:.1f} | {target:.1f} | {score / target:.0%}"
            print(f"| {env} | {seed} | {cells} |", flush=True)
