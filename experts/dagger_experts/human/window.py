"""The console of `dagger drive`: the env's picture and the dashboard, and the driver's hands."""

from collections import deque
from dataclasses import replace

import numpy as np
import pygame

from dagger.config import Driving
from dagger.envs.base import Envs
from dagger.errors import log
from dagger.live.console import UNPLUGGED, Console, View
from dagger.spaces import Array
from dagger.video import picture_of
from dagger_experts.human.dashboard import DOUBTS, PICTURE, Dashboard
from dagger_experts.human.hands import Hands
from dagger_experts.human.screen import Screen
from dagger_experts.human.wiring import CHOSEN, Choices, true_hz, wiring_for


class Window(Console):
    shows = True

    def __init__(self, wish: Driving, envs: Envs) -> None:
        self._wish, self._envs, self._wiring = wish, envs, wiring_for(envs.env(0), wish.controls)
        self._discrete = isinstance(self._wiring, Choices)
        envs.hz = true_hz(envs.env(0)) or envs.hz
        envs.start(np.zeros(1, int), np.zeros(1, int))
        picture_of(envs.env(0), "The window")
        self._doubts: deque[float] = deque(maxlen=DOUBTS)
        self._amounts = np.zeros(4)
        self._flick: Array | None = None
        self._faults: list[str] = []
        self._picture = pygame.Surface(PICTURE.size)
        self._open()

    def _open(self) -> None:
        self._screen = Screen("dagger drive")
        self._hands = Hands(self._wish.profile, smooth=not self._discrete)
        self._dashboard = Dashboard(self._screen, self._wish, self._hands.label)

    def _reopened(self) -> bool:
        """Some envs shut all of pygame down when they are closed, as one that has crashed is."""
        if lost := not pygame.display.get_init():
            self._open()
        return lost

    @property
    def device(self) -> str:  # type: ignore[override]
        return self._hands.name if self._wish.expert is None else "none"

    def poll(self) -> set[str]:
        events = ({UNPLUGGED} if self._reopened() else set()) | self._hands.poll()
        before, self._amounts = self._amounts, np.array(list(self._hands.amounts.values()))
        if self._discrete and ((self._amounts > CHOSEN) > (before > CHOSEN)).any():
            self._flick = self._amounts
        return events

    def action(self) -> Array:
        amounts, self._flick = self._meant, None
        return self._wiring.action(amounts)

    @property
    def _meant(self) -> Array:
        """A discrete env may step only once a second, and a flick between two steps must count."""
        return self._amounts if self._flick is None or self._amounts.max() > CHOSEN else self._flick

    def show(self, view: View, moved: bool) -> None:
        self._reopened()
        self._flick = None if view.title else self._flick  # nothing moves under a title
        if moved:
            frame = picture_of(self._envs.env(0), "The window")
            self._picture = pygame.image.frombuffer(frame.data, frame.shape[1::-1], "RGB").convert()
            self._doubts.clear() if view.doubt is None else self._doubts.append(view.doubt)
        faults, before = self._hands.devices.faults(), self._faults
        self._faults = faults
        for fault in set(faults) - set(before):
            log.warning("%s", fault)
        own = self._wiring.action(self._meant) if self._wish.expert is None else view.answer
        gauges = [None if action is None else self._wiring.gauges(action) for action in (view.proposal, own)]
        view = replace(view, warning=view.warning or "".join(faults[:1]))
        self._dashboard.paint(view, self._picture, gauges, list(self._doubts), self._hands.name)

    def rumble(self) -> None:
        if "rumble" in self._wish.cues:
            self._hands.rumble()

    def close(self) -> None:
        self._screen.close()
