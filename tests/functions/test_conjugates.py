"""Every function against its conjugate, by means that do not rely on the conjugate being right."""

import importlib
import pkgutil

import cvxpy as cp
import numpy as np
import pytest

from divmin import language
from divmin.cvxpy_import.generators import generator
from divmin.expressions import Data, RowSums, literal
from divmin.functions import (
    Ball,
    Box,
    Bregman,
    Generator,
    NormPower,
    Separable,
    csiszar,
    generators,
    normalised,
    restricted,
)
from divmin.functions.elastic import ElasticNet
from divmin.functions.generators import atoms, entropies, powers
from divmin.functions.matrices import LogDet, Semidefinite
from divmin.functions.mixed import Frobenius, MixedNorm
from divmin.functions.norms import GroupNorm, Lp, MahalanobisNorm, Schatten, TopK, WeightedNorm

Q = Data("q", np.array([0.1, 0.2, 0.3, 0.4]))
W = Data("w", np.array([2, 1, 0.5, 3]))
X = np.array([0.15, 0.35, 0.2, 0.3])
SIGNED = np.array([-0.45, 0.7, 0.1, -0.2])
POINTS = [X, SIGNED, np.array([0.34, 0.16, 0.36, 0.14])]

MODULES = [
    importlib.import_module(f"{package.__name__}.{module.name}")
    for package in (generators, language)
    for module in pkgutil.iter_modules(package.__path__)
]
GENERATORS = {name: h for module in MODULES for name, h in vars(module).items() if isinstance(h, Generator)}
GENERATORS |= {f"alpha {a}": powers.alpha(a) for a in (-0.7, 0.3, 0.6, 1.5, 3)}
GENERATORS |= {f"beta {k}": powers.beta(k) for k in (-0.5, 0.5, 1.5, 3)}
GENERATORS |= {f"power {k}": atoms.monomial(k) for k in (-1, -0.5, 0.3, 0.5, 3)}
GENERATORS |= {"even power": atoms.monomial(4, even=True)}
GENERATORS |= {"logit": entropies.bounded_logit(0.1, 3)}
NORMS = {f"l{p}": Lp(p) for p in (1, 1.5, 2, 4, np.inf)} | {
    "weighted": WeightedNorm(Lp(3), W),
    "group": GroupNorm((np.array([0, 2]), np.array([1, 3])), Lp(2), Lp(1)),
    "mahalanobis": MahalanobisNorm(Data("W", np.eye(4) + 0.2)),
    "mixed": MixedNorm(RowSums(2, 4), Lp(3), Lp(1)),
    "frobenius": Frobenius(),
    "top 2": TopK(2),
    "nuclear": Schatten((2, 2), True),
    "spectral": Schatten((2, 2), False),
}
BOUNDS = Box.between(0.12, 0.37)
ONE_ROW, TWO_ROWS = (RowSums(1, 4), literal(1)), (RowSums(2, 4), literal(0.5))
FUNCTIONS = {
    **GENERATORS,
    **{f"{name} power {k}": NormPower(norm, literal(0.7), k) for name, norm in NORMS.items() for k in (1, 2.5)},
    "squared norm": NormPower(Lp(2), literal(3), 2),
    "elastic net": ElasticNet(literal(0.4), W),
    "huber": atoms.Huber(literal(0.25)),
    "positive part": Box.between(0, 2).conjugate,
    "user's": generator(lambda t: cp.square(t - 1) - cp.sqrt(t), signed=False, truncated=True),
    "ball": Ball(Lp(3), literal(2)),
    "box": BOUNDS,
    "weighted": csiszar(powers.HELLINGER, Q).times(W),
    "bregman": Bregman(entropies.BURG, Q),
    "restricted": restricted(csiszar(entropies.KL, Q), BOUNDS),
    "zero in the prior": csiszar(entropies.REVERSE_KL, Data("q", np.array([0.5, 0, 0.2, 0.3]))),
    "simplex": normalised(BOUNDS, *ONE_ROW),
    "log-sum-exp": normalised(csiszar(entropies.KL, Q).times(literal(2)), *ONE_ROW),
    "log-sum-exp by rows": normalised(entropies.NEG_ENTROPY, *TWO_ROWS),
    "normalised": normalised(csiszar(powers.NEYMAN, Q), *TWO_ROWS),
    "normalised with kinks": normalised(csiszar(powers.TOTAL_VARIATION, Q), *ONE_ROW),
}
every_function = pytest.mark.parametrize("f", FUNCTIONS.values(), ids=list(FUNCTIONS))


def where(applies):
    """A test of only those functions for which it can fail."""
    chosen = {name: f for name, f in FUNCTIONS.items() if applies(f)}
    assert chosen
    return pytest.mark.parametrize("f", chosen.values(), ids=list(chosen))


def subgradient(f, x):
    """By central differences, along the directions that keep the totals where there are totals."""
    sums = getattr(f, "sums", None)
    directions = np.eye(4) if sums is None else np.eye(4) - (sums.matrix.T @ sums.matrix) * sums.rows / 4
    return np.array([(f(x + 1e-6 * e) - f(x - 1e-6 * e)) / 2e-6 for e in directions])


def supremum(f, s):
    """sup ⟨s, x⟩ − f(x), by a solver that sees only the conic form of f."""
    x = cp.Variable(4)
    value, constraints, _ = f.conic(x)
    return cp.Problem(cp.Maximize(s @ x - value), list(constraints)).solve("CLARABEL")


def conic_value(f, point):
    x = cp.Variable(4)
    value, constraints, _ = f.conic(x)
    return cp.Problem(cp.Minimize(value), [*constraints, x == point]).solve("CLARABEL")


def assert_conjugate_pair(f):
    s = subgradient(f, X)
    s = f.conjugate.domain.to_feasible(s)
    assert f(X) + f.conjugate(s) == pytest.approx(s @ X, abs=1e-7)
    other = 0.8 * s + 0.02 * np.array([-1, 0.5, -0.3, -0.2]) * abs(s).min()
    other = other if s.any() else np.array([1, -2, 0.5, 0.3])
    assert f.conjugate(other) == pytest.approx(supremum(f, other), abs=2e-6)


@every_function
def test_fenchel_young_equality_and_numerical_supremum(f):
    assert_conjugate_pair(f)


@every_function
def test_the_supremum_over_the_conjugate_is_the_function(f):
    assert supremum(f.conjugate, X) == pytest.approx(f(X), abs=2e-6)


@where(lambda f: f.conjugate.conjugate is not f)
def test_a_biconjugate_that_is_made_anew_has_the_same_values(f):
    for x in POINTS:
        assert f.conjugate.conjugate(x) == pytest.approx(f(x))


@where(lambda f: np.isfinite(f(SIGNED)))
def test_fenchel_young_equality_at_a_point_with_negative_entries(f):
    s = f.conjugate.domain.to_feasible(subgradient(f, SIGNED))
    assert f(SIGNED) + f.conjugate(s) == pytest.approx(s @ SIGNED, abs=1e-7)


@every_function
def test_numpy_agrees_with_cvxpy(f):
    s = 0.9 * subgradient(f, X)
    assert conic_value(f, X) == pytest.approx(f(X), abs=1e-6)
    assert conic_value(f.conjugate, s) == pytest.approx(f.conjugate(s), abs=1e-6)


@where(lambda f: f.dilated(np.asarray(4.0)) is not None)
def test_dilation(f):
    for x in POINTS:
        assert f.dilated(np.asarray(4.0))(x / 4) == pytest.approx(f(x))


@every_function
def test_a_positive_multiple(f):
    for x in POINTS:
        assert f.times(literal(3))(x) == pytest.approx(3 * f(x))


@pytest.mark.parametrize("name", [name for name, f in FUNCTIONS.items() if isinstance(f, Separable)])
def test_derivatives(name):
    f = FUNCTIONS[name]
    for g, x in (f, X), (f.conjugate, 0.9 * f.gradient(X) - 0.01):
        assert g.gradient(x) == pytest.approx((g.entries(x + 1e-6) - g.entries(x - 1e-6)) / 2e-6, 1e-5, 1e-6)
        assert g.second_derivative(x) == pytest.approx(
            (g.gradient(x + 1e-6) - g.gradient(x - 1e-6)) / 2e-6, 1e-5, 1e-6
        )


@pytest.mark.parametrize("h", GENERATORS.values(), ids=list(GENERATORS))
def test_a_generator_is_finite_just_on_its_domain(h):
    for f in h, h.conjugate:
        lower, upper = (float(end) for end in f.domain.ends)
        for t in np.clip([lower - 0.01, lower + 0.01, upper - 0.01, upper + 0.01], -30, 30):
            assert np.isfinite(f(np.array([t]))) == (lower < t < upper)


def test_log_det_and_its_conjugate_meet_at_the_negated_inverse():
    f, x = LogDet(Semidefinite(2)), np.array([2, 0.9, 0.1, 1])
    s = -np.linalg.inv([[2, 0.5], [0.5, 1]]).ravel()
    assert [f(x), conic_value(f, x)] == pytest.approx([-np.log(1.75)] * 2)
    assert [s @ x - f(x), supremum(f, s)] == pytest.approx([f.conjugate(s)] * 2)
    assert f(-x) == f.conjugate(s + [0, 0.1, 0, 0]) == np.inf


@pytest.mark.parametrize("wrong", [entropies.NEG_ENTROPY, powers.PEARSON])
def test_the_check_rejects_a_wrong_conjugate(wrong):
    with pytest.raises(AssertionError):
        assert_conjugate_pair(entropies.KL.with_conjugate(wrong.conjugate))
