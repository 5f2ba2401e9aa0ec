"""Small networks that read what a policy reads: classifiers of danger, critics of teachers, and an autoencoder.

A probe is a dict of arrays, so that it is saved as any other state is.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dagger.learners.codecs import FURTHEST, scaling
from dagger.learners.members import forward, fresh_layers
from dagger.learners.policy import relu
from dagger.spaces import Array

Probe = dict[str, Array]

WIDTH, BATCH, RATE, DECAY = 48, 128, 5e-3, 0.1
PASSES, STEPS = 20, (100, 600)  # over the rows; the fewest and most gradient steps


def classifier(inputs: Array, targets: Array, rng: np.random.Generator) -> Probe:
    """Of targets from 0 to 1. `odds` runs it."""
    from torch.nn.functional import binary_cross_entropy_with_logits

    return _fit(inputs, targets[:, None], [WIDTH, WIDTH, 1], binary_cross_entropy_with_logits, rng)


def odds(probe: Probe, inputs: Array) -> Array:
    """As logarithms, which still rank chances that would round to 0 or 1."""
    return values(probe, inputs)[:, 0]


def critic(inputs: Array, teachers: Array, scores: Array, count: int, rng: np.random.Generator) -> Probe:
    """Of what each of `count` teachers would score, from rows that each show one. `values` runs it."""

    def loss(outputs: Any, wanted: Any) -> Any:
        return (outputs.gather(1, wanted[:, :1].long()) - wanted[:, 1:]).square().mean()

    return _fit(inputs, np.stack([teachers, scores], 1), [WIDTH, WIDTH, count], loss, rng)


def values(probe: Probe, inputs: Array) -> Array:
    return _run(probe, _scaled(probe, inputs))


def autoencoder(inputs: Array, rng: np.random.Generator) -> Probe:
    from torch.nn.functional import mse_loss

    width = inputs.shape[1]
    waist = int(np.clip(width // 3, 2, 32))
    return _fit(inputs, None, [2 * WIDTH, waist, 2 * WIDTH, width], mse_loss, rng)


def novelty(probe: Probe, inputs: Array) -> Array:
    """The autoencoder's mean squared error."""
    scaled = _scaled(probe, inputs)
    error: Array = np.square(_run(probe, scaled) - scaled).mean(1)
    return error


def _scaled(probe: Probe, inputs: Array) -> Array:
    return np.asarray(((inputs - probe["mean"]) / probe["spread"]).clip(-FURTHEST, FURTHEST), np.float32)


def _run(probe: Probe, scaled: Array) -> Array:
    outputs: Array = forward(scaled, [probe[str(i)] for i in range(len(probe) - 2)], relu)[0]
    return outputs


def _fit(
    inputs: Array, targets: Array | None, sizes: Sequence[int], loss: Callable[..., Any], rng: np.random.Generator
) -> Probe:
    """With no targets, it learns to give back its inputs."""
    import torch

    from dagger.learners.adamw import AdamW
    from dagger.learners.network import threads

    mean, spread = scaling(inputs)
    probe = {"mean": mean, "spread": np.maximum(spread, np.median(spread) / 4)}  # a nearly dead feature is only noise
    given = torch.from_numpy(_scaled(probe, inputs))
    wanted = given if targets is None else torch.from_numpy(targets.astype(np.float32))
    layers = [torch.tensor(layer, requires_grad=True) for layer in fresh_layers(1, [inputs.shape[1], *sizes], rng)]
    optimiser, steps = AdamW(layers, RATE, DECAY), int(np.clip(PASSES * len(inputs) // BATCH, *STEPS))
    with threads(many=False):
        for done, batch in enumerate(torch.from_numpy(rng.integers(len(inputs), size=(steps, BATCH)))):
            loss(forward(given[batch], layers, torch.relu_)[0], wanted[batch]).backward()
            optimiser.step(done, steps)
    return probe | {str(i): layer.detach().numpy() for i, layer in enumerate(layers)}
