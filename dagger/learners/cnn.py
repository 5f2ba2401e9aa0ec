"""The built-in network for images: a small CNN for each, in whatever layout it comes."""

import math

import numpy as np
import torch
from torch import nn

from dagger import spaces
from dagger.errors import DaggerError
from dagger.learners.codecs import FURTHEST, scaling
from dagger.spaces import Leaf, Obs, Space

FEATURES = 256  # of each image
WIDEST_MAP = 6  # cells a side, at which convolutions stop


class CNN(nn.Module):
    takes_any_dtype = True

    def __init__(self, space: Space) -> None:
        super().__init__()
        leaves = spaces.leaves(space)
        self.passes = [leaf.name for leaf in leaves if leaf.plane is None]
        self._eyes = [Eye(leaf) for leaf in leaves if leaf.plane is not None]
        self.eyes = nn.ModuleList(self._eyes)
        if not self._eyes:
            raise DaggerError(f"The learner cnn needs an image, but observations are {spaces.outline(space)}.")

    def calibrate(self, obs: Obs) -> None:
        for eye in self._eyes:
            eye.calibrate(torch.from_numpy(eye.leaf.of(obs)))

    def forward(self, obs: Obs) -> torch.Tensor:
        return torch.cat([eye(eye.leaf.of(obs)) for eye in self._eyes], 1)


class Eye(nn.Module):
    mean: torch.Tensor
    spread: torch.Tensor

    def __init__(self, leaf: Leaf) -> None:
        super().__init__()
        assert leaf.plane is not None
        self.leaf, self._plane = leaf, leaf.plane + 1
        sides = np.array(leaf.space.shape[leaf.plane : leaf.plane + 2])
        channels = math.prod(leaf.space.shape) // int(sides.prod())
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))
        # Patches that do not overlap make the first layer, the costliest, a plain matrix product.
        patch = int(np.clip(sides.min() // 24, 2, 8))
        layers: list[nn.Module] = [nn.Conv2d(channels, 32, patch, patch), nn.ReLU(inplace=True)]
        sides, channels = sides // patch, 32
        while sides.prod() > WIDEST_MAP**2 // 2:
            wider = min(channels + 16, 64)
            layers += [nn.Conv2d(channels, wider, 3, 2, 1), nn.ReLU(inplace=True)]
            sides, channels = (sides + 1) // 2, wider
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels * int(sides.prod()), FEATURES))
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        self.layers.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _pixels(self, images: torch.Tensor) -> torch.Tensor:
        """As (rows, height, width, channels). Stacked frames become channels."""
        moved = images.movedim((self._plane, self._plane + 1), (1, 2))
        return moved.reshape(*moved.shape[:3], -1).contiguous()

    def calibrate(self, images: torch.Tensor) -> None:
        mean, spread = scaling(self._pixels(images).flatten(0, 2)[::7].numpy())
        # One spread for channels of like range, so that a nearly empty one is not blown up.
        spread = np.maximum(spread, spread.max() / 4) if images.dtype == torch.uint8 else spread
        self.mean.copy_(torch.from_numpy(mean))
        self.spread.copy_(torch.from_numpy(spread))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        pixels = self._pixels(images)
        rows, height, width, _ = pixels.shape
        # A whole line of pixels at a time, which vectorises where three channels would not.
        lines = pixels.view(rows, height, -1).to(torch.float32, copy=True)
        lines.sub_(self.mean.repeat(width)).div_(self.spread.repeat(width))
        if images.is_floating_point():
            lines.nan_to_num_(-FURTHEST).clamp_(-FURTHEST, FURTHEST)
        return torch.relu(self.layers(lines.view(pixels.shape).permute(0, 3, 1, 2)))
