"""Who hears of a solve's progress: a function of the user's, standard error, or nobody."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from divmin.errors import ModelError

PATIENCE = 2.0


class Event(str):
    """A message. Its ``fraction`` estimates the share of the work that is done, and never falls."""

    fraction: float


@dataclass
class Progress:
    """Passes events on as ``progress=`` asks. Left at None, a long solve keeps one line on a terminal."""

    wish: bool | Callable[[str], None] | None
    fraction: float = 0.0
    shown: int = 0
    start: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if not callable(self.wish) and self.wish not in (None, True, False):
            raise ModelError(f"progress is {self.wish!r}. Give True, False or a function that takes a message.")

    def __call__(self, message: str, fraction: float) -> None:
        self.fraction = min(max(self.fraction, fraction), 1.0)
        if callable(self.wish):
            event = Event(message)
            event.fraction = self.fraction
            self.wish(event)
        elif self.wish:
            print(f"divmin: {message}", file=sys.stderr)
        elif self.wish is None and time.monotonic() - self.start > PATIENCE and _on_terminal():
            self._show(f"divmin: {self.fraction:.0%}, {message}"[: shutil.get_terminal_size().columns - 1])

    def clear(self) -> None:
        if self.shown:
            self._show("")

    def _show(self, line: str) -> None:
        print(line.ljust(self.shown), end="\r", file=sys.stderr, flush=True)
        self.shown = len(line)


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
