"""The emitted problems, evaluated at a point, against the NumPy value of each function."""

import warnings

import cvxpy as cp
import numpy as np
import pytest

import divmin as dm
from divmin.duality import Form, Term, dualise, emit, evaluate_emitted
from divmin.expressions import Affine, Data, Variable
from divmin.expressions.trellis import Trellis
from divmin.functions import NONNEGATIVE, Box, NormPower
from divmin.functions.base import Conic
from divmin.functions.chains import PathPartition
from divmin.functions.gaussian import GaussianPartition
from divmin.functions.generators import entropies, powers
from divmin.functions.norms import Lp
from tests.catalogue import DIVERGENCES, NORMS, instance
from tests.cvxpy_import.textbook import PROBLEMS

pytestmark = pytest.mark.filterwarnings("error")
F, Q, B = instance()


def assert_both_sides_agree(problem):
    """Each side is solved by cvxpy, which optimises the variables that the evaluation finds by formula."""
    duality = dualise(problem.declaration.form)
    for side in duality.primal, duality.dual:
        emitted = emit(side)
        with warnings.catch_warnings(action="ignore"):
            emitted.problem.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
        point = {x: np.where(abs(z.value) < 1e-9, 0, z.value) for x, z in emitted.variables.items()}
        value, violation = evaluate_emitted(side, point)
        assert value == pytest.approx(emitted.problem.solution.opt_val, rel=1e-5, abs=1e-6)
        assert violation < 1e-5


def at(f, *args):
    variables = [Variable(f"x{k}", len(arg)) for k, arg in enumerate(args)]
    affines = tuple(map(Affine.of, variables))
    return evaluate_emitted(Form((Term(f, affines, affines),)), dict(zip(variables, args, strict=True)))


@pytest.mark.parametrize("name", PROBLEMS)
def test_textbook_problems(name):
    assert_both_sides_agree(dm.from_cvxpy(PROBLEMS[name]()))


@pytest.mark.parametrize("bounds", [{}, {"lower": 0.06, "upper": 0.11}], ids=["free", "bounded"])
@pytest.mark.parametrize("k, name", list(enumerate(DIVERGENCES)))
def test_catalogue(k, name, bounds):
    norm, length = list(NORMS.values())[k % len(NORMS)]
    p = dm.Distribution(len(Q), **bounds)
    ball = norm(p.expect(F) - B) <= 0.5 * length(Q @ F - B)
    assert_both_sides_agree(dm.Problem(DIVERGENCES[name][0](p, Q), [ball]))


@pytest.mark.parametrize("h", [lambda t: -cp.entr(t) - cp.log(t), lambda t: cp.exp(cp.abs(t - 1))])
def test_a_users_generator(h):
    p = dm.Distribution(len(Q))
    assert_both_sides_agree(dm.Problem(dm.csiszar(h, p, Q), [p.expect(F) == B]))


def test_models():
    labels = F[:, 0] + F[:, 1] ** 2 > 0.5
    assert_both_sides_agree(dm.models.svm(F, labels, C=2, kernel=dm.kernels.rbf(0.3)))
    assert_both_sides_agree(dm.models.tikhonov(F, Q))


@pytest.mark.parametrize("entropic", [True, False])
def test_partition_functions_of_the_models(entropic):
    rng, trellis = np.random.default_rng(0), Trellis(np.array([2, 4, 1]), 3)
    scores, f = rng.standard_normal(trellis.size), PathPartition(trellis, entropic)
    assert at(f, scores) == pytest.approx((f(scores), 0), abs=1e-12)
    a, c, f = rng.standard_normal(3), -rng.random(3), GaussianPartition(entropic)
    assert at(f, a, c) == pytest.approx((f(np.r_[a, c]), 0), abs=1e-12)


@pytest.mark.parametrize("h", [entropies.KL, powers.HELLINGER, powers.alpha(1.5), entropies.BURG])
def test_an_argument_just_outside_the_domain(h):
    value, violation = at(h, np.array([-1e-17, 1]))
    assert np.isfinite(value) and violation < 1e-15
    assert at(h, np.array([-0.5, 1]))[1] == pytest.approx(0.5)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_a_violation_is_relative(scale):
    assert at(NONNEGATIVE, scale * np.array([-1.0, 4]))[1] == pytest.approx(0.25)
    assert at(Box(Data("l", np.zeros(2)), Data("u", np.full(2, scale))), np.full(2, scale / 2))[1] == 0


def test_a_wrong_cvxpy_form_shows(monkeypatch):
    monkeypatch.setattr(NormPower, "conic", lambda self, x: Conic(cp.norm1(x)))
    assert at(NormPower(Lp(2)), np.array([3.0, -4])) == (7, 0)
