"""Passes over large arrays, shared out among as many threads as NumPy's BLAS is allowed.

The blocks and the order of their results never depend on the number of threads, so neither does the rounding.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from threading import Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Value = TypeVar("Value")

ENTRIES_PER_THREAD = 2_000_000  # A millisecond of work, which is ten times what it takes to start a thread.
MOST_THREADS = 8  # A pass is bound by the memory, which so many threads saturate.

# BLAS is held to one thread during a pass. That setting is the whole process's, so one pass at a time makes it.
_SHARING = Lock()


def over_blocks(work: Callable[[Item], Value], blocks: Iterable[Item], entries: int) -> list[Value]:
    """The value of each block, in order. ``entries`` says how many numbers they hold together."""
    listed = list(blocks)
    count = min(entries // ENTRIES_PER_THREAD, len(listed), MOST_THREADS)
    if count > 1 and (count := min(count, _allowed())) > 1 and _SHARING.acquire(blocking=False):
        try:
            return _shared_out(work, listed, count)
        finally:
            _SHARING.release()
    return [work(block) for block in listed]


def _shared_out(work: Callable[[Item], Value], blocks: list[Item], count: int) -> list[Value]:
    def share(k: int) -> list[Value]:
        return [work(block) for block in blocks[k * len(blocks) // count : (k + 1) * len(blocks) // count]]

    with _blas().limit(limits=1), ThreadPoolExecutor(count - 1) as pool:
        # The context carries NumPy's error state.
        others = [pool.submit(copy_context().run, share, k) for k in range(1, count)]
        return share(0) + [value for other in others for value in other.result()]


def _allowed() -> int:
    return min((library["num_threads"] for library in _blas().info()), default=1)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
