"""The printed source means what the cvxpy tree means."""

import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import divmin as dm
from divmin.printing import script
from tests.catalogue import DIVERGENCES, NORMS, instance
from tests.printing.test_derivation import LABELS, declared, labelled

F, Q, B = instance()


def run(source):
    names = {}
    exec(source, names)
    return names


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("divergence, norm", list(zip(DIVERGENCES, 2 * list(NORMS), strict=False)))
def test_the_script_has_the_same_optima(divergence, norm):
    problem = declared(DIVERGENCES[divergence][0], NORMS[norm][0])[0]
    names, value = run(problem.to_python()), problem.solve().value
    assert [names[side].solve(cp.CLARABEL) for side in ("primal", "dual")] == pytest.approx(
        [value] * 2, abs=2e-6
    )


def test_the_script_runs_without_divmin(tmp_path):
    x = dm.Vector(12)
    problem = dm.Problem(dm.norm(x) ** 2, [sparse.csr_array(F.T) @ x == B])
    (tmp_path / "pair.py").write_text(source := problem.to_python(), encoding="utf-8")
    printed = subprocess.run([sys.executable, "pair.py"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert "import divmin" not in source
    assert list(map(float, printed.split()[1::2])) == pytest.approx([B @ np.linalg.solve(F.T @ F, B)] * 2)


def test_a_parameter_stays_one():
    p = dm.Distribution(2)
    names = run(dm.Problem(dm.kl(p), [abs(p.expect([0, 1]) - 1) <= cp.Parameter(nonneg=True)]).to_python())
    names["eps"].value = 0.25
    exact = np.log(2) + 0.25 * np.log(0.25) + 0.75 * np.log(0.75)
    assert [names[side].solve(cp.CLARABEL) for side in ("primal", "dual")] == pytest.approx([exact] * 2)


@pytest.mark.parametrize("label", [*LABELS, "cp", "primal", "1st"])
def test_a_label_is_never_code(label):
    problem = labelled(label)
    names = run(problem.to_python())
    assert "os" not in names and names["primal"].solve(cp.CLARABEL) == pytest.approx(
        problem.solve().value, abs=1e-6
    )


def test_large_data_come_back_to_the_last_bit():
    A = np.random.default_rng(0).standard_normal((300, 200))
    x = dm.Vector(200)
    assert np.array_equal(run(dm.Problem(dm.norm(A @ x - 1)).to_python())["A"], A)


UNARY = [
    lambda a: -a, lambda a: -2 * a, lambda a: a / -3, lambda a: a - 1, lambda a: 1 - a, lambda a: a[::-1],
    lambda a: a[[0, 0, 3, 1]], lambda a: F[:4] @ a, lambda a: a @ -F[:4], lambda a: sparse.csr_array(F[:4]) @ a,
    lambda a: cp.vec(cp.reshape(a, (2, 2), order="C").T, order="F"), cp.cumsum, cp.square, cp.pos, cp.abs,
    lambda a: cp.huber(a, 0.3), lambda a: cp.power(cp.abs(a), 1.3, approx=False), lambda a: cp.diag(cp.diag(a)),
    lambda a: cp.hstack([a[1:], cp.sum_largest(a, 2)]),
    lambda a: a + cp.geo_mean(cp.abs(a), [1, 2, 3, 4], approx=False),
    lambda a: cp.multiply(B, a), lambda a: a - cp.norm(a) * B, lambda a: cp.concatenate([a[2:], a[:2]]),
]  # fmt: skip
BINARY = [
    lambda a, b: a + b, lambda a, b: a - b, lambda a, b: -(a - b), cp.maximum, lambda a, b: a - (a @ b),
    lambda a, b: a / (1 + cp.square(b)), lambda a, b: cp.norm(cp.vstack([a, b]), 1, axis=0),
    lambda a, b: cp.log_sum_exp(cp.vstack([a, b]).T, axis=1),
    lambda a, b: cp.sum(cp.vstack([a, b]) - b, axis=0),
]  # fmt: skip


@pytest.mark.parametrize("seed", range(40))
def test_a_random_tree_reads_back(seed):
    rng, x = np.random.default_rng(seed), cp.Variable(4, name="x")

    def tree(depth):
        if depth and rng.random() < 0.4:
            return rng.choice(BINARY)(tree(depth - 1), tree(depth - 1))
        return rng.choice(UNARY)(tree(depth - 1)) if depth else x

    problem = cp.Problem(cp.Minimize(cp.sum(tree(4))), [-tree(2) <= 0, tree(2) >= tree(1), tree(2) == 1])
    names = run(script({"primal": (problem, "")}, {}))
    x.value = names["x"].value = rng.standard_normal(4)
    assert names["primal"].objective.value == pytest.approx(problem.objective.value, rel=1e-12)
    for read, written in zip(names["primal"].constraints, problem.constraints, strict=True):
        assert read.expr.value == pytest.approx(written.expr.value, rel=1e-12)
