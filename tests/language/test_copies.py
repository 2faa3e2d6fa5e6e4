"""Declarations, functions and kernels survive pickle and deepcopy, and do not follow later changes."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from divmin.duality import dualise, emit
from divmin.functions import NONNEGATIVE, ORIGIN
from divmin.functions.generators import atoms, entropies
from divmin.language.from_cvxpy import declare_from_cvxpy
from divmin.language.lowering import lower_problem
from divmin.printing import display
from tests.catalogue import DIVERGENCES, NORMS, instance
from tests.cvxpy_import.textbook import PROBLEMS

F, Q, B = instance()
OBJECTIVES = {name: make for name, (make, _) in DIVERGENCES.items()} | {
    "renyi": lambda p, q: 2 * dm.renyi(p, q, order=0.3),
    "user's": lambda p, q: dm.csiszar(lambda t: cp.power(t, 1.3) - cp.log(t), p, q),
    "user's Bregman": lambda p, q: dm.bregman(lambda t: cp.exp(2 * t), p, q),
}


@pytest.fixture(params=["pickle", "deepcopy"])
def clone(request):
    return copy.deepcopy if request.param == "deepcopy" else lambda x: pickle.loads(pickle.dumps(x))


def assert_same(declaration, clone):
    """The copy is made after the views, so that it carries whatever they have cached."""
    duality = dualise(declaration.form)
    texts = [display(side).text for side in (duality.primal, duality.dual)]
    emit(duality.dual)
    names = [y for term in declaration.form.terms for each in term.multipliers for y in each.variables]
    rng = np.random.default_rng(0)
    point = {x: rng.uniform(0.1, 0.2, x.size) for x in (*declaration.form.variables, *names)}
    copied, moved = clone((declaration, point))
    again = dualise(copied.form)
    assert [display(side).text for side in (again.primal, again.dual)] == texts
    for old, new in zip(declaration.form.terms, copied.form.terms, strict=True):
        assert new.function(new.argument(moved)) == old.function(old.argument(point))
    for (_, old), (_, new) in zip(declaration.readers, copied.readers, strict=True):
        np.testing.assert_equal(new(moved), old(point))


@pytest.mark.parametrize("k, name", list(enumerate(OBJECTIVES)))
def test_the_language(k, name, clone):
    p, norm = dm.Distribution(len(Q), upper=0.5), list(NORMS.values())[k % len(NORMS)][0]
    objective = OBJECTIVES[name](p, Q)
    if not objective.transform:
        objective += (norm(p.expect(F) - B) * cp.Parameter(nonneg=True, value=2.0)) ** 1.5
    assert_same(lower_problem(objective, [norm(p.expect(F) - B) <= 0.1]), clone)


@pytest.mark.parametrize("name", PROBLEMS)
def test_cvxpy_problems(name, clone):
    assert_same(declare_from_cvxpy(PROBLEMS[name]()), clone)


def test_a_quadratic_form_in_a_parameter(clone):
    x, P = cp.Variable(2), cp.Parameter((2, 2), PSD=True, value=np.array([[2.0, 1], [1, 2]]))
    assert_same(declare_from_cvxpy(cp.Problem(cp.Minimize(cp.quad_form(x, P)), [x[0] >= 1])), clone)


def test_the_catalogue_keeps_its_identity(clone):
    for f in atoms.SQUARE, atoms.QUARTER_SQUARE, entropies.KL.conjugate, ORIGIN, NONNEGATIVE:
        assert clone(f) is f


def test_kernels(clone):
    kernels = dm.kernels
    for kernel in kernels.linear(), kernels.polynomial(2), kernels.rbf(), kernels.laplacian(), kernels.spline():
        assert np.array_equal(clone(kernel)(F), kernel(F))
        assert clone(kernels.factor(kernel, F))(F) == pytest.approx(kernel(F))


def test_a_factor_keeps_the_kernel_as_it_was(clone):
    power = [2]
    factor = dm.kernels.factor(lambda X, Y: (1 + X @ Y.T) ** power[0], F)
    power[0] = 3
    assert clone(factor)(F) == pytest.approx((1 + F @ F.T) ** 2)


def test_constants_are_copied():
    x, A, b = (
        cp.Variable(2),
        cp.Constant(np.array([[1.0, 2], [3, 4]])),
        cp.Parameter(2, value=np.array([1.0, 5])),
    )
    (term,) = declare_from_cvxpy(cp.Problem(cp.Minimize(cp.norm(A @ x - b))), frozen=True).form.terms
    A.value[:], b.value[:] = 0, 0
    assert term.argument({term.args[0].variables[0]: np.ones(2)}).tolist() == [2, 2]
