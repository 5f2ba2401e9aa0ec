"""The optimiser, with its schedule."""

from collections.abc import Sequence

import torch
from torch.optim.adamw import adamw

WARM_UP = 20  # steps, since each fit starts with no history


class AdamW:
    """torch's fused kernel without its `Optimizer` class, whose first use imports the compiler for seconds."""

    def __init__(self, weights: Sequence[torch.Tensor], rate: float, decay: float) -> None:
        self._rate, self._decay = rate, decay
        self._state = [
            (w, torch.zeros_like(w), torch.zeros_like(w), w.new_zeros((), dtype=torch.float32)) for w in weights
        ]

    def step(self, done: int, steps: int) -> None:
        """The rate rises, and then falls to 0 at `steps`."""
        share = min((done + 1) / WARM_UP, 1) * (1 - done / steps)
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
