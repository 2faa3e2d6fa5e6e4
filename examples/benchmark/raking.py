"""Raking a table of categorical columns, against iterative proportional fitting in NumPy."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from measuring import Row, timed, verified
from surveys import size

import divmin as dm

ACCURACY = 1e-10  # The relative miss of a margin at which proportional fitting stops.


def raked(n: int, levels: tuple[int, ...]) -> Row:
    """The columns are independent, and the targets are their margins under a tilted distribution."""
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
        p, miss = np.full(n, 1 / n), np.inf
        while miss > ACCURACY:
            miss = 0
            for name, b in targets.items():
                factors = b / np.bincount(codes[name], p)
                p *= factors[codes[name]]
                miss = max(miss, abs(factors - 1).max())
        return p

    (ours, p), (theirs, other) = timed(declared), timed(proportional_fitting)
    task = f"Raking to {len(levels)} margins of {sum(levels):,} levels in all, {size(n)}"
    return Row(task, "proportional fitting in NumPy", ours, theirs, (error(p), error(other)))


def five_margins(quick: bool) -> Iterator[Row]:
    yield raked(5_000 if quick else 1_000_000, (5, 12, 50, 2, 7))


def many_levels(quick: bool) -> Iterator[Row]:
    yield raked(5_000, (300, 70)) if quick else raked(1_000_000, (3_000, 1_000, 100))
