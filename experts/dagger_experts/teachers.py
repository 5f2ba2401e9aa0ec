"""Five PID drivers for a panel. Each is the same brisk driver but for one flaw."""

from typing import ClassVar

from dagger_experts.pid import PID

BRISK = {"speed": 22.0, "cornering": 6.0, "braking": 6.0, "passing": 20.0}


class _Flawed(PID):
    flaw: ClassVar[dict[str, float]]

    def __init__(self, **style: float) -> None:
        super().__init__(**BRISK | self.flaw | style)


class Timid(_Flawed):
    """Never gets up to speed."""

    flaw: ClassVar = {"speed": 13.0}


class Reckless(_Flawed):
    """Hardly slows for bends, and slides off the tight ones."""

    flaw: ClassVar = {"cornering": 25.0}


class Wary(_Flawed):
    """Brakes long before each bend, and crawls through it."""

    flaw: ClassVar = {"cornering": 2.5, "braking": 2.0}


class Hesitant(_Flawed):
    """Creeps past other cars."""

    flaw: ClassVar = {"passing": 3.0}


class Drowsy(_Flawed):
    """Steers and brakes late, and runs into cars."""

    flaw: ClassVar = {"lookahead": 2.5, "braking": 20.0}
