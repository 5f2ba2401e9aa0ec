"""What the driving window looks like."""

from collections.abc import Callable, Sequence

import numpy as np
import pygame
from pygame import Rect

from dagger.config import Driving
from dagger.live import console as said
from dagger.live.console import Scene, View
from dagger.spaces import Array
from dagger_experts.human.profiles import TAKE_OVER
from dagger_experts.human.screen import AMBER, BACK, BLUE, CARD, DIM, GREEN, GREY, INK, RED, TEXT, TRACK, Screen

HEADER, PICTURE, LEGEND = Rect(16, 16, 648, 44), Rect(20, 72, 640, 480), Rect(16, 572, 948, 52)
GAUGES, DOUBT, COUNTS, STATUS = (
    Rect(680, top, 284, height) for top, height in ((16, 164), (192, 144), (348, 124), (484, 72))
)
DOUBTS = 120  # pictures over which doubt is plotted
_SCENES = {
    Scene.LEARNER: ("THE LEARNER DRIVES", BLUE),
    Scene.PERSON: ("YOU DRIVE", AMBER),
    Scene.DEMONSTRATION: ("YOU DEMONSTRATE", AMBER),
    Scene.RUN_UP: ("REPLAY: GET READY", BLUE),
    Scene.CUE: ("TAKE OVER NOW", RED),
    Scene.SEARCHING: ("THE LEARNER DRIVES ALONE", GREY),
    Scene.WAITING: ("NOBODY DRIVES", GREY),
    Scene.PAUSED: ("PAUSED", GREY),
}
_TAKING_OVER = {"hold": "hold to take over", "toggle": "take over, hand back", "move": "hand back (moving takes over)"}


class Dashboard:
    def __init__(self, screen: Screen, wish: Driving, label: Callable[[str], str]) -> None:
        """`label` says what to press for a control."""
        self._screen, self._wish, self._label = screen, wish, label
        self._veil = pygame.Surface(PICTURE.size).convert()
        self._veil.set_alpha(150)

    def paint(
        self, view: View, picture: pygame.Surface, gauges: Sequence[Array | None], doubts: Sequence[float], device: str
    ) -> None:
        """`gauges` are the learner's steering and pedal, and the driver's."""
        self._screen.canvas.fill(BACK)
        self._stage(view, picture)
        for card in (GAUGES, DOUBT, COUNTS, STATUS):
            self._screen.box(CARD, card)
        self._gauges(view, gauges)
        self._doubt(view, doubts)
        self._counts(view)
        self._status(view, device)
        self._legend()
        self._screen.flip()

    def _stage(self, view: View, picture: pygame.Surface) -> None:
        screen, (who, colour) = self._screen, _SCENES[view.scene]
        if self._wish.expert is not None:
            who = who.replace("YOU DRIVE", "THE EXPERT DRIVES").replace("YOU DEMONSTRATE", "THE EXPERT DEMONSTRATES")
        screen.box(colour, HEADER)
        screen.text(who, 22, INK, midleft=(HEADER.left + 16, HEADER.centery + 1))
        if view.progress is not None:
            screen.bar(Rect(HEADER.right - 216, HEADER.centery - 6, 200, 12), view.progress, TEXT)
        screen.box(colour, PICTURE.inflate(8, 8), 6)
        screen.box(INK, PICTURE, 0)
        screen.picture(picture, PICTURE)
        if view.title:
            screen.canvas.blit(self._veil, PICTURE)
            screen.text(view.title, 36, TEXT, center=(PICTURE.centerx, PICTURE.top + 180))
            screen.text(view.detail, 18, TEXT, center=(PICTURE.centerx, PICTURE.top + 228))
        if view.scene is Scene.PAUSED:
            drives = view.driver_has_it and self._wish.expert is None
            onward = f"Press {self._label(said.PAUSE)}{', and drive' * drives}"
            screen.text(onward, 22, AMBER, center=(PICTURE.centerx, PICTURE.top + 284))
        if view.remark:
            screen.box(CARD, strip := Rect(PICTURE.centerx - 150, PICTURE.top + 12, 300, 34))
            screen.text(view.remark, 16, GREEN, 280, center=strip.center)
        if view.warning:
            screen.box(RED, strip := Rect(PICTURE.left, PICTURE.bottom - 28, PICTURE.width, 28), 0)
            screen.text(view.warning, 14, INK, 620, center=strip.center)

    def _gauges(self, view: View, gauges: Sequence[Array | None]) -> None:
        screen, driver = self._screen, "you" if self._wish.expert is None else "expert"
        learner = gauges[0] if "learner" in self._wish.cues else None
        at_the_wheel = view.driver_has_it
        for axis, (title, ends) in enumerate((("STEERING", "left  |  right"), ("PEDAL", "brake  |  throttle"))):
            top = GAUGES.top + 14 + 76 * axis
            screen.text(title, 12, DIM, topleft=(GAUGES.left + 14, top))
            low, high = ends.split("  |  ")
            screen.text(low, 11, GREY, topright=(GAUGES.left + 168, top + 1))
            screen.text(high, 11, GREY, topleft=(GAUGES.left + 184, top + 1))
            rows = (("learner", learner, BLUE, not at_the_wheel), (driver, gauges[1], AMBER, at_the_wheel))
            for i, (name, values, colour, drives) in enumerate(rows):
                bar = Rect(GAUGES.left + 82, top + 22 + 22 * i, 188, 14)
                screen.text(name, 13, colour if drives else DIM, midleft=(GAUGES.left + 14, bar.centery))
                shade = colour if drives else (colour[0] * 3 // 5, colour[1] * 3 // 5, colour[2] * 3 // 5)
                screen.bar(bar, None if values is None else float(values[axis]), shade, centred=True)

    def _doubt(self, view: View, doubts: Sequence[float]) -> None:
        screen, plot = self._screen, Rect(DOUBT.left + 14, DOUBT.top + 36, DOUBT.width - 28, DOUBT.height - 50)
        screen.text("DOUBT", 12, DIM, topleft=(plot.left, DOUBT.top + 14))
        if "doubt" not in self._wish.cues or len(doubts) < 2:
            screen.text(
                "not shown" if "doubt" not in self._wish.cues else "while a policy drives", 13, GREY, center=plot.center
            )
            return
        # Doubt spans orders of magnitude. This scale has the threshold in the middle, and never runs out.
        values, middle = np.sqrt(doubts), np.sqrt(view.risk_threshold or 2 * np.mean(doubts) or 1)
        heights = plot.bottom - plot.height * values / (values + middle)
        line = list(
            zip(np.linspace(plot.left, plot.right, DOUBTS)[-len(doubts) :].tolist(), heights.tolist(), strict=True)
        )
        risky = view.risk_threshold is not None and doubts[-1] > view.risk_threshold
        if view.risk_threshold:
            screen.box((58, 36, 42), (*plot.topleft, plot.width, plot.height // 2), 0)
            pygame.draw.line(screen.canvas, RED, plot.midleft, plot.midright)
            screen.text("above the risk threshold", 11, RED, topleft=(plot.left + 5, plot.top + 3))
        verdict = "no threshold yet" if view.risk_threshold is None else "RISKY" if risky else "calm"
        screen.text(verdict, 12, RED if risky else DIM, topright=(plot.right, DOUBT.top + 14))
        pygame.draw.line(screen.canvas, TRACK, plot.bottomleft, plot.bottomright)
        for lift in (0, 1):
            pygame.draw.aalines(screen.canvas, BLUE, False, [(x, y - lift) for x, y in line])
        pygame.draw.circle(screen.canvas, RED if risky else BLUE, line[-1], 5)

    def _counts(self, view: View) -> None:
        shown = {"labels": f"{view.labels:,}", "take-overs": f"{view.takeovers:,}"}
        shown["autonomy"] = _percent(view.autonomy if self._wish.method == "hg" else None)
        shown["success alone"] = _percent(view.success)
        for i, (name, value) in enumerate(shown.items()):
            left, top = COUNTS.left + 14 + 138 * (i % 2), COUNTS.top + 12 + 54 * (i // 2)
            self._screen.text(value if "counts" in self._wish.cues else "–", 26, TEXT, 124, topleft=(left, top))
            self._screen.text(name, 12, DIM, topleft=(left, top + 29))

    def _status(self, view: View, device: str) -> None:
        total = f" of {_clock(60 * self._wish.minutes)}" if self._wish.minutes else ""
        lines = (
            (f"Policy: {view.policy}", view.learning, GREEN),
            (_clock(view.seconds) + total, f"speed ×{view.speed:g}" * (view.speed != 1), AMBER),
            (f"{self._wish.driver}, {device}", "", DIM),
        )
        for i, (left, right, colour) in enumerate(lines):
            y = STATUS.top + 17 + 19 * i
            used = self._screen.text(right, 12, colour, midright=(STATUS.right - 14, y)).width
            self._screen.text(left, 12, DIM if i == 2 else TEXT, 250 - used, midleft=(STATUS.left + 14, y))

    def _legend(self) -> None:
        wish, label = self._wish, self._label
        meanings = {"left": "steer", "throttle": "throttle", "brake": "brake"}
        meanings = {"left": "drive"} if label("left") == label("throttle") else meanings
        meanings |= {TAKE_OVER: _TAKING_OVER[wish.takeover]} if wish.method == "hg" else {}
        meanings |= {said.PAUSE: "pause", said.ERASE: "erase 3 s", said.UNDO: "restore", said.SLOW: "slow motion"}
        meanings |= (
            {said.RESTART: "retry from further back", said.SKIP: "skip"}
            if wish.method == "rewind"
            else {said.RESTART: "restart"}
        )
        self._screen.keys([(label(name), text) for name, text in (meanings | {said.QUIT: "finish"}).items()], LEGEND)


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


def _clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"
