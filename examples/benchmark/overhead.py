"""What divmin adds where the solver has little to do: Jaynes's die, and the dual of a lasso."""

from collections.abc import Iterator

import cvxpy as cp
import numpy as np
from measuring import Row, timed, verified
from scipy.optimize import brentq
from scipy.special import softmax

import divmin as dm

FACES = np.arange(1.0, 7)


def die(eps: float) -> np.ndarray:
    p = dm.Distribution(FACES)
    mean = p.expect(lambda t: t)
    return verified(dm.Problem(dm.kl(p), [dm.norm(mean - 4.5) <= eps if eps else mean == 4.5]).solve())[p]


def die_by_hand(eps: float) -> np.ndarray:
    p = cp.Variable(6)
    mean = cp.abs(FACES @ p - 4.5) <= eps if eps else FACES @ p == 4.5
    cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(p, 1 / 6))), [cp.sum(p) == 1, mean]).solve("CLARABEL")
    return p.value


def dice(eps: float, repeats: int) -> Row:
    exact = softmax(FACES * brentq(lambda phi: softmax(phi * FACES) @ FACES - 4.5 + eps, 0, 1, xtol=1e-15))
    (ours, p), (theirs, other) = (timed(lambda work=work: work(eps), repeats) for work in (die, die_by_hand))
    task = f"Jaynes's die, {'ball' if eps else 'equality'}: both sides, verified"
    return Row(task, "the primal by hand", ours, theirs, 5, (abs(p - exact).max(), abs(other - exact).max()))


def lasso(m: int, n: int) -> Row:
    rng = np.random.default_rng(0)
    A, b, x = rng.standard_normal((m, n)), rng.standard_normal(m), cp.Variable(n)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) / 2 + cp.norm1(x)))
    seconds, _ = timed(lambda: dm.from_cvxpy(problem).dual)
    return Row(f"Deriving the dual of a {m:,} × {n:,} lasso", "one second", seconds, 1, 1)


def rows(quick: bool) -> Iterator[Row]:
    yield from (dice(eps, 1 if quick else 30) for eps in (0, 0.1))
    yield lasso(*((10, 50) if quick else (1_000, 5_000)))
