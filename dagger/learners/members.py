"""The ensemble's MLPs, as one batched product a layer. Fitting runs this in torch, and driving in NumPy."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from dagger.spaces import Array


def fresh_layers(members: int, sizes: Sequence[int], rng: np.random.Generator) -> list[Array]:
    """A weight and a bias for each layer, each with the members in front."""
    return [
        (rng.uniform(-1, 1, (members, rows, outputs)) / inputs**0.5).astype(np.float32)
        for inputs, outputs in pairwise(sizes)
        for rows in (inputs, 1)
    ]


def forward(inputs: Any, layers: Sequence[Any], relu: Callable[[Any], Any]) -> Any:
    """From (rows, features) to (members, rows, outputs)."""
    for i in range(0, len(layers), 2):
        inputs = (relu(inputs) if i else inputs) @ layers[i]
        inputs += layers[i + 1]
    return inputs
