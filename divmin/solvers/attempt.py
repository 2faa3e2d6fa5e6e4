"""What a solver hands back, and the limits within which it works."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from divmin.symbols import Point


@dataclass(frozen=True, eq=False)
class Attempt:
    """One run of one solver. Its status and value are its own word, and its points are only candidates."""

    route: str
    status: str
    value: float | None = None
    primal: tuple[Point, ...] = field(default=(), repr=False)
    dual: tuple[Point, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Clock:
    """The time that is left, and where to report progress."""

    limit: float = float("inf")
    report: Callable[[str], None] = lambda _: None
    start: float = field(default_factory=time.monotonic)

    @property
    def remaining(self) -> float:
        return self.limit - (time.monotonic() - self.start)

    @property
    def expired(self) -> bool:
        return self.remaining <= 0
