"""A kernel SVM and a multinomial model, against both of their sides written by hand in cvxpy."""

import resource
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import cvxpy as cp
import numpy as np
from measuring import Row, timed, verified

import divmin as dm

KERNEL = dm.kernels.rbf(0.1)


def sample(m, d, classes):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((m, d))
    return X, (X @ rng.standard_normal((d, classes)) / 2 + rng.gumbel(size=(m, classes))).argmax(axis=1)


def svm(X, y):
    return verified(dm.models.svm(X, y, kernel=KERNEL).solve()).value


def svm_by_hand(X, y):
    K, y, m = KERNEL(X, X), 2 * y - 1, len(y)
    L = np.linalg.cholesky(K + 1e-12 * np.eye(m))
    w, w0, alpha = cp.Variable(m), cp.Variable(), cp.Variable(m)
    hinge = cp.sum(cp.pos(1 - cp.multiply(y, L @ w + w0)))
    cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + hinge)).solve(solver="CLARABEL")
    gain = cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(K * np.outer(y, y))) / 2
    return cp.Problem(cp.Maximize(gain), [alpha >= 0, alpha <= 1, y @ alpha == 0]).solve(solver="CLARABEL")


def multinomial(X, y):
    return verified(dm.models.logistic(X, y).solve()).value


def multinomial_by_hand(X, y):
    Y = np.eye(y.max() + 1)[y]
    P, W, w0 = cp.Variable(Y.shape), cp.Variable((X.shape[1], Y.shape[1])), cp.Variable((1, Y.shape[1]))
    cost = -cp.sum(cp.entr(P)) + cp.sum_squares(X.T @ (P - Y)) / 2
    totals = [cp.sum(P, axis=1) == 1, cp.sum(P - Y, axis=0) == 0]
    cp.Problem(cp.Minimize(cost), totals).solve(solver="CLARABEL")
    scores = X @ W + np.ones((len(X), 1)) @ w0
    likelihood = cp.sum(cp.multiply(Y, scores)) - cp.sum(cp.log_sum_exp(scores, axis=1))
    return cp.Problem(cp.Maximize(likelihood - cp.sum_squares(W) / 2)).solve(solver="CLARABEL")


def measured(work, X, y, repeats=3):
    """The time, the value, and the most memory that the whole process has held, the solver's included."""
    seconds, value = timed(lambda: work(X, y), repeats)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, value, peak / (1e6 if sys.platform == "darwin" else 1e3)


def apart(*arguments):
    with ProcessPoolExecutor(1, get_context("forkserver")) as process:
        return process.submit(measured, *arguments).result()


def rows(quick: bool) -> Iterator[Row]:
    m, n = (30, 40) if quick else (1_000, 2_000)
    tasks = [
        (f"Kernel SVM, {m:,} points", svm, svm_by_hand, sample(m, 10, 2)),
        (f"Multinomial model, {n:,} × 20, 5 classes", multinomial, multinomial_by_hand, sample(n, 20, 5)),
    ]
    for task, *ways, data in tasks:
        ours, theirs = (measured(way, *data, 1) if quick else apart(way, *data) for way in ways)
        if not np.isclose(ours[1], theirs[1], rtol=1e-5):
            raise RuntimeError(f"{task}: the values {ours[1]} and {theirs[1]} differ.")
        yield Row(task, "both sides by hand in cvxpy", ours[0], theirs[0])
        yield Row(f"{task}: peak of the process", "both sides by hand in cvxpy", ours[2], theirs[2], unit="MB")
