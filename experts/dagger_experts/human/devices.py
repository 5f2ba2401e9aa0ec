"""The pads and wheels that are plugged in, and the keyboard, each as how far its controls are pressed."""

import os
from collections.abc import Iterable
from pathlib import Path

import pygame
from pygame._sdl2 import controller
from pygame.event import Event

from dagger.live import console
from dagger_experts.human import profiles
from dagger_experts.human.profiles import CONTROLS, TAKE_OVER, Binding, Profile

Amounts = dict[str, float]

KEYS = {
    "left": ("Arrows", pygame.K_LEFT, pygame.K_a),
    "right": ("Arrows", pygame.K_RIGHT, pygame.K_d),
    "throttle": ("Arrows", pygame.K_UP, pygame.K_w),
    "brake": ("Arrows", pygame.K_DOWN, pygame.K_s),
    TAKE_OVER: ("Space", pygame.K_SPACE),
    console.PAUSE: ("Enter", pygame.K_RETURN, pygame.K_KP_ENTER, pygame.K_p),
    console.ERASE: ("X", pygame.K_x, pygame.K_BACKSPACE),
    console.UNDO: ("U", pygame.K_u),
    console.SLOW: ("M", pygame.K_m),
    console.RESTART: ("R", pygame.K_r),
    console.SKIP: ("N", pygame.K_n),
    console.QUIT: ("Esc", pygame.K_ESCAPE),
}


def keys_down(events: list[Event]) -> Amounts:
    """A key that went down and up again between two looks counts as down."""
    held, tapped = pygame.key.get_pressed(), {event.key for event in events if event.type == pygame.KEYDOWN}
    return {name: float(any(held[key] or key in tapped for key in keys)) for name, (_, *keys) in KEYS.items()}  # type: ignore[index]


class Device:
    def __init__(self, index: int, given: Profile | None) -> None:
        """A `given` profile is used unless it is another device's; else the saved one; else the standard."""
        self.joystick = pygame.joystick.Joystick(index)
        self.name, self.id = self.joystick.get_name() or "controller", self.joystick.get_instance_id()
        self.profile: Profile | None = None
        if given and given.device.lower() in ("", self.name.lower()):
            self.profile = given
        elif (path := profiles.saved_path(self.name)).exists():
            self.profile = profiles.read(path)
        elif controller.is_controller(index):
            self.profile = profiles.standard(self.name, controller.Controller(index).get_mapping())
        self.raw: dict[str, float] = {}
        self._touched: set[str] = set()
        self.read([])

    def read(self, events: list[Event]) -> None:
        stick = self.joystick
        tapped = {
            event.button for event in events if event.type == pygame.JOYBUTTONDOWN and event.instance_id == self.id
        }
        self.raw = {f"axis {i}": stick.get_axis(i) for i in range(stick.get_numaxes())}
        self.raw |= {f"button {i}": float(stick.get_button(i) or i in tapped) for i in range(stick.get_numbuttons())}
        for i in range(stick.get_numhats()):
            x, y = stick.get_hat(i)
            pushed = {"up": y > 0, "right": x > 0, "down": y < 0, "left": x < 0}
            self.raw |= {f"hat {i} {side}": float(on) for side, on in pushed.items()}
        self._touched |= {name for name, value in self.raw.items() if value}

    def value(self, name: str) -> float | None:
        """Some triggers read 0, which is half pressed, until they are first touched."""
        return self.raw[name] if name in self._touched else None


class Devices:
    def __init__(self, profile: Path | None = None) -> None:
        self._given = profiles.read(profile) if profile else None
        os.environ["SDL_JOYSTICK_ALLOW_BACKGROUND_EVENTS"] = "1"  # or a window that lost the focus would read zeros
        pygame.joystick.init()
        controller.init()
        self.plugged: dict[int, Device] = {}
        self.read([])

    def read(self, events: list[Event]) -> list[Device]:
        """Returns those that are gone. Their last values, which look like letting go, are never used."""
        for device in self.plugged.values():
            device.read(events)
        changes = (pygame.JOYDEVICEADDED, pygame.JOYDEVICEREMOVED)
        if pygame.joystick.get_count() == len(self.plugged) and not any(event.type in changes for event in events):
            return []
        ids = [pygame.joystick.Joystick(index).get_instance_id() for index in range(pygame.joystick.get_count())]
        before, self.plugged = (
            self.plugged,
            {id: self.plugged.get(id) or Device(i, self._given) for i, id in enumerate(ids)},
        )
        return [device for id, device in before.items() if id not in ids]

    def holder(self, device: Device, binding: Binding) -> Device | None:
        """The device that has the binding's input."""
        candidates: Iterable[Device] = [one for one in self.plugged.values() if one.name == binding.device]
        return next((one for one in (candidates if binding.device else [device]) if binding.input in one.raw), None)

    def amounts(self, device: Device) -> Amounts:
        found = dict.fromkeys(CONTROLS, 0.0)
        for name, binding in device.profile.bindings.items() if device.profile else ():
            holder = self.holder(device, binding)
            found[name] = binding.amount(holder.value(binding.input) if holder else None)
        return found

    def faults(self) -> list[str]:
        found, serving = [], set()
        for device in self.plugged.values():
            for name, binding in device.profile.bindings.items() if device.profile else ():
                serving |= {device, holder := self.holder(device, binding)}
                if not holder:
                    found.append(
                        f"{name} is on {binding.input} of {binding.device or device.name}, which is not there."
                    )
        if self._given and self.plugged and all(one.profile is not self._given for one in self.plugged.values()):
            found.append(f"The profile is for {self._given.device}, which is not plugged in.")
        unknown = [] if serving else self.plugged.values()
        return found + [f"{device.name} has no profile yet: press C in dagger controls." for device in unknown]
