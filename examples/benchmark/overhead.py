"""What divmin adds where the solver has little to do: Jaynes's die, the dual of a lasso, and its command."""

import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import cvxpy as cp
import numpy as np
from measuring import Row, timed, verified
from scipy.optimize import brentq
from scipy.special import softmax

import divmin as dm

FACES = np.arange(1.0, 7)
SPEC = Path(__file__).parents[1] / "anes96.toml"
# One thread, and bytecode kept from run to run, as it is for an installed package.
SETTING = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}


def die(eps: float) -> np.ndarray:
    p = dm.Distribution(FACES)
    mean = p.expect(lambda t: t)
    return verified(dm.Problem(dm.kl(p), [dm.norm(mean - 4.5) <= eps if eps else mean == 4.5]).solve())[p]


def die_by_hand(eps: float) -> np.ndarray:
    p = cp.Variable(6)
    mean = cp.abs(FACES @ p - 4.5) <= eps if eps else FACES @ p == 4.5
    cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(p, 1 / 6))), [cp.sum(p) == 1, mean]).solve("CLARABEL")
    return p.value


def one_die(eps: float, repeats: int) -> Row:
    exact = softmax(FACES * brentq(lambda phi: softmax(phi * FACES) @ FACES - 4.5 + eps, 0, 1, xtol=1e-15))
    (ours, p), (theirs, other) = (timed(lambda work=work: work(eps), repeats) for work in (die, die_by_hand))
    task = f"Jaynes's die, {'ball' if eps else 'equality'}: both sides, verified"
    return Row(task, "the primal by hand", ours, theirs, (abs(p - exact).max(), abs(other - exact).max()))


def dice(quick: bool) -> Iterator[Row]:
    yield from (one_die(eps, 1 if quick else 30) for eps in (0, 0.1))


def lasso(quick: bool) -> Iterator[Row]:
    m, n = (10, 50) if quick else (1_000, 5_000)
    rng = np.random.default_rng(0)
    A, b, x = rng.standard_normal((m, n)), rng.standard_normal(m), cp.Variable(n)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) / 2 + cp.norm1(x)))
    ours, _ = timed(lambda: dm.from_cvxpy(problem).dual)
    theirs, _ = timed(lambda: cp.Problem(problem.objective).get_problem_data("CLARABEL"))
    yield Row(f"Deriving the dual of a {m:,} × {n:,} lasso", "cvxpy compiling the primal", ours, theirs)


def time_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def command(quick: bool) -> Iterator[Row]:
    def python(*arguments: str) -> float:
        def run():
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=SETTING)

        return timed(run, 1 if quick else 5, time_of_children)[0]

    ours, theirs = python("-m", "divmin", "solve", str(SPEC)), python("-c", "import cvxpy")
    yield Row("`divmin solve examples/anes96.toml`", '`python -c "import cvxpy"`', ours, theirs)
