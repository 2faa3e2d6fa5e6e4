"""Logistic regression, against whichever of scikit-learn's solvers is fastest at the same accuracy."""

import warnings
from collections.abc import Iterator

import numpy as np
from measuring import Row, timed, verified
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import divmin as dm

ACCURACY = 1e-8


def error(X, y, coefficients, intercept) -> float:
    """The largest entry of the gradient of the mean penalised loss."""
    misses = expit(X @ np.ravel(coefficients) + intercept) - y
    return max(abs(X.T @ misses + np.ravel(coefficients)).max(), abs(misses.sum())) / len(y)


def compared(task: str, X, solvers: tuple[str, ...]) -> Row:
    rng = np.random.default_rng(1)
    scores = X @ rng.standard_normal(X.shape[1])
    y = (rng.random(len(scores)) < expit(2 * scores / scores.std())).astype(int)
    ours, result = timed(lambda: verified(dm.models.logistic(X, y).solve()), repeats=5)
    fits = []
    for solver in solvers:
        with warnings.catch_warnings(action="ignore"):
            model = LogisticRegression(solver=solver, tol=ACCURACY, max_iter=1000)
            seconds, _ = timed(lambda model=model: model.fit(X, y), repeats=5)
        miss = error(X, y, model.coef_, model.intercept_)
        fits.append((miss > 10 * ACCURACY, seconds, miss, solver))
    _, theirs, miss, solver = min(fits)
    errors = error(X, y, result.coef_, result.intercept_), miss
    return Row(task, f"scikit-learn, {solver}", ours, theirs, errors)


def rows(quick: bool) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    n, d = (2_000, 400) if quick else (100_000, 5_000)
    solvers = "lbfgs", "newton-cg"
    yield compared(f"Logistic, {n:,} × 50", rng.standard_normal((n, 50)), (*solvers, "newton-cholesky"))
    X = sparse.random_array((n, d), density=20 / d, format="csr", rng=rng)
    yield compared(f"Logistic, sparse, {n:,} × {d:,}", X, solvers)
