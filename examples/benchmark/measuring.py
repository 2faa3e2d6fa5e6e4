"""A row of the table, and the ways in which time and memory are measured for it."""

import gc
import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple


class Row(NamedTuple):
    """divmin beside something else. ``limit`` is the most that ours/theirs should be, if there is a target."""

    task: str
    against: str
    ours: float
    theirs: float
    limit: float | None = None
    errors: tuple[float, float] | None = None
    unit: str = "s"


def timed(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The least processor time of some runs, and what the last one returned. A run over 5 s is not repeated."""
    times, outcome = [], None
    while len(times) < repeats and max(times, default=0) < 5:
        outcome = None
        gc.collect()
        start = time.process_time()
        outcome = work()
        times.append(time.process_time() - start)
    return min(times), outcome


def peak_megabytes(work: Callable[[], Any]) -> float:
    """The most memory that Python and NumPy held at once, beyond what they held before."""
    gc.collect()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def verified(result: Any) -> Any:
    """The result, for no time counts unless it is verified."""
    if result.status != "verified":
        raise RuntimeError(f"divmin did not verify a benchmark problem:\n{result}")
    return result
