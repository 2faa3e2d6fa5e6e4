"""A row of the table, and the ways in which time and memory are measured for it."""

import gc
import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple


class Row(NamedTuple):
    """divmin beside something else."""

    task: str
    against: str
    ours: float
    theirs: float
    errors: tuple[float, float] | None = None
    unit: str = "s"


def timed(
    work: Callable[[], Any], repeats: int = 3, clock: Callable[[], float] = time.process_time
) -> tuple[float, Any]:
    """The least time of some runs, and what the last one returned. A run over 5 s is not repeated."""
    times, outcome = [], None
    while len(times) < repeats and max(times, default=0) < 5:
        outcome = None
        gc.collect()
        start = clock()
        outcome = work()
        times.append(clock() - start)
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
