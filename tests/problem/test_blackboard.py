"""Problems without data, conjugates by themselves, and the optimality conditions with their values."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.special import logsumexp, xlogy

import divmin as dm
from tests.catalogue import DIVERGENCES, instance

F, Q, B = instance()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name", ["kl", "pearson", "hellinger", "itakura_saito", "beta 1.5", "squared_euclidean"]
)
def test_parameters_print_without_values_and_solve_as_arrays_do(name):
    def declared(q, features, b):
        p = dm.Distribution(12)
        return dm.Problem(DIVERGENCES[name][0](p, q), [dm.norm(p.expect(features) - b, "inf") <= 0.05])

    parameters = cp.Parameter(12, pos=True), cp.Parameter((12, 4)), cp.Parameter(4)
    problem = declared(*parameters)
    assert "⟨φ, b⟩" in str(problem) and "cp.Parameter" in problem.to_python()
    assert all("The dual" in str(problem.derivation(style)) for style in ("fenchel", "lagrange"))
    with pytest.raises(dm.ModelError, match="has no value"):
        problem.solve()
    for parameter, value in zip(parameters, (3 * Q, F, B), strict=True):
        parameter.value = value
    values = [problem.solve().value, problem.primal.solve("CLARABEL"), problem.dual.solve("CLARABEL")]
    assert values == pytest.approx([declared(Q, F, B).solve().value] * 3, rel=1e-4, abs=1e-6)


def test_a_parameter_prior_with_a_zero_is_refused_by_its_row():
    p = dm.Distribution(3)
    with pytest.raises(dm.ModelError, match="The prior is 0 in row 1"):
        dm.Problem(dm.kl(p, cp.Parameter(3, value=[1, 0, 1]))).solve()


x, X = cp.Variable(2, name="x"), cp.Variable((2, 2), symmetric=True, name="X")
Y = np.array([[-2, 0.5], [0.5, -1]])


@pytest.mark.parametrize(
    "f, y, value",
    [
        (cp.log_sum_exp(x), [0.25, 0.75], xlogy([0.25, 0.75], [0.25, 0.75]).sum()),
        (cp.log_sum_exp(x), [1, 1], np.inf),
        (cp.norm1(x), [0.5, -1], 0),
        (cp.norm1(x), [0.5, -1.1], np.inf),
        (cp.sum_squares(x - 1) / 2 + 3, [1, 2], 2.5 + 3 - 3),
        (cp.norm1(x) + cp.norm(x), [3, 0], np.inf),
        (cp.sum(cp.exp(x)) + cp.sum_squares(x), [1, 1], -2),
        (-cp.log_det(X), Y, -np.log(1.75) - 2),
        (dm.kl(dm.Distribution(12), Q), F[:, 0], logsumexp(F[:, 0], b=Q)),
        (dm.hellinger(dm.Measure(2), [1, 2]), [0.5, -1], 1 - 1),
        (dm.norm(dm.Vector(2)) ** 2, [2, 4], 5),
    ],
)
def test_a_conjugate_has_its_closed_form(f, y, value):
    conjugate = dm.conjugate(f)
    assert conjugate(y) == pytest.approx(value, abs=1e-6)
    assert str(conjugate).startswith("f*(y) = ") and "aligned" in conjugate.latex()
    assert "Conjugate each function" in str(conjugate.derivation())


@pytest.mark.parametrize(
    "f, words", [(cp.log(x[0]), "convex"), (cp.abs(x), "one number"), (x[0] + X[0, 0], "2 var")]
)
def test_what_has_no_conjugate_is_refused(f, words):
    with pytest.raises(dm.ModelError, match=words):
        dm.conjugate(f)


@pytest.mark.parametrize("name", ["kl", "pearson", "total_variation", "itakura_saito"])
@pytest.mark.parametrize("method", ["conic", "auto"])
def test_the_kkt_conditions_of_a_declared_problem_hold(name, method):
    p = dm.Distribution(12, upper=0.13)
    m = p.expect(F)
    problem = dm.Problem(DIVERGENCES[name][0](p, Q), [m[0] >= B[0], dm.norm(m[1:] - B[1:]) <= 0.1])
    table = problem.solve(method=method).kkt
    assert set(table["kind"]) == {
        "stationarity",
        "primal feasibility",
        "dual feasibility",
        "complementary slackness",
    }
    assert table["residual"].max() < 1e-3, table.to_string()


def test_a_matrix_that_is_not_symmetric_prints_as_its_symmetric_part():
    lopsided = cp.Constant(np.array([[1.0, 3], [0, 4]]), name="B")
    problem = dm.from_cvxpy(cp.Problem(cp.Minimize(-cp.log_det(X)), [cp.trace(lopsided @ X) <= 1]))
    assert "log det(λ sym(" in str(problem)
    assert [z.shape for z in problem.primal.variables()] == [(2, 2)]
