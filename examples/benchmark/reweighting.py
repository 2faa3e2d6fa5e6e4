"""Reweighting by KL, against a hand-written cvxpy primal and two special-purpose packages."""

import sys
import warnings
from collections.abc import Iterator
from importlib.util import find_spec

import cvxpy as cp
import numpy as np
from measuring import Row, timed
from surveys import Survey, size


def by_hand(survey: Survey) -> np.ndarray:
    """The weights are scaled by n, without which Clarabel often fails at these sizes."""
    n = len(survey.F)
    t = cp.Variable(n)
    residual = survey.F.T @ t - n * survey.b
    moments = cp.norm(residual, survey.order) <= n * survey.eps if survey.order else residual == 0
    try:
        with warnings.catch_warnings(action="ignore"):
            cp.Problem(cp.Maximize(cp.sum(cp.entr(t))), [cp.sum(t) == n, moments]).solve("CLARABEL")
    except cp.SolverError:
        return np.full(n, np.nan)
    return t.value / n


def calibration(survey: Survey):
    import empirical_calibration as ec

    return lambda: ec.calibrate(survey.F, survey.b[None], objective=ec.Objective.ENTROPY)[0]


def pooling(survey: Survey):
    from entropy_pooling import ep

    n = len(survey.F)
    A, b = np.vstack([np.ones(n), survey.F.T]), np.append(1, survey.b)[:, None]
    return lambda: ep(np.full((n, 1), 1 / n), A, b).ravel()


def compared(survey: Survey, against: str, work) -> Row:
    ours, (p, phi) = timed(survey.solved, repeats=5)
    theirs, other = timed(work, repeats=2)
    kind = {None: "equality", 2: "ℓ2 ball", np.inf: "ℓ∞ ball"}[survey.order]
    errors = survey.error(p, phi), survey.error(other, phi)
    return Row(f"KL, {kind}, {size(len(p))}", against, ours, theirs, errors)


def against_cvxpy(quick: bool) -> Iterator[Row]:
    for n, orders in ((300, (2,)),) if quick else ((10_000, (None, 2, np.inf)), (100_000, (2,))):
        for order in orders:
            survey = Survey.drawn(n, order)
            yield compared(survey, "the primal by hand, Clarabel", lambda s=survey: by_hand(s))


def against_packages(quick: bool) -> Iterator[Row]:
    survey = Survey.drawn(3_000 if quick else 300_000)
    for name, peer in ("empirical-calibration", calibration), ("entropy-pooling", pooling):
        if find_spec(name.replace("-", "_")):
            yield compared(survey, name, peer(survey))
        else:
            print(f"{name} is left out: install divmin[benchmark] to time it.", file=sys.stderr)
