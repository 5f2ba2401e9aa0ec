"""A trained policy. One that reads only vectors drives without importing torch."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
from gymnasium.spaces import Box

from dagger import files, spaces
from dagger.errors import DaggerError
from dagger.learners.codecs import Amounts, Choices, Vectors
from dagger.learners.members import forward
from dagger.naming import name_of
from dagger.spaces import Array, Obs, Space
from dagger.steps import Proposal

if TYPE_CHECKING:
    from dagger.data.dataset import Dataset
    from dagger.learners.network import Network

VECTORS_ONLY = "mlp"
MASKS = "masks"  # dropout's samples, which are drawn once, so that a policy stays deterministic
SHARES = "shares"  # of a mixture's parts


class Blank:
    """The learner before its first fit."""

    def __init__(self, action_space: Space, rows: int) -> None:
        self._proposal = Proposal(spaces.blank(action_space, rows), np.zeros(rows, np.float32))

    def propose(self, obs: Obs) -> Proposal:
        return self._proposal


class Policy:
    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        learner: Any,
        weights: dict[str, Array],
        device: str = "auto",
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.learner, self.weights, self.device = learner, weights, device
        self._leaves = spaces.leaves(observation_space)

    def with_weights(self, weights: dict[str, Array]) -> "Policy":
        return _policy(self.observation_space, self.action_space, self.learner, weights, self.device)

    def part(self, prefix: str) -> dict[str, Array]:
        """The weights whose names begin so, without that."""
        return {name.removeprefix(prefix): array for name, array in self.weights.items() if name.startswith(prefix)}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.observation_space, self.action_space, self.learner, self.weights, self.device)

    @cached_property
    def network(self) -> "Network | None":
        if self.learner == VECTORS_ONLY:
            return None
        from dagger.learners.network import PREFIX, Network

        return Network(self.learner, self.observation_space, self.device, self.part(PREFIX))

    @cached_property
    def vectors(self) -> Vectors:
        return Vectors(self.network.passes if self.network else self._leaves)

    @cached_property
    def actions(self) -> Amounts | Choices:
        if isinstance(self.action_space, Box):
            return Amounts(self.action_space, (self.weights["action.mean"], self.weights["action.spread"]))
        return Choices(self.action_space)

    @cached_property
    def layers(self) -> list[Array]:
        return [self.weights[name] for name in sorted(self.weights) if name.startswith("members.")]

    def encode(self, obs: Obs) -> Array:
        """The part of the members' input that does not pass through the network."""
        scale = self.weights["obs.mean"], self.weights["obs.spread"]
        return self.vectors.encode(obs, len(self._leaves[0].of(obs)), scale)

    def propose(self, obs: Obs) -> Proposal:
        """For a batch, the members' joint action and how much they disagree."""
        inputs = self.encode(obs)
        if self.network:
            inputs = np.concatenate([self.network.features(obs), inputs], 1)
        proposal = self.actions.decode(forward(inputs, self.layers, relu), inputs)
        if (masks := self.weights.get(MASKS)) is None:
            return proposal
        kept = iter(masks)
        samples = forward(inputs, self.layers, lambda values: relu(values) * next(kept))
        return self.actions.decode(samples.reshape(-1, *samples.shape[2:]), inputs)._replace(action=proposal.action)

    def propose_on(self, dataset: "Dataset", rows: Array) -> Proposal:
        """For any number of a dataset's rows."""
        if not len(rows):
            return Proposal(*(part[:0] for part in self.propose(spaces.blank(self.observation_space, 1))))
        size = 256 if self.network else 4096
        parts = (self.propose(dataset.observations(rows[i : i + size])) for i in range(0, len(rows), size))
        return Proposal(*map(np.concatenate, zip(*parts, strict=True)))

    def predict(
        self, observation: Obs, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Array, None]:
        """The action for one observation, or the actions for a batch, with stable-baselines3's signature."""
        batch, rows = self.batched(observation)
        action = spaces.blank(self.action_space, 0) if rows == 0 else self.propose(batch).action
        return action[0] if rows is None else action, None

    def batched(self, observation: Obs) -> tuple[Obs, int | None]:
        """As a checked batch, with its number of rows, or `None` where it was one observation."""
        try:
            parts = [np.asarray(leaf.of(observation)) for leaf in self._leaves]
        except (KeyError, IndexError, TypeError, ValueError):
            raise self._misfit(observation) from None
        rows = parts[0].shape[: parts[0].ndim - len(self._leaves[0].space.shape)][:1]
        for leaf, part in zip(self._leaves, parts, strict=True):
            if part.shape != rows + leaf.space.shape or part.dtype.kind not in "biuf":
                raise self._misfit(observation)
        batch = spaces.assemble(self.observation_space, iter(parts if rows else [part[None] for part in parts]))
        return batch, rows[0] if rows else None

    def _misfit(self, observation: Obs) -> DaggerError:
        found = spaces.each(lambda part: getattr(part, "shape", part), observation)
        return DaggerError(
            f"The policy takes one observation of {spaces.outline(self.observation_space)}, or a batch of "
            f"them, but got {found!s:.300}. If that came from reset(), pass only its first part."
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        about = {
            "observation_space": spaces.to_json(self.observation_space),
            "action_space": spaces.to_json(self.action_space),
            "learner": name_of(self.learner),
        }
        files.write(Path(path), safetensors.numpy.save(self.weights, {"dagger": json.dumps(about)}))

    @classmethod
    def load(cls, path: str | os.PathLike[str], learner: Any = None, device: str = "auto") -> "Policy":
        """`learner` is the factory of a user's network, where its saved name no longer leads to it."""
        try:
            with safetensors.safe_open(path, "np") as file:
                about = json.loads(file.metadata()["dagger"])
                weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (OSError, safetensors.SafetensorError, KeyError, TypeError) as error:
            raise files.damaged(Path(path), error) from error
        observations, actions = (spaces.from_json(about[f"{kind}_space"]) for kind in ("observation", "action"))
        return _policy(observations, actions, learner or about["learner"], weights, device)

    def __repr__(self) -> str:
        return f"Policy({name_of(self.learner)}: {spaces.outline(self.observation_space)} to {self.action_space})"


def _policy(observations: Space, actions: Space, learner: Any, weights: dict[str, Array], device: str) -> Policy:
    from dagger.learners.mixture import Mixture

    return (Mixture if SHARES in weights else Policy)(observations, actions, learner, weights, device)


def relu(values: Array) -> Array:
    return values.clip(0, np.inf, out=values)  # on a batch, three times as quick as np.maximum with a number
