"""Use a stable-baselines3 model as the expert: pass the path of its zip.

A model trained under VecNormalize plays badly without its statistics, so save them beside the zip as
`vecnormalize.pkl`. Loading either file runs code that it holds: use only files that you trust.

    pip install ".[sb3]"
    python examples/sb3_expert.py
"""

from pathlib import Path
from typing import Any

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import dagger

ENV = "CartPole-v1"


def train_expert(path: Path, timesteps: int) -> None:
    """Train PPO, and save it with its statistics."""
    envs = VecNormalize(make_vec_env(ENV, n_envs=8, seed=0))
    model = PPO("MlpPolicy", envs, n_steps=64, batch_size=256, learning_rate=1e-3, seed=0, device="cpu")
    model.learn(timesteps)
    path.parent.mkdir(parents=True, exist_ok=True)
    envs.save(str(path.with_name("vecnormalize.pkl")))
    model.save(path)
    envs.close()


def main(
    folder: str | Path = "runs/ppo-cartpole", timesteps: int = 30_000, episodes: int = 20, **settings: Any
) -> dagger.Run:
    expert = Path(folder) / "model.zip"
    if not expert.exists():
        train_expert(expert, timesteps)
    run = dagger.train(env=ENV, expert=str(expert), **settings)
    print(dagger.evaluate(run.policy, ENV, episodes=episodes))
    return run


if __name__ == "__main__":
    main()
