"""Making a profile: for each control in turn, see which input the driver moves, and how far."""

from collections import deque

import numpy as np

from dagger_experts.human.profiles import CONTROLS, Binding, Profile

Input = tuple[str, str]  # a device's name, and such as "axis 0"

LEAST_TRAVEL = 0.25
LOOKS = 8  # the last ones before confirming, which show the rest and its jitter
PROMPTS = {
    "left": "Steer fully left, and back to the centre",
    "right": "Steer fully right, and back to the centre",
    "throttle": "Press the throttle fully, and let go",
    "brake": "Press the brake fully, and let go",
    "take_over": "Press the button for taking over",
    "pause": "Press the button for pausing",
    "erase": "Press the button for erasing",
    "undo": "Press the button for restoring",
    "slow": "Press the button for slow motion",
    "restart": "Press the button for restarting",
    "skip": "Press the button for skipping",
    "quit": "Press the button for finishing",
}


class Calibration:
    """Rest is read after the movement, since some triggers give a false value until they are first touched."""

    def __init__(self) -> None:
        self.bindings: dict[str, Binding] = {}
        self.left, self.remark = list(CONTROLS), ""
        self._ends: dict[Input, tuple[float, float]] = {}
        self._looks: deque[dict[Input, float]] = deque(maxlen=LOOKS)

    def look(self, raw: dict[Input, float]) -> None:
        """A button needs no confirming."""
        self._looks.append(raw)
        self._ends = {
            key: (min(low, value), max(high, value))
            for key, value in raw.items()
            for low, high in [self._ends.get(key, (value, value))]
        }
        if (moved := self.moved) and not moved[1].startswith("axis") and not raw[moved] and self._ends[moved][0] == 0:
            self.confirm()

    @property
    def moved(self) -> Input | None:
        """The input that has travelled furthest."""
        travel = {key: high - low for key, (low, high) in self._ends.items() if high - low > LEAST_TRAVEL}
        return max(travel, key=travel.__getitem__, default=None)

    def confirm(self) -> None:
        """With nothing moved, the control is left to the keyboard."""
        binding, self.remark = self._binding(moved) if (moved := self.moved) else None, ""
        self._ends = {}
        for name, other in self.bindings.items() if binding else ():
            assert binding
            if (other.device, other.input) == (binding.device, binding.input):
                if (other.full > other.rest) == (binding.full > binding.rest):
                    self.remark = f"{binding.input.capitalize()} already works {name}. Try again."
                    return
                binding = binding.model_copy(update={"rest": other.rest})  # one axis has one centre
        self.bindings |= {self.left[0]: binding} if binding else {}
        del self.left[0]

    def _binding(self, key: Input) -> Binding:
        device, name = key
        if not name.startswith("axis"):
            return Binding(input=name, device=device)
        values = [look[key] for look in self._looks if key in look]
        rest = values[-1]
        still = [value for value in values if abs(value - rest) < LEAST_TRAVEL / 5]
        full = max(self._ends[key], key=lambda end: abs(end - rest))
        dead = np.clip(3 * np.ptp(still) / abs(full - rest), 0.03, 0.2)
        return Binding(
            input=name,
            rest=round(float(np.mean(still)), 3),
            full=round(full, 3),
            dead=round(float(dead), 3),
            device=device,
        )

    def profile(self) -> Profile:
        """It belongs to the device that steers."""
        main = next(iter(self.bindings.values())).device or ""
        own = {
            name: one.model_copy(update={"device": None}) for name, one in self.bindings.items() if one.device == main
        }
        return Profile(device=main, bindings=self.bindings | own)
