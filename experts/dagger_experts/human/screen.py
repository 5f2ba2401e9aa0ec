"""A window to paint on, and the few shapes that ours are made of."""

import os
from functools import cache, lru_cache
from typing import Any

import pygame

from dagger.errors import DaggerError

Colour = tuple[int, int, int]
SIZE = (980, 640)
FINE = 3
BACK, CARD, TRACK = (15, 18, 24), (27, 32, 41), (48, 55, 68)
TEXT, DIM, INK = (236, 239, 244), (146, 156, 172), (12, 14, 18)
BLUE, AMBER, RED, GREEN, GREY = (84, 170, 255), (255, 190, 40), (255, 99, 88), (96, 208, 138), (108, 118, 136)


class Screen:
    """Painting is always at `SIZE`, and is scaled to the window."""

    def __init__(self, title: str) -> None:
        try:
            pygame.display.init()
            if pygame.display.get_driver() in ("offscreen", "dummy") and not os.environ.get("SDL_VIDEODRIVER"):
                pygame.display.quit()
                raise pygame.error("none was found")
            if pygame.display.get_driver() == "x11":  # twenty times as quick with no GPU; Wayland cannot do without
                os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
            pygame.display.set_mode(SIZE, pygame.RESIZABLE)
        except pygame.error as error:
            raise DaggerError(
                f"There is no display to open a window on ({error}). Run this on a desktop, or over ssh -X."
            ) from None
        pygame.font.init()
        _font.cache_clear()  # an env may have shut pygame down since
        self._title, self.canvas = title, pygame.Surface(SIZE).convert()

    def flip(self) -> None:
        window = pygame.display.get_surface()
        assert window
        if pygame.display.get_caption()[0] != self._title:  # envs set their own
            pygame.display.set_caption(self._title)
        if window.size != SIZE:
            window.fill(BACK)
        _fit(window, self.canvas, window.get_rect())
        pygame.display.flip()

    def close(self) -> None:
        pygame.display.quit()

    def box(self, colour: Colour, rect: Any, radius: int = 8, width: int = 0) -> None:
        pygame.draw.rect(self.canvas, colour, rect, width, radius)

    def text(self, words: str, size: int, colour: Colour, most: int = 600, **at: Any) -> pygame.Rect:
        """It shrinks to fit `most` pixels. `at` is an attribute of a `Rect`."""
        surface = _rendered(words, size, colour, most)
        return self.canvas.blit(surface, surface.get_rect(**at))

    def bar(self, rect: pygame.Rect, value: float | None, colour: Colour, centred: bool = False) -> None:
        """From 0 to 1, or from -1 to 1."""
        self.box(TRACK, rect, 4)
        zero = rect.centerx if centred else rect.left
        if value is not None:
            end = zero + round(min(max(value, -centred), 1) * (rect.right - zero))
            self.box(colour, (min(zero, end), rect.top, abs(end - zero), rect.height), 4)
        if centred:
            self.box(DIM if value is None else colour, (zero - 1, rect.top - 2, 2, rect.height + 4), 0)

    def picture(self, surface: pygame.Surface, rect: pygame.Rect) -> None:
        _fit(self.canvas, surface, rect)

    def keys(self, pairs: list[tuple[str, str]], rect: pygame.Rect) -> None:
        """Keys and what they do, in lines."""
        x, y = rect.topleft
        for key, meaning in pairs:
            width = _rendered(key, 13, TEXT, 150).width + 14
            if x + width + _rendered(meaning, 13, DIM, 600).width + 6 > rect.right:
                x, y = rect.left, y + 28
            self.box(TRACK, cap := pygame.Rect(x, y, width, 22), 5)
            self.text(key, 13, TEXT, 150, center=cap.center)
            x = self.text(meaning, 13, DIM, midleft=(cap.right + 6, cap.centery)).right + 16


def _fit(target: pygame.Surface, source: pygame.Surface, rect: pygame.Rect) -> None:
    place = source.get_rect().fit(rect)
    target.blit(source if place.size == source.size else pygame.transform.smoothscale(source, place.size), place)


@cache
def _font(size: int) -> pygame.font.Font:
    return pygame.font.Font(pygame.font.get_default_font(), size)


@lru_cache(512)
def _rendered(words: str, size: int, colour: Colour, most: int) -> pygame.Surface:
    """Drawn large and then reduced, since the font's small sizes are unevenly spaced."""
    large = _font(FINE * size).render(words, True, colour)
    surface = pygame.transform.smoothscale_by(large, max(min(1 / FINE, most / max(large.width, 1)), 0.7 / FINE))
    return surface.subsurface(surface.get_rect().clip((0, 0, most, surface.height)))
