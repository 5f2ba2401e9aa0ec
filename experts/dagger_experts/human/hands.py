"""From all devices and the keyboard to one driver's controls, and what the driver means by them."""

import time
from pathlib import Path

import pygame

from dagger.live import console as said
from dagger_experts.human.devices import KEYS, Amounts, Device, Devices, keys_down
from dagger_experts.human.profiles import AMOUNTS, COMMANDS, TAKE_OVER

MOVED = 0.15  # of a control's travel, away from rest
STILL = 0.5  # s with all controls at rest that count as letting go
TURN, RETURN = 2.5, 5.0  # full locks a second at which keys steer, and at which the wheel comes back


class Hands:
    """Whichever device was last used to drive is the one that drives. Commands come from any."""

    def __init__(self, profile: Path | None = None, smooth: bool = True) -> None:
        self.devices, self._smooth = Devices(profile), smooth
        self.device: Device | None = None  # `None` is the keyboard
        self.amounts = dict.fromkeys(AMOUNTS, 0.0)
        self._down: dict[Device | None, set[str]] = {}
        self._anchors: dict[Device | None, Amounts] = {}
        self._steer, self._polled, self._touched = 0.0, time.perf_counter(), 0.0

    @property
    def name(self) -> str:
        return self.device.name if self.device else "keyboard"

    def label(self, control: str) -> str:
        """What to press for it."""
        binding = self.device.profile.bindings.get(control) if self.device and self.device.profile else None
        return (binding.label or binding.input.capitalize()) if binding else str(KEYS[control][0])

    def poll(self) -> set[str]:
        events, now = pygame.event.get(), time.perf_counter()
        gone, kinds = self.devices.read(events), {event.type for event in events}
        found = {said.QUIT} if pygame.QUIT in kinds else set()
        if self.device and any(one is self.device or self._serves(one) for one in gone):
            found.add(said.UNPLUGGED)
        elif not self.device and pygame.WINDOWFOCUSLOST in kinds:
            found.add(said.UNFOCUSED)
        self.device = None if self.device in gone else self.device

        sources: dict[Device | None, Amounts] = {None: keys_down(events)}
        sources |= {one: self.devices.amounts(one) for one in self.devices.plugged.values() if one.profile}
        for source, amounts in sources.items():
            if source and not self.device and source not in self._down and now - self._touched > STILL:
                self.device = source
            found |= self._changes(source, amounts)
        amounts = sources[self.device]
        touched = any(amounts[name] > MOVED / 3 for name in AMOUNTS)
        self._touched = now if touched or said.PRESS in found else self._touched
        found |= {said.TOUCH} if touched else {said.REST} if now - self._touched > STILL else set()
        # Keys do not drift, so holding one is as plain a wish as holding the button.
        held = any(one[TAKE_OVER] > 0.5 for one in sources.values()) or (touched and not self.device)
        self.amounts = {name: amounts[name] for name in AMOUNTS}
        if self._smooth and not self.device:
            self._steer_by_keys(min(now - self._polled, 0.1))
        self._polled = now
        return found | {said.HELD if held else said.FREE}

    def _serves(self, other: Device) -> bool:
        profile = self.device and self.device.profile
        return bool(profile and any(binding.device == other.name for binding in profile.bindings.values()))

    def _changes(self, source: Device | None, amounts: Amounts) -> set[str]:
        """Movement counts, not position, so that a wheel which is left turned takes nothing over."""
        down = {name for name in (TAKE_OVER, *COMMANDS) if amounts[name] > 0.5}
        pressed, self._down[source] = down - self._down.get(source, set()), down
        anchors = self._anchors.setdefault(source, dict(amounts))
        moved = any(amounts[name] - anchors[name] > MOVED for name in AMOUNTS)
        anchors.update(amounts if moved or pressed else {name: min(anchors[name], amounts[name]) for name in AMOUNTS})
        if moved or TAKE_OVER in pressed or (source and pressed):
            self.device = source
        return {said.PRESS if name == TAKE_OVER else name for name in pressed} | ({said.MOVE} if moved else set())

    def _steer_by_keys(self, seconds: float) -> None:
        wanted = self.amounts["right"] - self.amounts["left"]
        most = seconds * (TURN if wanted and wanted * self._steer >= 0 else RETURN)
        self._steer += min(max(wanted - self._steer, -most), most)
        self.amounts |= {"left": max(-self._steer, 0.0), "right": max(self._steer, 0.0)}

    def rumble(self) -> None:
        if self.device:
            self.device.joystick.rumble(0.3, 0.8, 180)
