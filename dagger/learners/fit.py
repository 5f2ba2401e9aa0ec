"""One round of fitting: a fixed number of steps on rows drawn from the whole dataset."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box
from torch.nn import functional
from torch.optim.adamw import adamw

from dagger import spaces
from dagger.data.dataset import Dataset
from dagger.defaults import Plan
from dagger.errors import DaggerError
from dagger.learners.codecs import Amounts, Choices, scaling
from dagger.learners.members import forward, fresh_layers
from dagger.learners.network import gains_by_bfloat16, pick_device, threads
from dagger.learners.policy import VECTORS_ONLY, Policy
from dagger.spaces import Array, Obs

Mirror = Callable[[Obs, Array], tuple[Obs, Array]]
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

BLOCK = 48_000_000  # bytes of observations held in memory at once
SAMPLE = 20_000  # rows from which scaling is learned
WARM_UP = 20  # steps, since the optimiser starts each round with no history
DECAY = 0.01
HUBER = 0.3  # standard deviations of the labels


class Fitted(NamedTuple):
    policy: Policy
    loss: float  # over the round's last steps
    constant_loss: float  # of always giving the same action


class Rows:
    """The labelled rows, and their mirror images."""

    def __init__(self, dataset: Dataset, mirror: Mirror | None, rng: np.random.Generator) -> None:
        self._dataset, self._mirror, self._rng = dataset, mirror, rng
        self._labelled = np.flatnonzero(dataset["labelled"])
        if not len(self._labelled):
            raise DaggerError("The expert has given no label, so there is nothing to learn from.")
        sizes: list[int] = []
        spaces.each(lambda leaf: sizes.append(leaf.nbytes), dataset.observations(self._labelled[:1]))
        self._block = max(BLOCK // sum(sizes) // (2 if mirror else 1), 1)

    def _read(self, picks: Array) -> tuple[Obs, Array]:
        rows = self._labelled[picks]
        obs, labels = self._dataset.observations(rows), self._dataset.column("label")[rows]
        if self._mirror:
            other, other_labels = self._mirror(spaces.each(np.copy, obs), labels.copy())
            obs, labels = spaces.each(_stacked, obs, other), _stacked(labels, other_labels)
        return obs, labels

    def sample(self) -> tuple[Obs, Array]:
        count = min(len(self._labelled), SAMPLE, self._block)
        return self._read(np.sort(self._rng.choice(len(self._labelled), count, replace=False)))

    def blocks(self, steps: int, batch: int) -> Iterator[tuple[Obs, Array, Array]]:
        """Observations, labels, and for each step the indices of its batch among them."""
        each = steps if len(self._labelled) <= self._block else max(self._block // batch, 1)
        for done in range(0, steps, each):
            drawn = self._rng.integers(len(self._labelled), size=(min(each, steps - done), batch))
            used = np.zeros(len(self._labelled), bool)
            used[drawn] = True
            indices = (np.cumsum(used) - 1)[drawn]
            if self._mirror:
                indices += used.sum() * self._rng.integers(2, size=drawn.shape)
            yield *self._read(used.nonzero()[0]), indices


def _stacked(plain: Array, mirrored: Array) -> Array:
    if np.shape(mirrored) != plain.shape:
        raise DaggerError(f"The env's mirror() turned a batch of shape {plain.shape} into {np.shape(mirrored)}.")
    return np.concatenate([plain, mirrored], dtype=plain.dtype, casting="unsafe")


def fit(before: Policy, dataset: Dataset, mirror: Mirror | None, plan: Plan, rng: np.random.Generator) -> Fitted:
    """Go on from `before`, which has no weights in the first round. Only weights carry over between rounds."""
    device = pick_device(plan.device)
    with torch.random.fork_rng(range(torch.cuda.device_count())), threads(before.learner != VECTORS_ONLY):
        torch.manual_seed(int(rng.integers(2**62)))
        rows = Rows(dataset, mirror, rng)
        obs, labels = rows.sample()
        policy = _calibrated(before, obs, labels, plan, rng)
        loss = _loss(policy.actions, plan.loss, device)
        layers = [torch.tensor(layer, device=device, requires_grad=True) for layer in policy.layers]
        losses = _descend(policy, layers, loss, rows, plan)
        constant = _constant_loss(policy.actions, torch.from_numpy(policy.actions.encode(labels)).to(device), loss)
    weights = policy.weights | _named([layer.detach().cpu().numpy() for layer in layers])
    weights |= policy.network.weights() if policy.network else {}
    if not math.isfinite(recent := float(torch.stack(losses[-max(len(losses) // 10, 1) :]).mean())):
        raise DaggerError("The loss is no longer finite. Lower rate or network_rate, or check the observations.")
    return Fitted(_like(before, weights), recent, constant)


def _like(policy: Policy, weights: dict[str, Array]) -> Policy:
    return Policy(policy.observation_space, policy.action_space, policy.learner, weights, policy.device)


def _named(layers: list[Array]) -> dict[str, Array]:
    return {f"members.{i}": layer for i, layer in enumerate(layers)}


def _calibrated(before: Policy, obs: Obs, labels: Array, plan: Plan, rng: np.random.Generator) -> Policy:
    """A copy with the scaling of today's data, and with members if it had none."""
    policy = _like(before, weights := dict(before.weights))
    network, first = policy.network, not weights
    weights["obs.mean"], weights["obs.spread"] = policy.vectors.scaling(obs, len(labels))
    if isinstance(policy.action_space, Box):
        weights["action.mean"], weights["action.spread"] = scaling(labels.reshape(len(labels), -1))
    if network and first and callable(calibrate := getattr(network.module, "calibrate", None)):
        calibrate(obs)
    if first:
        inputs = len(weights["obs.mean"]) + (network.size if network else 0)
        weights |= _named(fresh_layers(plan.members, [inputs, plan.size, plan.size, policy.actions.size], rng))
    return policy


def _descend(policy: Policy, layers: list[torch.Tensor], loss: Loss, rows: Rows, plan: Plan) -> list[torch.Tensor]:
    network, device = policy.network, layers[0].device
    optimisers = [AdamW(layers, plan.rate, DECAY)]
    if network:
        network.learn(True)
        learned = [weight for weight in network.module.parameters() if weight.requires_grad]
        optimisers.append(AdamW(learned, plan.network_rate, 0.0))
    halved = spaces.has_images(policy.observation_space) and gains_by_bfloat16(device)
    losses: list[torch.Tensor] = []
    for obs, labels, batches in rows.blocks(plan.steps, plan.batch):
        vectors, targets = (torch.from_numpy(a).to(device) for a in (policy.encode(obs), policy.actions.encode(labels)))
        for batch, index in zip(batches, torch.from_numpy(batches).to(device), strict=True):
            inputs = vectors.index_select(0, index)
            if network:
                with torch.autocast(device.type, torch.bfloat16, enabled=halved):
                    inputs = torch.cat([network(spaces.take(obs, batch)), inputs], 1)
            error = loss(forward(inputs, layers, torch.relu_), targets.index_select(0, index))
            error.backward()  # type: ignore[no-untyped-call]
            done = len(losses)
            for optimiser in optimisers:
                optimiser.step(min((done + 1) / WARM_UP, 1) * (1 - done / plan.steps))
            losses.append(error.detach())
    return losses


class AdamW:
    """torch's fused kernel without its `Optimizer` class, whose first use imports the compiler for seconds."""

    def __init__(self, weights: Sequence[torch.Tensor], rate: float, decay: float) -> None:
        self._rate, self._decay = rate, decay
        self._state = [
            (w, torch.zeros_like(w), torch.zeros_like(w), w.new_zeros((), dtype=torch.float32)) for w in weights
        ]

    def step(self, share: float) -> None:
        if not (used := [state for state in self._state if state[0].grad is not None]):
            return
        weights, means, squares, counts = map(list, zip(*used, strict=True))
        with torch.no_grad():
            adamw(
                weights, [weight.grad for weight in weights], means, squares, [], counts,
                fused=True, amsgrad=False, maximize=False, beta1=0.9, beta2=0.99, eps=1e-8,
                lr=self._rate * share, weight_decay=self._decay,
            )  # fmt: skip
        for weight in weights:
            weight.grad = None


def _loss(actions: Amounts | Choices, kind: str, device: torch.device) -> Loss:
    """Of (members, rows, outputs) against a target for each row."""
    if isinstance(actions, Choices):
        padding = torch.from_numpy(actions.padding).to(device)

        def cross_entropy(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
            logits = (outputs.reshape(len(outputs), -1, *actions.grid) + padding).flatten(0, 2)
            return functional.cross_entropy(logits, targets.expand(len(outputs), -1, -1).flatten())

        return cross_entropy
    if kind == "mse":
        return lambda outputs, targets: functional.mse_loss(outputs, targets.expand_as(outputs))
    bend = HUBER if kind == "huber" else 0.0
    return lambda outputs, targets: functional.smooth_l1_loss(outputs, targets.expand_as(outputs), beta=bend)


def _constant_loss(actions: Amounts | Choices, targets: torch.Tensor, loss: Loss) -> float:
    if isinstance(actions, Choices):
        shares = functional.one_hot(targets, actions.grid[1]).float().mean(0)
        constants = [shares.clamp(min=1e-9).log().flatten()]
    else:
        constants = [targets.mean(0), targets.median(0).values]
    return min(float(loss(constant.expand(1, len(targets), -1), targets)) for constant in constants)
