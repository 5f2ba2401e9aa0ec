"""The network that the members share: a built-in one or the user's, under one contract."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from torch.nn.parameter import is_lazy

from dagger import spaces
from dagger.errors import DaggerError, blame
from dagger.naming import find, name_of
from dagger.spaces import Array, Obs, Space

PREFIX = "network."
SMALL = 2_000_000  # weights, below which a network drives no quicker on several threads


def pick_device(name: str) -> torch.device:
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise DaggerError(f"The device {name!r} cannot be used: {error}. Try auto or cpu.") from error
    return device


def gains_by_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    has = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(has.get("avx512_bf16") or has.get("amx_bf16"))


@contextmanager
def threads(many: bool) -> Iterator[None]:
    """Small products are quickest on one thread, and much quicker beside another busy job."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if many else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _from_script(name: str) -> Any:
    try:
        return find(name, "learner")
    except DaggerError:
        raise DaggerError(
            f"The policy's network, {name}, cannot be imported. Pass load() its factory as learner=."
        ) from None


class Network:
    def __init__(self, learner: Any, space: Space, device: str, saved: dict[str, Array]) -> None:
        """With no weights `saved`, it keeps those that its factory gave it."""
        self.name, self._space, self.device = f"the network {name_of(learner)}", space, pick_device(device)
        if isinstance(learner, str) and ("<" in learner or learner.startswith("__main__:")):
            learner = _from_script(learner)
        with torch.random.fork_rng([]):  # the user's own random stream is left as it was
            self.module = self._made(find(learner, "learner"))
            self._learning = [part for part in self.module.modules() if part.training]
            self.module.to(self.device).eval()
            self._large = False
            self.size = self.features(spaces.blank(space, 2)).shape[1]  # this also shapes lazy layers
        self._large = sum(weight.numel() for weight in self.module.parameters() if not is_lazy(weight)) > SMALL
        unread = getattr(self.module, "passes", ())
        self.passes = [leaf for leaf in spaces.leaves(space) if leaf.name in unread]
        if saved:
            try:
                self.module.load_state_dict({name: torch.tensor(array) for name, array in saved.items()})
            except RuntimeError as error:
                raise DaggerError(f"The saved weights no longer fit {self.name}: {error}") from error

    def _made(self, factory: Any) -> torch.nn.Module:
        if isinstance(factory, torch.nn.Module) or not callable(factory):
            raise DaggerError("learner must be a function or class that makes the network, not the network itself.")
        first = next(iter(inspect.signature(factory).parameters.values()), None)
        wants_space = first and first.kind <= first.POSITIONAL_OR_KEYWORD and first.default is first.empty
        try:
            module = factory(self._space) if wants_space else factory()
        except Exception as error:
            blame(error, self.name)
            raise
        if not isinstance(module, torch.nn.Module):
            raise DaggerError(f"The factory of {self.name} returned {module!r}, not a torch.nn.Module.")
        return copy.deepcopy(module)  # it may hold a pretrained part that the user, or another policy, holds too

    def learn(self, on: bool) -> None:
        """Only parts that the factory left in training mode ever enter it, so frozen batch norms stay frozen."""
        for part in self._learning:
            part.training = on

    def __call__(self, obs: Obs) -> torch.Tensor:
        """The module gets raw values in the env's layout: Box as float32, the others as int64."""
        as_stored = getattr(self.module, "takes_any_dtype", False)

        def tensor(leaf: spaces.Leaf) -> torch.Tensor:
            values = torch.from_numpy(np.require(leaf.of(obs), requirements=["C", "W"])).to(self.device)
            return values if as_stored else values.float() if isinstance(leaf.space, Box) else values.long()

        leaves = spaces.leaves(self._space)
        try:
            features = self.module(spaces.assemble(self._space, map(tensor, leaves)))
        except Exception as error:
            blame(error, self.name)
            raise
        if not isinstance(features, torch.Tensor) or features.shape[:1] != leaves[0].of(obs).shape[:1]:
            raise DaggerError(f"For a batch of observations {self.name} must return a tensor, a row for each.")
        return features.reshape(len(features), -1).float()

    def features(self, obs: Obs) -> Array:
        with torch.no_grad(), threads(self._large):
            return self(obs).cpu().numpy()

    def weights(self) -> dict[str, Array]:
        # NumPy has no bfloat16; loading casts it back.
        state = {name: t.float() if t.dtype == torch.bfloat16 else t for name, t in self.module.state_dict().items()}
        return {PREFIX + name: np.array(tensor.cpu().numpy(), order="C") for name, tensor in state.items()}
