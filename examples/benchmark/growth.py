"""What a large solve costs in passes over the features, in memory, at ten times the size, and along a path."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from measuring import Row, peak_megabytes, timed, verified
from surveys import Survey, size

import divmin as dm


def at_scale(n: int) -> Iterator[Row]:
    survey, w = Survey.drawn(n), np.full(n, 1 / n)
    product, _ = timed(lambda F=survey.F: F.T @ (w[:, None] * F), repeats=5)
    seconds, megabytes = timed(survey.solved)[0], peak_megabytes(survey.solved)
    reverse, _ = timed(lambda s=survey: s.solved(dm.reverse_kl))
    yield Row(f"KL, equality, {size(n)}", "one product FᵀWF", seconds, product, 15)
    yield Row(f"Reverse KL, equality, {size(n)}", "one product FᵀWF", reverse, product, 40)
    yield Row(
        f"Memory beyond the input, {size(n)}", "F itself", megabytes, survey.F.nbytes / 1e6, 1.5, unit="MB"
    )
    survey = Survey.drawn(10 * n)
    yield Row(f"KL, equality, {size(10 * n)}", size(n), timed(survey.solved)[0], seconds, 12)
    yield Row(f"Memory, {size(10 * n)}", size(n), peak_megabytes(survey.solved), megabytes, 12, unit="MB")


def along_a_path(n: int, count: int) -> Row:
    survey = Survey.drawn(n, 2)

    def path():
        problem, _, ball = survey.declared()
        return [verified(result) for result in problem.path(ball, survey.eps * np.geomspace(4.5, 0.01, count))]

    cold, _ = timed(survey.solved, repeats=5)
    return Row(f"A path of {count} radii, ℓ2 ball, {size(n)}", "one cold solve", timed(path)[0], cold, 15)


def raking(n: int, levels: tuple[int, ...]) -> Row:
    rng = np.random.default_rng(0)
    codes = {f"margin {k}": rng.permutation(np.arange(n) % count) for k, count in enumerate(levels)}
    tilted = np.exp(sum(0.3 * rng.standard_normal(code.max() + 1)[code] for code in codes.values()))
    targets = {name: np.bincount(code, tilted / tilted.sum()) for name, code in codes.items()}
    frame = pd.DataFrame(codes).astype("category")

    def error(p):
        return max(abs(np.bincount(codes[name], p) / b - 1).max() for name, b in targets.items())

    def declared():
        p = dm.Distribution(frame)
        return verified(dm.Problem(dm.kl(p), [p.expect([name]) == b for name, b in targets.items()]).solve())[p]

    def proportional_fitting():
        p = np.full(n, 1 / n)
        while error(p) > 1e-10:
            for name, b in targets.items():
                p *= (b / np.bincount(codes[name], p))[codes[name]]
        return p

    (ours, p), (theirs, other) = timed(declared), timed(proportional_fitting)
    task = f"Raking to {sum(levels):,} cells, {size(n)}"
    return Row(task, "proportional fitting in NumPy", ours, theirs, None, (error(p), error(other)))


def rows(quick: bool) -> Iterator[Row]:
    yield from at_scale(2_500 if quick else 1_000_000)
    yield along_a_path(*((2_500, 5) if quick else (100_000, 50)))
    yield raking(*((5_000, (300, 70)) if quick else (1_000_000, (3_000, 1_000, 100))))
