"""A sitting's episodes: those driven in real time, those unattended, and what comes between them."""

import math

from dagger.config import Driving
from dagger.envs.outcomes import FAILURE, SAVED, SUCCESS, TIMEOUT
from dagger.episodes import Limits
from dagger.live.console import RESTART, SKIP, Scene
from dagger.live.course import Course
from dagger.live.desk import FRAME, Desk, Over
from dagger.live.person import ALWAYS, ON_CUE, Person
from dagger.rewind import Rewinds
from dagger.rollout import Rollout, Tick

ROOM = 2**31  # a sitting's rounds end on no exact count
BEFORE, AFTER, AFTER_CASE = 0.7, 0.8, 0.5  # s for which an episode's first and last pictures stand
FLAWLESS = 100  # unattended episodes in a row with no failure, after which it asks whether to go on
_ENDINGS = {SUCCESS: "Finished", FAILURE: "Failed", TIMEOUT: "Out of time", SAVED: "Saved"}


class Sitting:
    def __init__(self, wish: Driving, rollout: Rollout, course: Course, desk: Desk) -> None:
        self._wish, self._rollout, self._course, self._desk = wish, rollout, course, desk
        self._episodes = episodes = rollout.episodes
        self._rewinds = episodes if isinstance(episodes, Rewinds) else None
        self._demonstration = math.ceil(wish.demonstration * episodes.envs.hz)
        self.steps = self._flawless = 0
        self._started = False
        episodes.envs.alive = desk.breathe

    def play(self) -> None:
        """Until it is `Over`."""
        while True:
            self._close_round()
            self._begin()
            if not self._started:
                self._desk.pause("Ready", self._briefing, "start")
            self._unattended() if self._searches else self._attended()
            self._started = True

    @property
    def _shows_how(self) -> bool:
        """The driver demonstrates, for a first policy to take over from."""
        return self._episodes.demonstrating and self._wish.method != "bc"

    @property
    def _is_case(self) -> bool:
        return bool(self._rewinds and self._rewinds.cases[0])

    @property
    def _case_is_due(self) -> bool:
        return bool(self._rewinds and self._rewinds.due)

    @property
    def _searches(self) -> bool:
        return bool(self._rewinds) and not (self._shows_how or self._is_case)

    @property
    def _briefing(self) -> str:
        if self._wish.method == "bc":
            return "You drive, and every step is a label."
        if self._shows_how:
            return f"First show it how: you drive for {self._wish.demonstration:g} seconds."
        if self._rewinds:
            return "You get only its failures: a short replay, and then you drive."
        return "The learner drives. Take over when it is about to go wrong."

    def _close_round(self) -> None:
        course = self._course
        if not self._case_is_due:
            course.close_round(self._demonstration if self._shows_how else course.quota)
        while self._shows_how and course.fitting:
            self._desk.rest(FRAME, "Learning from your demonstration")

    def _begin(self) -> None:
        course, episodes = self._course, self._episodes
        if not self._case_is_due:  # a case is replayed by the policy that failed
            if course.routes.all_driven and not self._wish.minutes:
                raise Over
            if course.swap():
                self._desk.remark(f"New policy: {course.version}")
        episodes.starts = episodes.starts._replace(first_seed=course.routes.next - episodes.starts.next)
        self._rollout.begin(ROOM)
        episodes.limits = course.limits if self._searches else Limits(course.limits.steps)  # a driver may stand still
        if isinstance(person := self._rollout.expert, Person):
            person.way = ON_CUE if self._is_case else self._wish.takeover
            person.way = ALWAYS if self._shows_how or self._wish.method == "bc" else person.way
        view, self._desk.moved = self._desk.view, not (self._searches and self._started)
        view.proposal = view.answer = view.doubt = None
        course.describe(self._desk.console.device, view.speed)

    def _unattended(self) -> None:
        detail = f"None in the last {self._flawless} episodes" * (self._flawless > 1)
        self._desk.stage(Scene.SEARCHING, "Looking for a failure", detail)
        while self._episodes.rows.running[0]:
            self._course.add(tick := self._rollout.step(ROOM))
            self._desk.breathe()
        self._course.routes.ended(tick.ended[0].outcome)
        self._flawless = 0 if self._case_is_due else self._flawless + 1
        if self._flawless >= FLAWLESS:
            self._flawless = 0
            if not self._course.close_round(1):
                self._desk.pause(
                    f"No failure in {FLAWLESS} episodes", "You may be done. Go on to look for more.", "flawless"
                )

    def _attended(self) -> None:
        desk, course = self._desk, self._course
        desk.heeded = {RESTART, SKIP} if self._is_case else {RESTART}
        desk.rest(BEFORE * (self._started and not self._is_case), "Get ready", self._briefing)
        desk.pacer.restart()
        desk.stage(*self._scene(False))
        began, outcome = math.inf, None
        while not outcome and desk.wait_for_step():
            began = min(began, course.seconds)
            course.add(tick := self._rollout.step(ROOM), course.seconds - began)
            course.describe(desk.console.device, desk.view.speed)
            self._follow(tick)
            self.steps += 1
            if self.steps == self._wish.steps:
                raise Over
            outcome = tick.ended[0].outcome if tick.ended else None
            if self._shows_how and course.fresh_labels >= self._demonstration:
                break
            if not (self._rewinds or self._shows_how or outcome or desk.view.scene is Scene.PERSON):
                course.close_round(course.quota)
        if outcome:
            again = "It comes again, from further back." * self._case_is_due
            desk.rest(AFTER_CASE if self._is_case else AFTER, _ENDINGS.get(outcome, "Episode over"), again)
        self._end(outcome)

    def _end(self, outcome: str | None) -> None:
        """An episode with no `outcome` is cut off."""
        course, rewinds, requests = self._course, self._rewinds, self._desk.requests
        self._desk.requests, self._desk.heeded = set(), set()
        for request in requests:
            course.note(request)
        if rewinds and self._is_case:
            if RESTART in requests or (SKIP in requests and not outcome):
                rewinds.drop(0, min(requests))
                course.tally.drop(course.episode)
            if RESTART in requests:
                rewinds.retry(0)
            elif SKIP in requests:
                rewinds.due.clear()
        elif not requests:
            course.routes.ended(outcome)
        if not outcome:
            course.scribe.page.recorder.cut()
            self._episodes.abandon()

    def _follow(self, tick: Tick) -> None:
        desk, view, drove = self._desk, self._desk.view, bool(tick.choice.expert_drove[0])
        desk.moved = True
        desk.stage(*self._scene(drove))
        view.answer = tick.answer.action[0] if drove else None
        if not self._episodes.demonstrating:
            view.proposal, view.doubt = tick.proposal.action[0], float(tick.proposal.doubt[0])
            if not drove and view.doubt > (self._course.risk_threshold or math.inf):
                desk.alarm()

    def _scene(self, drove: bool) -> tuple[Scene, str, str, float | None]:
        if self._shows_how:
            return Scene.DEMONSTRATION, "", "", max(self._course.fresh_labels, 0) / self._demonstration
        if not (self._rewinds and self._is_case):
            return (
                Scene.DEMONSTRATION if self._wish.method == "bc" else Scene.PERSON if drove else Scene.LEARNER,
                "",
                "",
                None,
            )
        steps, cue, given, owed = (
            int(counts[0])
            for counts in (self._episodes.rows.steps, self._rewinds.cue, self._rewinds.given, self._rewinds.owed)
        )
        if steps < cue:
            return Scene.RUN_UP, "", "", steps / cue
        return Scene.PERSON if drove else Scene.CUE, "", "", given / max(given + owed, 1)
