"""A time limit that reaches into long loops which know nothing of a solve, such as building a large model."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_DEADLINE = ContextVar("deadline", default=float("inf"))  # Each thread has its own.


class OutOfTime(Exception):
    """Raised at a checkpoint, and caught by whoever set the deadline."""


@contextmanager
def deadline(moment: float) -> Iterator[None]:
    """The block is left at its first checkpoint after this reading of ``time.monotonic``."""
    token = _DEADLINE.set(moment)
    try:
        yield
    except OutOfTime:
        pass
    finally:
        _DEADLINE.reset(token)


def checkpoint() -> None:
    if time.monotonic() > _DEADLINE.get():
        raise OutOfTime
