"""The driver's side of a sitting: the time that passes for them, what they see, and their commands."""

import math
from collections import deque

from dagger.config import Driving
from dagger.live import console as said
from dagger.live.console import Console, Scene, View
from dagger.live.course import Course
from dagger.live.pacer import Clock, Pacer
from dagger.live.person import Person

FRAME = 1 / 30  # s between looks at the controls while no step is due
STALE = 0.1  # s without a picture, after which one is drawn though it may make a step late
SPARE = 0.001  # s left between a picture and the next step
REMARK = 2.5  # s that a remark stays
QUIET = 1.0  # s between rumbles, at least
SLOW_MOTION = 0.5

_HALTS = {
    said.UNPLUGGED: ("Controller unplugged", "Go on once it is back, or with the keyboard."),
    said.UNFOCUSED: ("Paused", "The window lost the keyboard."),
    "disk": ("Waiting for the disk", "Nothing is lost."),
    said.PAUSE: ("Paused", ""),
}


class Over(Exception):
    """The driver has quit, or the sitting has reached the end that its message names."""


class Desk:
    def __init__(
        self, wish: Driving, course: Course, console: Console, person: Person | None, clock: Clock, hz: float
    ) -> None:
        self._wish, self._course, self.console, self._person, self._clock = wish, course, console, person, clock
        self._hz, self.view, self.pacer = hz, View(speed=wish.speed), Pacer(clock.now, hz * wish.speed)
        self.requests: set[str] = set()  # commands that end the episode, which any wait gives way to
        self.heeded: set[str] = set()  # those that make sense just now
        self.moved = False  # the env has, since its last picture
        self._counted = self._drawn = self._remarked = clock.now()
        self._draw_seconds, self._alarmed = 0.0, -math.inf
        self._draws: deque[float] = deque(maxlen=30)

    def stage(self, scene: Scene, title: str = "", detail: str = "", progress: float | None = None) -> None:
        self.view.scene, self.view.title, self.view.detail, self.view.progress = scene, title, detail, progress

    def remark(self, text: str) -> None:
        self.view.remark, self._remarked = text, self._clock.now()

    def alarm(self) -> None:
        """Doubt is above the threshold. It rumbles as that begins."""
        if self._clock.now() - self._alarmed > QUIET:
            self.console.rumble()
        self._alarmed = self._clock.now()

    def wait_for_step(self) -> bool:
        """Draw what there is time for, and read the controls last, so that the step acts on them at once.

        Returns whether the step is to be taken.
        """
        now, pacer = self._clock.now, self.pacer
        while not self.requests:
            if pacer.due - now() > self._draw_seconds or now() - self._drawn > max(STALE, 3 * self._draw_seconds):
                self._draw()
            last = pacer.due - now() < FRAME + 2 * self._draw_seconds
            self._sleep(pacer.due - now() if last else FRAME)
            if self._attend(moving=True):
                pacer.restart()
            elif last and not self.requests:
                pacer.step()
                return True
        return False

    def rest(self, seconds: float, title: str, detail: str = "") -> None:
        end = self._course.seconds + seconds
        while self._course.seconds < end and not self.requests:
            self.stage(Scene.WAITING, title, detail)
            self._draw()
            self._sleep(FRAME)
            self._attend()

    def breathe(self) -> None:
        """Keeps the window alive through work at full speed."""
        if self._clock.now() - self._counted > 2 * FRAME:
            self._draw()
            self._attend()

    def pause(self, title: str, detail: str, cause: str) -> None:
        """Until the driver says to go on. It is not the driver's time."""
        view, began = self.view, self._clock.now()
        before = view.scene, view.title, view.detail, view.progress
        self._course.note("pause", cause=cause)
        while not self.requests:
            self.stage(Scene.PAUSED, title, detail, before[-1])
            self._draw()
            self._sleep(FRAME)
            if said.UNPLUGGED in (events := self._poll(moving=False)):
                title, detail = _HALTS[said.UNPLUGGED]
            elif said.PAUSE in events and not self._course.scribe.behind:
                break
        self._counted = self._clock.now()
        self.stage(*before)
        self._course.note("resume", seconds=round(self._counted - began, 3))

    def see_out(self) -> None:
        """Wait for the last fit, unless the driver quits again."""
        while self._course.fitting and said.QUIT not in self.console.poll():
            self.stage(
                Scene.WAITING, "Learning from the last labels", "They are saved. Quit again to leave it for next time."
            )
            self._draw()
            self._sleep(FRAME)
            self._course.check()

    def heed_limits(self) -> None:
        if self._course.enough:
            raise Over("The run has had its rounds.")
        if self._wish.minutes and self._course.seconds >= 60 * self._wish.minutes:
            raise Over(f"The {self._wish.minutes:g} minutes are over.")

    def _sleep(self, seconds: float) -> None:
        self._clock.sleep_until(self._clock.now() + seconds, self._course.idle)

    def _attend(self, moving: bool = False) -> bool:
        """Count the time, and act on what has happened. Returns whether that was a pause."""
        course, now = self._course, self._clock.now()
        course.scribe.page.seconds += now - self._counted
        self._counted = now
        self.heed_limits()
        events = self._poll(moving)
        while course.scribe.behind and self.view.scene is Scene.SEARCHING:  # nobody is driving
            self._clock.sleep_until(self._clock.now() + FRAME, False)
            self._draw()
            events |= self._poll(moving)
        events |= {"disk"} if course.scribe.behind else set()
        if cause := next((cause for cause in _HALTS if cause in events), None):
            self.pause(*_HALTS[cause], cause)
        return bool(cause)

    def _poll(self, moving: bool) -> set[str]:
        course, view, events = self._course, self.view, self.console.poll()
        course.check()
        if said.QUIT in events:
            raise Over
        if self._person and not events & {said.UNPLUGGED, said.UNFOCUSED}:  # those look like letting go
            self._person.feel(events, moving)
        if said.ERASE in events:
            self.remark(course.tally.erase())
        if said.UNDO in events:
            self.remark(course.tally.undo())
        if said.SLOW in events:
            view.speed = self._wish.speed * (SLOW_MOTION if view.speed == self._wish.speed else 1)
            self.pacer.hz = self._hz * view.speed
            course.note("speed", speed=view.speed)
        self.requests |= events & self.heeded
        return events

    def _draw(self) -> None:
        course, view, began = self._course, self.view, self._clock.now()
        view.labels, view.takeovers, view.autonomy = course.tally.labels, course.tally.takeovers, course.tally.autonomy
        view.seconds, view.policy, view.risk_threshold = course.seconds, course.version, course.risk_threshold
        view.driver_has_it = self._person.drives if self._person else view.answer is not None
        view.success = course.success
        view.learning = "learning" if course.fitting else "a newer one is ready" if course.ready else ""
        view.remark, view.warning = view.remark * (began - self._remarked < REMARK), self.pacer.warning
        self.console.show(view, self.moved)
        self._drawn = self._clock.now()
        if self.moved:  # nine in ten of the latest pictures took no longer
            self._draws.append(self._drawn - began)
            self._draw_seconds = sorted(self._draws)[(len(self._draws) - 1) * 9 // 10] + SPARE
        self.moved = False
