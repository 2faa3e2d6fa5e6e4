"""Entropic and exact transport between two clouds of points in the unit square, against POT."""

import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
from measuring import Row, peak_megabytes, timed, verified
from scipy.spatial.distance import cdist

import divmin as dm

REGULARISATIONS = (0.002, 0.05)


def solved(C: np.ndarray, a: np.ndarray, kappa: float) -> np.ndarray:
    """Declare, solve, verify, and read the plan."""
    P = dm.Coupling(*C.shape)
    cost = P.expect(C) + kappa * dm.kl(P, np.outer(a, a)) if kappa else P.expect(C)
    return verified(dm.Problem(cost, [P.marginal(0) == a, P.marginal(1) == a]).solve())[P]


def error(plan: np.ndarray, a: np.ndarray) -> float:
    """The ℓ2 distance of the marginals from their targets, on which POT's iteration stops."""
    return float(np.hypot(*(np.linalg.norm(plan.sum(axis) - a) for axis in (0, 1))))


def rows(quick: bool) -> Iterator[Row]:
    if not find_spec("ot"):
        print("Transport is left out: install divmin[benchmark] to time POT.", file=sys.stderr)
        return
    import ot

    n, rng = 120 if quick else 1_000, np.random.default_rng(0)
    C, a = cdist(rng.random((n, 2)), rng.random((n, 2)), "sqeuclidean"), np.full(n, 1 / n)
    task = f"Transport, {n:,} × {n:,}"
    sinkhorn = partial(ot.sinkhorn, a, a, C, stopThr=1e-9, numItermax=100_000)
    peers = [(f"κ = {kappa}", kappa, "POT's `sinkhorn`", partial(sinkhorn, kappa)) for kappa in REGULARISATIONS]
    for name, kappa, against, peer in (*peers, ("exact", 0, "POT's `emd`", partial(ot.emd, a, a, C))):
        (ours, plan), (theirs, other) = timed(partial(solved, C, a, kappa)), timed(peer)
        yield Row(f"{task}, {name}", against, ours, theirs, (error(plan, a), error(other, a)))
    peak = peak_megabytes(partial(solved, C, a, REGULARISATIONS[0]))
    yield Row(f"{task}, memory beyond the cost matrix", "the cost matrix", peak, C.nbytes / 1e6, unit="MB")
