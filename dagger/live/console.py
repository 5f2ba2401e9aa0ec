"""What stands between a sitting and its driver: a window and devices, or nothing."""

from dataclasses import dataclass
from enum import Enum, auto

from dagger.spaces import Array

# What `poll` can report. The first line is about the wheel, and the second holds commands.
HELD, FREE, PRESS, MOVE, TOUCH, REST = "held", "free", "press", "move", "touch", "rest"
PAUSE, SLOW, RESTART, ERASE, UNDO, SKIP, QUIT = "pause", "slow", "restart", "erase", "undo", "skip", "quit"
UNPLUGGED, UNFOCUSED = "unplugged", "unfocused"


class Scene(Enum):
    LEARNER = auto()
    PERSON = auto()
    DEMONSTRATION = auto()
    RUN_UP = auto()
    CUE = auto()
    SEARCHING = auto()
    WAITING = auto()
    PAUSED = auto()


@dataclass
class View:
    """All that there is to show."""

    scene: Scene = Scene.PAUSED
    title: str = ""  # over the picture, while nothing moves
    detail: str = ""
    remark: str = ""  # on the last command
    warning: str = ""
    progress: float | None = None  # of the demonstration, the run-up or the stretch
    driver_has_it: bool = False  # the wheel, or will have after a pause
    proposal: Array | None = None
    answer: Array | None = None  # of a scripted driver
    doubt: float | None = None
    risk_threshold: float | None = None
    labels: int = 0
    takeovers: int = 0
    autonomy: float | None = None  # from 0 to 1
    success: float | None = None  # of the newest policy in validation
    policy: str = "none"
    learning: str = ""  # what the background is doing
    seconds: float = 0.0
    speed: float = 1.0


class Console:
    """With nobody there: it shows nothing, and ends each pause at once."""

    device = "none"
    shows = False

    def __init__(self) -> None:
        self._paused = False

    def poll(self) -> set[str]:
        """What has happened since the last call, and how the controls stand."""
        paused, self._paused = self._paused, False
        return {PAUSE} if paused else set()

    def action(self) -> Array:
        """What the controls say, as the env's action. It is called once a step."""
        raise NotImplementedError

    def show(self, view: View, moved: bool) -> None:
        """The env has `moved` if its last picture is out of date."""
        self._paused = view.scene is Scene.PAUSED

    def rumble(self) -> None:
        """Doubt has passed the risk threshold."""

    def close(self) -> None:
        pass
