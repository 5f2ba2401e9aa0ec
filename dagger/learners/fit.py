"""One round of fitting: a fixed number of steps on rows drawn from the whole dataset."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Box
from torch.nn import functional

from dagger import spaces
from dagger.defaults import Plan
from dagger.errors import DaggerError
from dagger.learners.adamw import AdamW
from dagger.learners.codecs import Amounts, Choices, scaling
from dagger.learners.members import forward, fresh_layers
from dagger.learners.network import gains_by_bfloat16, pick_device, threads
from dagger.learners.policy import MASKS, VECTORS_ONLY, Policy
from dagger.learners.rows import Rows
from dagger.spaces import Array, Obs

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

DECAY = 0.01
SAMPLES = 10  # of dropout, for each member
HUBER = 0.3  # standard deviations of the labels


class Fitted(NamedTuple):
    policy: Policy
    loss: float  # over the round's last steps
    constant_loss: float  # of always giving the same action


def fit(before: Policy, rows: Rows, plan: Plan, rng: np.random.Generator) -> Fitted:
    """Go on from `before`, which has no weights in the first round. Only weights carry over between rounds."""
    device = pick_device(plan.device)
    with torch.random.fork_rng(range(torch.cuda.device_count())), threads(before.learner != VECTORS_ONLY):
        torch.manual_seed(int(rng.integers(2**62)))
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
    return Fitted(before.with_weights(weights), recent, constant)


def _named(layers: list[Array]) -> dict[str, Array]:
    return {f"members.{i}": layer for i, layer in enumerate(layers)}


def _calibrated(before: Policy, obs: Obs, labels: Array, plan: Plan, rng: np.random.Generator) -> Policy:
    """A copy with the scaling of today's data, and with members if it had none."""
    policy = before.with_weights(weights := dict(before.weights))
    network, first = policy.network, not weights
    weights["obs.mean"], weights["obs.spread"] = policy.vectors.scaling(obs, len(labels))
    if isinstance(policy.action_space, Box):
        weights["action.mean"], weights["action.spread"] = scaling(labels.reshape(len(labels), -1))
    if network and first and callable(calibrate := getattr(network.module, "calibrate", None)):
        calibrate(obs)
    if first or plan.refresh:
        inputs = len(weights["obs.mean"]) + (network.size if network else 0)
        layers = fresh_layers(plan.members, [inputs, plan.size, plan.size, policy.actions.size], rng)
        if not first:
            layers = [old + plan.refresh * (new - old) for old, new in zip(before.layers, layers, strict=True)]
        weights |= _named(layers)
    weights.pop(MASKS, None)
    if plan.dropout:
        kept = rng.random((2, SAMPLES, plan.members, 1, plan.size)) >= plan.dropout
        weights[MASKS] = (kept / (1 - plan.dropout)).astype(np.float32)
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
    relu = (lambda values: functional.dropout(values.relu_(), plan.dropout)) if plan.dropout else torch.relu_
    for obs, labels, batches, drawn in rows.blocks(plan.steps, plan.batch):
        vectors, targets = (torch.from_numpy(a).to(device) for a in (policy.encode(obs), policy.actions.encode(labels)))
        counts = torch.from_numpy(_resampled(drawn, plan.members)).to(device) if plan.bootstrap else [None] * len(drawn)
        for batch, index, count in zip(batches, torch.from_numpy(batches).to(device), counts, strict=True):
            inputs = vectors.index_select(0, index)
            if network:
                with torch.autocast(device.type, torch.bfloat16, enabled=halved):
                    inputs = torch.cat([network(spaces.take(obs, batch)), inputs], 1)
            outputs = forward(inputs, layers, relu)
            if count is not None:
                outputs.register_hook(count.mul)  # a row's gradient counts as often as its member drew it
            error = loss(outputs, targets.index_select(0, index))
            error.backward()  # type: ignore[no-untyped-call]
            for optimiser in optimisers:
                optimiser.step(len(losses), plan.steps)
            if plan.lasso:
                pull = plan.lasso * plan.rate * (1 - len(losses) / plan.steps)
                layers[0].data.copy_(functional.softshrink(layers[0].data, pull))
            losses.append(error.detach())
    return losses


def _resampled(drawn: Array, members: int) -> Array:
    """How often each member's bootstrap sample holds these labels. It is the same in every round."""
    counts = np.random.default_rng(0).poisson(1.0, (drawn.max() + 1, members)).astype(np.float32)
    return counts[drawn].transpose(0, 2, 1)[..., None]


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
