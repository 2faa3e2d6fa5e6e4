"""The support vector machine."""

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_moons
from sklearn.svm import SVC, LinearSVC

import divmin as dm

X, SIDE = make_moons(80, noise=0.25, random_state=0)
Y, SIGNS = np.array(["down", "up"])[SIDE], 2 * SIDE - 1
NEW = make_moons(40, noise=0.4, random_state=1)[0]
KERNELS = {
    "none": (None, {"kernel": "linear"}),
    "linear": (dm.kernels.linear(), {"kernel": "linear"}),
    "rbf": (dm.kernels.rbf(2), {"gamma": 2}),
    "polynomial": (dm.kernels.polynomial(2, 0.5), {"kernel": "poly", "degree": 2, "gamma": 0.5, "coef0": 1}),
    "spline": (dm.kernels.spline(), {"kernel": dm.kernels.spline()}),
}


def fitted(problem):
    result = problem.solve()
    assert result.status == "verified"
    return result


@pytest.mark.parametrize("C", [1e-3, 3])
@pytest.mark.parametrize("name", KERNELS)
def test_the_svm_matches_scikit_learn(name, C):
    kernel, options = KERNELS[name]
    ours, theirs = fitted(dm.models.svm(X, Y, C, kernel)), SVC(C=C, tol=1e-10, **options).fit(X, Y)
    assert ours.decision_function(NEW) == pytest.approx(theirs.decision_function(NEW), abs=1e-4)
    assert list(ours.predict(NEW)) == list(theirs.predict(NEW))


def test_the_svm_without_an_intercept_matches_scikit_learn():
    ours = fitted(dm.models.svm(X, Y, 2, intercept=False))
    theirs = LinearSVC(C=2, loss="hinge", fit_intercept=False, tol=1e-10, max_iter=10**6).fit(X, Y)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-6)
    assert ours.intercept_ == 0


@pytest.mark.parametrize("name", ["none", "rbf"])
def test_more_classes_vote_as_in_scikit_learn(name):
    (flowers, species), (kernel, options) = load_iris(return_X_y=True), KERNELS[name]
    ours = fitted(dm.models.svm(flowers[::2], species[::2], kernel=kernel))
    theirs = SVC(tol=1e-10, **options).fit(flowers[::2], species[::2])
    assert ours.decision_function(flowers) == pytest.approx(theirs.decision_function(flowers), abs=1e-4)
    assert list(ours.predict(flowers)) == list(theirs.predict(flowers))


@pytest.mark.parametrize("intercept", [True, False])
def test_the_dual_is_the_textbook_one(intercept):
    kernel = dm.kernels.rbf(2)
    problem = dm.models.svm(X, Y, 3, kernel, intercept)
    dual = str(problem).partition("Dual")[2]
    assert "Σᵢ αᵢ − ½ (y∘α)ᵀK(y∘α)" in dual and "0 ≤ α ≤ C" in dual
    assert ("Σᵢ yᵢ αᵢ = 0" in dual) is intercept
    (alpha,) = problem.dual.variables()
    alpha.value = a = np.random.default_rng(0).uniform(0, 3, 80)
    assert alpha.name() == "alpha"
    assert problem.dual.objective.value == pytest.approx(a.sum() - (SIGNS * a) @ kernel(X) @ (SIGNS * a) / 2)


def test_the_representer_coefficients_give_the_function():
    kernel = dm.kernels.rbf(2)
    ours, theirs = fitted(dm.models.svm(X, Y, 3, kernel)), SVC(C=3, gamma=2, tol=1e-10).fit(X, Y)
    expansion = kernel(NEW, X) @ ours.representer_ + ours.intercept_
    assert expansion == pytest.approx(ours.decision_function(NEW), abs=1e-6)
    assert list(ours.support_) == sorted(theirs.support_)
    assert ours.representer_[theirs.support_] == pytest.approx(theirs.dual_coef_[0], abs=1e-4)
    assert "representer" in str(ours)


def test_only_the_function_is_unique():
    """Any α with α₁ + α₂ = α₃ + α₄ = ½ is optimal."""
    result = fitted(dm.models.svm([-1, -1, 1, 1], [-1, -1, 1, 1], kernel=dm.kernels.linear()))
    assert result.value == pytest.approx(0.5)
    assert result.alpha_.reshape(2, 2).sum(axis=1) == pytest.approx(0.5)
    assert result.decision_function([3]) == pytest.approx(3)


def test_two_points_by_hand():
    result = fitted(dm.models.svm([-1, 3], [-1, 1]))
    assert (result.value, *result.alpha_) == pytest.approx([1 / 8] * 3)
    assert (result.coef_.item(), result.intercept_.item()) == pytest.approx((0.5, -0.5))


def test_a_low_rank_factor_is_solved_exactly_and_its_error_is_reported():
    factor = dm.kernels.factor(dm.kernels.rbf(2), X, rank=12)
    ours = fitted(dm.models.svm(X, Y, kernel=factor))
    theirs = SVC(kernel="linear", tol=1e-10).fit(factor.matrix, Y)
    assert ours.decision_function(NEW) == pytest.approx(theirs.decision_function(factor.embed(NEW)), abs=1e-4)
    assert "rank 12" in str(ours) and f"{factor.error:.3g}" in str(ours)


@pytest.mark.parametrize("C", [1e6, 1e12, np.inf])
def test_a_high_price_gives_the_hard_margin(C):
    flowers, species = (part[:100] for part in load_iris(return_X_y=True))
    ours = fitted(dm.models.svm(flowers, species, C, dm.kernels.polynomial(3)))
    theirs = SVC(C=1e3, kernel="poly", gamma=1, coef0=1, tol=1e-10).fit(flowers, species)
    assert ours.decision_function(flowers) == pytest.approx(theirs.decision_function(flowers), abs=1e-4)


def test_no_hard_margin_separates_overlapping_classes():
    assert dm.models.svm(X, Y, np.inf).solve().status == "infeasible"
