"""What a large solve costs in passes over the features and in memory, and how that changes with its setting."""

import time
from collections.abc import Iterator

import numpy as np
from measuring import Row, peak_megabytes, timed, verified
from surveys import Survey, size
from threadpoolctl import threadpool_limits

import divmin as dm


def points(quick: bool) -> int:
    return 2_500 if quick else 1_000_000


def against_a_product(quick: bool) -> Iterator[Row]:
    survey = Survey.drawn(n := points(quick))
    F, w = survey.F, np.full(n, 1 / n)
    product, _ = timed(lambda: F.T @ (w[:, None] * F), repeats=5)
    for name, divergence in ("KL", dm.kl), ("Reverse KL", dm.reverse_kl):
        seconds, _ = timed(lambda divergence=divergence: survey.solved(divergence))
        yield Row(f"{name}, equality, {size(n)}", "one product FᵀWF", seconds, product)


def memory(quick: bool) -> Iterator[Row]:
    survey = Survey.drawn(n := points(quick))
    Survey.drawn(points(True)).solved()  # The modules that a solve imports are not to count.
    megabytes = peak_megabytes(survey.solved)
    yield Row(f"Memory beyond the input, {size(n)}", "F itself", megabytes, survey.F.nbytes / 1e6, unit="MB")


def tenfold(quick: bool) -> Iterator[Row]:
    n = points(quick)
    smaller, larger = (timed(Survey.drawn(count).solved)[0] for count in (n, 10 * n))
    yield Row(f"KL, equality, {size(10 * n)}", size(n), larger, smaller)


def on_two_threads(quick: bool) -> Iterator[Row]:
    """This alone is timed by the clock on the wall, so it needs two idle cores."""
    survey, runs = Survey.drawn(n := points(quick)), []
    for threads in 2, 1:
        with threadpool_limits(threads):
            runs.append(timed(survey.solved, repeats=5, clock=time.perf_counter))
    (two, (p, phi)), (one, (other, _)) = runs
    if not np.allclose(p, other, rtol=1e-9, atol=0):
        raise RuntimeError("The weights depend on the number of threads.")
    errors = survey.error(p, phi), survey.error(other, phi)
    yield Row(f"KL, equality, {size(n)}, two threads", "one thread", two, one, errors)


def along_a_path(quick: bool) -> Iterator[Row]:
    n, count = (2_500, 5) if quick else (100_000, 50)
    survey = Survey.drawn(n, 2)

    def path():
        problem, _, ball = survey.declared()
        return [verified(result) for result in problem.path(ball, survey.eps * np.geomspace(4.5, 0.01, count))]

    cold, _ = timed(survey.solved, repeats=5)
    yield Row(f"A path of {count} radii, ℓ2 ball, {size(n)}", "one cold solve", timed(path)[0], cold)
