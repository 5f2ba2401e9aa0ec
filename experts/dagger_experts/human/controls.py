"""The window of `dagger controls`: raw and mapped values, live, and calibration."""

from contextlib import closing
from pathlib import Path

import pygame
from pygame import Rect

from dagger_experts.human.calibration import PROMPTS, Calibration
from dagger_experts.human.devices import KEYS, Device, Devices, keys_down
from dagger_experts.human.profiles import AMOUNTS, CONTROLS
from dagger_experts.human.screen import AMBER, BACK, BLUE, CARD, DIM, GREEN, GREY, INK, RED, TEXT, TRACK, Screen

HEADER, RAW, MAPPED, FOOT = (
    Rect(16, 16, 948, 76),
    Rect(16, 104, 466, 456),
    Rect(498, 104, 466, 456),
    Rect(16, 602, 948, 24),
)


def show(profile: Path | None = None) -> tuple[list[str], bool]:
    """Until the window is closed. Returns what there is to say, and whether any of it is a fault."""
    with closing(Screen("dagger controls")) as screen:
        panel, clock = Panel(screen, Devices(profile)), pygame.Clock()
        while panel.update():
            panel.paint()
            clock.tick(60)
        return panel.report()


class Panel:
    def __init__(self, screen: Screen, devices: Devices) -> None:
        self._screen, self._devices, self._turn = screen, devices, 0
        self._calibration: Calibration | None = None
        self._amounts: dict[str, float] = {}
        self._moved: dict[Device | None, set[str]] = {}
        self._saved: list[str] = []

    @property
    def _device(self) -> Device | None:
        plugged = list(self._devices.plugged.values())
        return plugged[self._turn % len(plugged)] if plugged else None

    def update(self) -> bool:
        """Returns whether to go on."""
        events = pygame.event.get()
        pressed = {event.key for event in events if event.type == pygame.KEYDOWN}
        if self._devices.read(events):
            self._calibration = None
        if any(event.type == pygame.QUIT for event in events) or (pygame.K_ESCAPE in pressed and not self._calibration):
            return False
        self._turn += pygame.K_TAB in pressed
        if calibration := self._calibration:
            calibration.look(
                {(one.name, name): value for one in self._devices.plugged.values() for name, value in one.raw.items()}
            )
            if calibration.left and pressed & {pygame.K_RETURN, pygame.K_KP_ENTER}:
                calibration.confirm()
            if not calibration.left:
                self._keep(calibration)
            self._calibration = calibration if calibration.left and pygame.K_ESCAPE not in pressed else None
        elif pygame.K_c in pressed and self._device:
            self._calibration = Calibration()
        device = self._device
        self._amounts = self._devices.amounts(device) if device else keys_down(events)
        self._moved.setdefault(device, set()).update(name for name, amount in self._amounts.items() if amount > 0.5)
        return True

    def _keep(self, calibration: Calibration) -> None:
        if not calibration.bindings.keys() & set(AMOUNTS):
            self._saved.append("Nothing was saved, since no driving control was moved.")
            return
        self._saved.append(f"Saved {(profile := calibration.profile()).save()}")
        for turn, device in enumerate(self._devices.plugged.values()):
            if device.name == profile.device:
                device.profile, self._turn, self._moved[device] = profile, turn, set(profile.bindings)

    def report(self) -> tuple[list[str], bool]:
        lines, faults = [], self._devices.faults()
        for device in self._devices.plugged.values():
            bindings = device.profile.bindings if device.profile else {}
            dead = [
                f"{name} ({one.input})" for name, one in bindings.items() if name not in self._moved.get(device, ())
            ]
            if bindings:
                lines.append(
                    f"{device.name}: " + (f"never moved: {', '.join(dead)}." if dead else "every control works.")
                )
        none = (
            [] if self._devices.plugged else ["No pad or wheel is plugged in, so dagger drive will use the keyboard."]
        )
        return [*self._saved, *none, *lines, *faults], bool(faults)

    def paint(self) -> None:
        screen, device = self._screen, self._device
        screen.canvas.fill(BACK)
        self._header(device)
        for card, title in ((RAW, "RAW"), (MAPPED, "MAPPED")):
            screen.box(CARD, card)
            screen.text(title, 12, DIM, topleft=(card.left + 16, card.top + 14))
        if device:
            self._raw(device)
        self._mapped(device)
        faults = self._devices.faults()
        said = "".join((faults or self._saved)[-1:]) * (not self._calibration)
        screen.text(said, 14, RED if faults else GREEN, 948, midleft=(FOOT.left, RAW.bottom + 21))
        keys = [("C", "calibrate"), ("Tab", "next device"), ("Esc", "finish")]
        screen.keys(
            [("Enter", "confirm, or leave this one to the keyboard"), ("Esc", "cancel")] if self._calibration else keys,
            FOOT,
        )
        screen.flip()

    def _header(self, device: Device | None) -> None:
        if calibration := self._calibration:
            title, moved = PROMPTS[calibration.left[0]], calibration.moved
            step = f"Step {len(CONTROLS) - len(calibration.left) + 1} of {len(CONTROLS)}."
            detail = (
                f"{moved[1].capitalize()} of {moved[0]} moved. Let go, and press Enter."
                if moved
                else calibration.remark or step
            )
        elif device:
            title = device.name
            detail = "Move each control, and see it answer." if device.profile else "It has no profile yet. Press C."
        else:
            title, detail = "Keyboard", "No pad or wheel is plugged in. Plug one in at any time."
        self._screen.box(AMBER if calibration else BLUE, HEADER)
        self._screen.text(title, 24, INK, 916, topleft=(HEADER.left + 16, HEADER.top + 14))
        self._screen.text(detail, 15, INK, 916, topleft=(HEADER.left + 16, HEADER.top + 47))

    def _raw(self, device: Device) -> None:
        screen, top = self._screen, RAW.top + 40
        axes = {name: value for name, value in device.raw.items() if name.startswith("axis")}
        pitch = min(28, 250 // max(len(axes), 1))
        for name, value in axes.items():
            bar = Rect(RAW.left + 84, top, 306, pitch // 2)
            screen.text(name, 13, DIM, midleft=(RAW.left + 16, bar.centery))
            screen.bar(bar, value, BLUE, centred=True)
            screen.text(f"{value:+.2f}", 13, TEXT, midright=(RAW.right - 16, bar.centery))
            top += pitch
        x, top = RAW.left + 16, top + 8
        for name, value in device.raw.items():
            caption, width = name.removeprefix("button "), 30 if name.startswith("button") else 92
            x, top = (RAW.left + 16, top + 28) if x + width > RAW.right - 12 else (x, top)
            if name not in axes and top < RAW.bottom - 28:
                screen.box(BLUE if value else TRACK, cap := Rect(x, top, width, 24), 5)
                screen.text(caption, 12, INK if value else DIM, center=cap.center)
                x += width + 4

    def _mapped(self, device: Device | None) -> None:
        screen, profile = self._screen, device and device.profile
        bindings = self._calibration.bindings if self._calibration else profile.bindings if profile else {}
        for i, name in enumerate(CONTROLS):
            bar, binding = Rect(MAPPED.left + 104, MAPPED.top + 42 + 34 * i, 170, 14), bindings.get(name)
            source = (
                f"{binding.label or binding.input}" if binding else "" if self._calibration else f"key: {KEYS[name][0]}"
            )
            screen.text(name.replace("_", " "), 13, TEXT, midleft=(MAPPED.left + 16, bar.centery))
            screen.bar(bar, None if self._calibration else self._amounts[name], AMBER)
            screen.text(source, 13, DIM, 100, midleft=(bar.right + 14, bar.centery))
            if (binding or not device) and not self._calibration:
                works = name in self._moved[device]
                screen.text(
                    "works" if works else "not moved",
                    12,
                    GREEN if works else GREY,
                    midright=(MAPPED.right - 16, bar.centery),
                )
