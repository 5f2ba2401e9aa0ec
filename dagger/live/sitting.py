"""A sitting's episodes: those driven in real time, those unattended, and what comes between them."""

import math

import numpy as np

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
        self.steps = self._flawless = 0
        self._started = False
        episodes.envs.alive = desk.breathe

    def play(self) -> None:
        """Until it is `Over`."""
        while True:
            self._desk.heed_limits()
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
            left = self._wish.demonstration * (1 - self._course.tally.labels / self._course.demonstration)
            return f"First show it how: you drive for {left:.0f} seconds."
        if self._rewinds:
            return "You get only its failures: a short replay, and then you drive."
        return "The learner drives. Take over when it is about to go wrong."

    def _close_round(self) -> None:
        course = self._course
        if self._shows_how:
            if course.tally.labels >= course.demonstration:
                self._learn("Learning from your demonstration")
        elif not self._case_is_due:
            course.close_round(course.quota)
            if self._rewinds and course.routes.repeat:  # or the same failures would come again
                self._learn("Learning")

    def _learn(self, title: str) -> None:
        """Wait for a policy that has had every label."""
        while self._course.fitting or self._course.close_round(1):
            self._desk.rest(FRAME, title)

    def _begin(self) -> None:
        course, episodes = self._course, self._episodes
        if not self._case_is_due:  # a case is replayed by the policy that failed
            if course.routes.all_driven and not self._wish.minutes:
                raise Over("Every route has been driven.")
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
            if not (self._course.close_round(1) or self._course.fitting or self._course.ready):
                if not self._desk.console.shows:
                    raise Over(f"It found no failure in {FLAWLESS} episodes.")
                self._desk.pause(
                    f"No failure in {FLAWLESS} episodes", "You may be done. Go on to look for more.", "flawless"
                )

    def _attended(self) -> None:
        desk, course = self._desk, self._course
        desk.heeded = {RESTART, SKIP} if self._is_case else {RESTART}
        desk.rest(BEFORE * (self._started and not self._is_case), "Get ready", self._briefing)
        desk.pacer.restart()
        self._stage(False)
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
            if self._shows_how and course.tally.labels >= course.demonstration:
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
                course.heed_drops()
            if RESTART in requests:
                rewinds.retry(0)
            elif SKIP in requests:
                rewinds.due.clear()
        elif not requests:
            course.routes.ended(outcome)
        if not outcome:
            course.scribe.page.recorder.cut()
            self._episodes.rows = self._episodes.rows._replace(running=np.zeros(1, bool))

    def _follow(self, tick: Tick) -> None:
        desk, view, drove = self._desk, self._desk.view, bool(tick.choice.expert_drove[0])
        desk.moved = not tick.result.crashed  # an env that was just rebuilt has nothing to show
        self._stage(drove)
        view.answer = tick.answer.action[0] if drove else None
        if not self._episodes.demonstrating:
            view.proposal, view.doubt = tick.proposal.action[0], float(tick.proposal.doubt[0])
            if not drove and view.doubt > (self._course.risk_threshold or math.inf):
                desk.alarm()

    def _stage(self, drove: bool) -> None:
        scene, progress = Scene.PERSON if drove else Scene.LEARNER, None
        if self._shows_how:
            scene, progress = Scene.DEMONSTRATION, self._course.tally.labels / self._course.demonstration
        elif self._wish.method == "bc":
            scene = Scene.DEMONSTRATION
        elif rewinds := self._rewinds:
            steps, cue, given, owed = rewinds.rows.steps[0], rewinds.cue[0], rewinds.given[0], rewinds.owed[0]
            scene = Scene.RUN_UP if steps < cue else Scene.PERSON if drove else Scene.CUE
            progress = float(steps / cue if steps < cue else given / max(given + owed, 1))
        self._desk.stage(scene, progress=progress)
