"""A stable-baselines3 model as the expert. Its files are pickles: loading them runs code."""

import json
import os
import pickle
import zipfile
from pathlib import Path
from typing import Any

from dagger.errors import DaggerError

_ALGORITHMS = {"common": "PPO", "sac": "SAC", "td3": "TD3", "dqn": "DQN"}  # by the package of the policy


class Model:
    """A model or its zip, seeing observations as it did in training. Its statistics stay frozen."""

    def __init__(self, source: Any, normalize: Any = None) -> None:
        """`normalize` is a `VecNormalize` or its file, or `False` for none, where it cannot be found."""
        if isinstance(source, str | os.PathLike):
            path = Path(source)
            self._model = _load(path)
            normalize = _statistics_beside(path, self._model) if normalize is None else normalize
        else:
            self._model = source
            if normalize is None and hasattr(source, "get_vec_normalize_env"):
                normalize = source.get_vec_normalize_env()
                if normalize is None and _was_normalised(source):
                    raise DaggerError(_MISSING.format("The model", "it has none"))
        if isinstance(normalize, str | os.PathLike):
            normalize = pickle.loads(Path(normalize).read_bytes())
        self._normalize = normalize.normalize_obs if normalize else lambda obs: obs
        self.is_recurrent = hasattr(getattr(self._model, "policy", self._model), "lstm_actor")

    def predict(self, obs: Any, state: Any = None, episode_start: Any = None) -> Any:
        return self._model.predict(
            self._normalize(obs), state, episode_start if self.is_recurrent else None, deterministic=True
        )


_MISSING = (
    "{} was trained under VecNormalize and would drive badly without those statistics, but {}. "
    'Name their file with expert_kwargs={{"normalize": PATH}}, or give false there to go without.'
)


def _load(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            saved = json.loads(archive.read("data"))
        package, family, *_ = f"{saved['policy_class'].get('__module__')}.common".split(".")
    except (OSError, zipfile.BadZipFile, KeyError, ValueError) as error:
        raise DaggerError(f"Cannot read {path} as a stable-baselines3 model: {error}.") from error
    if package == "sb3_contrib":
        raise DaggerError(f"{path} is from sb3-contrib. Load it with its own class, and pass the model.")
    try:
        import stable_baselines3
    except ImportError as error:
        raise DaggerError(f"To use {path}, run: pip install stable-baselines3") from error
    algorithm = getattr(stable_baselines3, _ALGORITHMS.get(family, "PPO"))
    # Only the policy is needed. A2C's loads as PPO's does, and DDPG's as TD3's.
    return algorithm.load(path, device="cpu", custom_objects={"buffer_size": 1, "seed": None})


def _was_normalised(model: Any) -> bool:
    return model._last_original_obs is not None


def _statistics_beside(path: Path, model: Any) -> Path | None:
    files = [*path.parent.glob("*.pkl"), *(path.parent / path.stem).glob("*.pkl")]
    found = sorted(filter(_holds_statistics, files))
    words = set(path.stem.split("_"))
    found = [file for file in found if words <= {*file.stem.split("_"), file.parent.name}] or found
    if not _was_normalised(model) and (not found or len(list(path.parent.glob("*.zip"))) > 1):
        return None
    if len(found) != 1:
        cause = f"there are several: {', '.join(map(str, found))}" if found else "none lies beside it"
        raise DaggerError(_MISSING.format(path, cause))
    return found[0]


def _holds_statistics(path: Path) -> bool:
    with path.open("rb") as file:
        return b"VecNormalize" in file.read(200)
