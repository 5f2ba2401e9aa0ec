"""Which of a device's inputs works which control: from SDL's list of standard pads, or from a saved file."""

import json
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import pygame
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from dagger import files
from dagger.errors import DaggerError, unknown
from dagger.live import console

TAKE_OVER = "take_over"
AMOUNTS = ("left", "right", "throttle", "brake")
COMMANDS = (console.PAUSE, console.ERASE, console.UNDO, console.SLOW, console.RESTART, console.SKIP, console.QUIT)
CONTROLS = (*AMOUNTS, TAKE_OVER, *COMMANDS)
DIRECTIONS = {1: "up", 2: "right", 4: "down", 8: "left"}  # of a hat, by SDL's bits
REACH = 0.97  # of the travel that counts as all of it
STICK_DEAD = 0.08

# SDL's name for a standard pad's input, and what is printed on it.
_STANDARD = {
    "throttle": ("righttrigger", "RT"),
    "brake": ("lefttrigger", "LT"),
    TAKE_OVER: ("rightshoulder", "RB"),
    console.PAUSE: ("start", "Start"),
    console.ERASE: ("x", "X"),
    console.UNDO: ("b", "B"),
    console.SLOW: ("leftshoulder", "LB"),
    console.RESTART: ("y", "Y"),
    console.SKIP: ("a", "A"),
    console.QUIT: ("back", "Back"),
}
Position = Annotated[float, Field(ge=-1, le=1)]


class Binding(BaseModel):
    """A control goes from 0 to 1 as its input goes from `rest` to `full`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    input: str = Field(pattern=r"^(axis \d+|button \d+|hat \d+ (up|down|left|right))$")
    rest: Position = 0.0
    full: Position = 1.0
    dead: Annotated[float, Field(ge=0, lt=0.9)] = 0.03  # the share of the travel that counts as rest
    device: str | None = None  # another one, as pedals with a plug of their own are
    label: str | None = None

    @field_validator("input", mode="before")
    @classmethod
    def _tidy(cls, text: Any) -> str:
        return " ".join(re.findall(r"[a-z]+|[^a-z\s_]+", str(text).lower()))

    def amount(self, value: float | None) -> float:
        """An input with no value has not been touched, or is not there."""
        travel = 0.0 if value is None else (value - self.rest) / (self.full - self.rest)
        return min(max((travel - self.dead) / (REACH - self.dead), 0.0), 1.0)


class Profile(BaseModel):
    device: str
    bindings: dict[str, Binding]

    def save(self) -> Path:
        text = partial(json.dumps, ensure_ascii=False)
        lines = [f"device = {text(self.device)}"]
        for name, binding in self.bindings.items():
            fields = (f"{key} = {text(value)}" for key, value in binding.model_dump(exclude_defaults=True).items())
            lines.append(f"{name} = {{ {', '.join(fields)} }}")
        files.write(path := saved_path(self.device), "".join(f"{line}\n" for line in lines).encode())
        return path


def saved_path(device: str) -> Path:
    name = re.sub(r"\W+", "-", device.lower()).strip("-")[:100]
    return Path(pygame.system.get_pref_path("dagger", "profiles")) / f"{name or 'device'}.toml"


def read(path: Path) -> Profile:
    table = files.read_toml(path, "profile", 'throttle = { input = "axis 2", rest = 1, full = -1 }')
    device, bindings = str(table.pop("device", "")).strip(), {}
    for name, given in table.items():
        if name not in CONTROLS:
            raise DaggerError(f"In {path}: {unknown('control', name, CONTROLS)}")
        fields = {key.lower(): value for key, value in given.items()} if isinstance(given, dict) else {"input": given}
        try:
            bindings[name] = Binding(**fields)
        except ValidationError as error:
            key, cause = error.errors()[0]["loc"][0], error.errors()[0]["msg"]
            cause = 'It must be like "axis 0", "button 4" or "hat 0 left"' if key == "input" else cause
            raise DaggerError(f"In {path}, {name}'s {key} is {fields.get(str(key))!r}. {cause}.") from None
        if bindings[name].rest == bindings[name].full:
            raise DaggerError(f"In {path}, {name}'s rest and full are the same, so it could never move.")
    if not bindings.keys() & set(AMOUNTS):
        raise DaggerError(f"{path} binds none of {', '.join(AMOUNTS)}. `dagger controls` makes a profile.")
    if len({(b.device, b.input, b.full > b.rest) for b in bindings.values()}) < len(bindings):
        raise DaggerError(f"In {path} two controls have the same input and direction. For left, set full = -1.")
    return Profile(device=device, bindings=bindings)


def standard(device: str, mapping: Mapping[str, str]) -> Profile:
    """From SDL's mapping of a pad, whose entries are such as `b3`, `h0.4`, `a2`, `+a2` (half) and `a2~` (inverted)."""
    bindings = {}
    for name, half in (("left", "-"), ("right", "+")):
        if code := mapping.get(f"{half}leftx"):
            bindings[name] = _decoded(code, "Stick")
        elif code := mapping.get("leftx"):
            whole = _decoded(code, "Stick")
            centred = {"rest": (whole.rest + whole.full) / 2, "full": whole.rest if half == "-" else whole.full}
            bindings[name] = whole.model_copy(update=centred | {"dead": STICK_DEAD})
    bindings |= {name: _decoded(mapping[key], label) for name, (key, label) in _STANDARD.items() if mapping.get(key)}
    return Profile(device=device, bindings=bindings)


def _decoded(code: str, label: str) -> Binding:
    number, _, bit = code.strip("+-~")[1:].partition(".")
    if code[0] == "b":
        return Binding(input=f"button {number}", label=label)
    if code[0] == "h":
        return Binding(input=f"hat {number} {DIRECTIONS[int(bit)]}", label=label)
    rest, full = {"+": (0, 1), "-": (0, -1)}.get(code[0], (-1, 1))[:: -1 if code.endswith("~") else 1]
    return Binding(input=f"axis {number}", rest=rest, full=full, label=label)
