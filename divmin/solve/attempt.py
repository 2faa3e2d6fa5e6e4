"""What a solver hands back, and the limits within which it works."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from divmin.expressions import Point


class Stop(Enum):
    """Why a solver stopped. It is the solver's own word, and no status rests on it."""

    CONVERGED = "converged"
    INACCURATE = "stopped short of its tolerance"
    INFEASIBLE = "found no feasible point"
    UNBOUNDED = "found the objective unbounded"
    DUAL_UNBOUNDED = "found the dual unbounded"
    CONTRADICTION = "found that the equalities contradict each other"
    STALLED = "stalled"
    STEP_LIMIT = "reached its limit of steps"
    OUT_OF_TIME = "ran out of time"
    NO_START = "had no starting point"
    FAILED = "failed"


@dataclass(frozen=True, eq=False)
class Attempt:
    """One run of one solver. Its value is its own word, and its points are only candidates.

    ``heading`` is the direction in which the dual point was still moving, if it did not settle.
    """

    route: str
    stop: Stop
    value: float | None = None
    primal: tuple[Point, ...] = field(default=(), repr=False)
    dual: tuple[Point, ...] = field(default=(), repr=False)
    trace: Any = field(default=None, repr=False)
    heading: Point | None = field(default=None, repr=False)
    detail: str = ""

    def __str__(self) -> str:
        detail = f" ({self.detail})" if self.detail else ""
        value = "" if self.value is None else f", value {self.value:.10g}"
        return f"{self.route}: {self.stop.value}{detail}{value}"


@dataclass(frozen=True)
class Clock:
    """The time that is left, and who is told of each event and of the share of the work that is done."""

    limit: float = float("inf")
    listener: Callable[[str, float], None] = lambda *_: None
    start: float = field(default_factory=time.monotonic)

    @property
    def remaining(self) -> float:
        return self.limit - (time.monotonic() - self.start)

    @property
    def expired(self) -> bool:
        return self.remaining <= 0

    def report(self, message: str, fraction: float = 0.0) -> None:
        self.listener(message, fraction)

    def part(self, low: float, high: float, prefix: str = "") -> Clock:
        """The clock of a task that takes the work from one share to another."""

        def listener(message: str, fraction: float) -> None:
            self.listener(prefix + message, low + fraction * (high - low))

        return Clock(self.limit, listener, self.start)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
