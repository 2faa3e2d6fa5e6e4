"""Passes over large arrays, shared out among as many threads as NumPy's BLAS is allowed.

The blocks and the order of their results never depend on the number of threads, so neither does the rounding.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Value = TypeVar("Value")

ENTRIES_PER_THREAD = 2_000_000  # A millisecond of work, which is ten times what it takes to start a thread.
MOST_THREADS = 8  # A pass is bound by the memory, which so many threads saturate.

_HOLDING = Lock()  # The limit on BLAS is the whole process's, so only one caller at a time may set it.
_HELD: ContextVar[int | None] = ContextVar("threads taken over from BLAS", default=None)


@contextmanager
def threads_for_passes(entries: int) -> Iterator[int]:
    """Holds BLAS to one thread, and gives the number that a pass over so many entries may use in its place.

    BLAS's own threads would go on spinning after each call, on the cores that the next pass needs.
    """
    most = min(entries // ENTRIES_PER_THREAD, MOST_THREADS)
    if most < 2:
        yield 1
    elif (held := _HELD.get()) is not None:
        yield min(most, held)
    elif (allowed := _allowed()) > 1 and _HOLDING.acquire(blocking=False):
        token = _HELD.set(allowed)
        try:
            with _blas().limit(limits=1):
                yield min(most, allowed)
        finally:
            _HELD.reset(token)
            _HOLDING.release()
    else:
        yield 1


def over_blocks(work: Callable[[Item], Value], blocks: Iterable[Item], entries: int) -> list[Value]:
    """The value of each block, in order. ``entries`` says how many numbers they hold together."""
    listed = list(blocks)
    if entries >= 2 * ENTRIES_PER_THREAD and len(listed) > 1:
        with threads_for_passes(entries) as count:
            if count > 1:
                return _shared_out(work, listed, count)
    return [work(block) for block in listed]


def _shared_out(work: Callable[[Item], Value], blocks: list[Item], count: int) -> list[Value]:
    def share(k: int) -> list[Value]:
        return [work(block) for block in blocks[k * len(blocks) // count : (k + 1) * len(blocks) // count]]

    with ThreadPoolExecutor(count - 1) as pool:
        # The context carries NumPy's error state.
        others = [pool.submit(copy_context().run, share, k) for k in range(1, count)]
        return share(0) + [value for other in others for value in other.result()]


def _allowed() -> int:
    return min((library["num_threads"] for library in _blas().info()), default=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
